"""Each machine's `Monitor` in the database, and those that are open."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

from cachetools import RRCache
from sqlalchemy import Connection, delete, select

from stapes.server.db.clip_rows import SELECTION, StoredClip, one_batch
from stapes.server.db.clip_search import clip_by_id
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import alarms, clips, monitors
from stapes.server.db.sets import among, insert_all, update_all
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import Sensor
from stapes.server.scoring.model_store import ModelCache, NoWeightsError
from stapes.tasks.detect.model import Model
from stapes.tasks.monitor import Clip, Monitor

MOST_BYTES = 1_500_000_000
"""What a scorer's open monitors may take, with their models."""
_MONITOR_BYTES = 59_000  # Its state, its anchor and the fields of its latest clips.
_LEARNING_FACTOR = 60  # While it learns, it holds its packets decoded.
_RESUMED_CLIPS = 16
_STATES = Prepared(lambda dialect: select(monitors).where(among(dialect, monitors.c.sensor_id)))


@dataclass(slots=True)
class OpenMonitor:
    monitor: Monitor
    stored: bytes | None
    model: Model | None
    model_id: int | None
    """These three are as the database has them."""
    is_changed: bool = False
    """Whether the monitor may have gone on from there."""
    revision: int | None = None
    """The sensor's, when these were committed. It is None while the monitor is taken."""
    counted: int = 0
    """The memory that the cache counts for it."""

    @property
    def memory(self) -> int:
        model = self.model
        return _MONITOR_BYTES + (model.memory if model else _LEARNING_FACTOR * len(self.stored or b""))

    def state(self) -> bytes | None:
        return self.monitor.state() if self.is_changed else self.stored

    def rewind(self, model: Model | None, state: bytes | None) -> None:
        old = self.monitor
        self.monitor = Monitor(
            model, state, baseline_clips=old.baseline_clips, machine=old.machine, weights=old.weights
        )


def save_monitors(connection: Connection, some: Sequence[tuple[Sensor, OpenMonitor]]) -> None:
    """After their models have been stored. The sensors are still to be saved."""
    new: dict[int, bytes] = {}
    changed: dict[int, bytes] = {}
    for sensor, opened in some:
        if (state := opened.monitor.state()) != opened.stored:
            (new if opened.stored is None else changed)[sensor.id] = state
        opened.stored = state
        sensor.follow_monitor(opened.monitor)
    for write, states in ((insert_all, new), (update_all, changed)):
        write(connection, monitors, {"sensor_id": list(states), "state": list(states.values())})


class MonitorCache:
    """Whoever writes a monitor saves its sensor too, so the sensor's revision shows which are stale.

    Sensors send in turn. If the least recent gave way, it would always be the one that is needed next, so a
    random one does.
    """

    def __init__(self, models: ModelCache) -> None:
        self._models = models
        self._open = RRCache[int, OpenMonitor](MOST_BYTES, getsizeof=attrgetter("counted"))

    def unknown_states(self, connection: Connection, some: Sequence[Sensor]) -> dict[int, bytes]:
        """What `take` needs for these sensors."""
        stale = [
            each.id for each in some if not (it := self._open.get(each.id)) or it.revision != each.revision
        ]
        return dict(_STATES.all(connection, {"ids": stale})) if stale else {}

    def take(self, connection: Connection, sensor: Sensor, states: Mapping[int, bytes]) -> OpenMonitor:
        """It counts as stale until it is kept again."""
        opened = self._open.get(sensor.id)
        if opened is None or opened.revision != sensor.revision:
            opened = self._refreshed(sensor, opened, states.get(sensor.id))
        stored = opened.stored
        opened.revision, opened.is_changed = None, stored is None
        opened.monitor.baseline_clips, opened.monitor.machine = sensor.baseline_clips, sensor.machine
        if stored is None and sensor.alarm_id is not None:
            _resume_alarm(connection, sensor, opened.monitor)
        elif stored is None and sensor.recent.unfed:
            self._resume_learning(connection, sensor, opened.monitor)
        return opened

    def __contains__(self, sensor_id: int) -> bool:
        return sensor_id in self._open

    def keep(self, sensor: Sensor, opened: OpenMonitor) -> None:
        """Once both are committed."""
        opened.revision, opened.model_id, opened.model = (
            sensor.revision,
            sensor.model_id,
            opened.monitor.model,
        )
        if (memory := opened.memory) != opened.counted or self._open.get(sensor.id) is not opened:
            opened.counted = memory
            self._open.pop(sensor.id, None)
            with suppress(ValueError):  # It alone is over the limit.
                self._open[sensor.id] = opened

    def _refreshed(self, sensor: Sensor, opened: OpenMonitor | None, stored: bytes | None) -> OpenMonitor:
        if opened is None or stored is None or opened.model_id != sensor.model_id:
            model = None if sensor.model_id is None else self._models.detector(sensor.model_id)
            monitor = Monitor(model, stored, weights=model.codec.weights if model else None)
            return OpenMonitor(monitor, stored, model, sensor.model_id)
        if opened.revision is None:  # What it was last fed was not committed.
            opened.rewind(opened.model, stored)
        elif stored != opened.stored:  # Another server has scored it meanwhile.
            opened.monitor.restore(stored)
        opened.stored = stored
        return opened

    def _resume_learning(self, connection: Connection, sensor: Sensor, monitor: Monitor) -> None:
        """With the clips that schema 0001 had gathered, short of the one that would end learning."""
        gathered = (clip_by_id(connection, each, whole=True) for each in sorted(sensor.recent.unfed))
        rows = [(clip.packet, clip.time) for clip in gathered if clip and clip.packet]
        for packet, time in rows[1 - sensor.baseline_clips :]:
            try:
                monitor.weights = self._models.weights_for(packet)
            except NoWeightsError:
                continue
            monitor.feed([Clip(packet, time)])


def drop_monitor(connection: Connection, sensor: Sensor) -> None:
    connection.execute(delete(monitors).where(monitors.c.sensor_id == sensor.id))


def as_fed(clip: StoredClip) -> Clip:
    return Clip(clip.packet, clip.time, clip.dated, clip.id)


def _resume_alarm(connection: Connection, sensor: Sensor, monitor: Monitor) -> None:
    """Take over an alarm of schema 0001. Its latest flagged clips show the monitor what sound it has."""
    alarm = connection.execute(select(alarms).where(alarms.c.id == sensor.alarm_id)).one()
    flagged = SELECTION.where(clips.c.alarm_id == alarm.id, clips.c.verdict == ClipVerdict.ANOMALY)
    rows = connection.execute(flagged.order_by(clips.c.id.desc()).limit(_RESUMED_CLIPS)).all()
    latest = one_batch(connection, rows)[::-1]
    monitor.resume_alarm(
        alarm.explanation, alarm.started_at, alarm.last_at, max(0, alarm.clips - len(latest))
    )
    monitor.feed([as_fed(clip) for clip in latest])
