"""Each machine's `Monitor` in the database, and those that are open."""

from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

from cachetools import RRCache
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from stapes.server.db.clip_rows import SELECTION, StoredClip, one_batch
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import alarms, clips, monitors
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import Sensor
from stapes.server.scoring.model_store import ModelCache, NoWeightsError
from stapes.tasks.monitor import Clip, Monitor

MOST_BYTES = 1_500_000_000
"""What a scorer's open monitors may take, with their models."""
_MONITOR_BYTES = 22_000  # Its state and its anchor.
_LEARNING_FACTOR = 60  # While it learns, it holds its packets decoded.
_RESUMED_CLIPS = 16
_OWN = monitors.c.sensor_id == bindparam("sensor")
_STATE, _SAVE = Prepared(select(monitors.c.state).where(_OWN)), Prepared(update(monitors).where(_OWN))


@dataclass
class OpenMonitor:
    monitor: Monitor
    stored: bytes | None
    """Its state as the database has it."""
    model_id: int | None

    @property
    def memory(self) -> int:
        model = self.monitor.model
        return _MONITOR_BYTES + (model.memory if model else _LEARNING_FACTOR * len(self.stored or b""))

    def save(self, connection: Connection, sensor: Sensor) -> None:
        """After its model has been stored. The sensor is still to be saved."""
        state = self.monitor.state()
        if self.stored is None:
            connection.execute(insert(monitors), {"sensor_id": sensor.id, "state": state})
        elif state != self.stored:
            _SAVE.run(connection, {"sensor": sensor.id, "state": state})
        self.stored, self.model_id = state, sensor.model_id
        sensor.follow_monitor(self.monitor)


class MonitorCache:
    """Feeding changes a monitor. So it is taken out, and kept again only once its state is committed.

    Sensors send in turn. If the least recent gave way, it would always be the one that is needed next, so a
    random one does.
    """

    def __init__(self, models: ModelCache) -> None:
        self._models = models
        self._open = RRCache[int, OpenMonitor](MOST_BYTES, getsizeof=attrgetter("memory"))

    def take(self, connection: Connection, sensor: Sensor) -> OpenMonitor:
        (stored,) = _STATE.first(connection, {"sensor": sensor.id}) or (None,)
        opened = self._open.pop(sensor.id, None)
        if opened and opened.model_id == sensor.model_id and stored not in (None, opened.stored):
            opened.monitor.restore(stored)  # Another server has scored it meanwhile.
            opened.stored = stored
        if opened is None or (opened.stored, opened.model_id) != (stored, sensor.model_id):
            model = None if sensor.model_id is None else self._models.detector(sensor.model_id)
            monitor = Monitor(model, stored, weights=model.codec.weights if model else None)
            opened = OpenMonitor(monitor, stored, sensor.model_id)
        opened.monitor.baseline_clips, opened.monitor.machine = sensor.baseline_clips, sensor.machine
        if stored is None and sensor.alarm_id is not None:
            _resume_alarm(connection, sensor, opened.monitor)
        elif stored is None and sensor.recent.unfed:
            self._resume_learning(connection, sensor, opened.monitor)
        return opened

    def __contains__(self, sensor_id: int) -> bool:
        return sensor_id in self._open

    def keep(self, sensor_id: int, opened: OpenMonitor) -> None:
        with suppress(ValueError):  # It alone is over the limit.
            self._open[sensor_id] = opened

    def _resume_learning(self, connection: Connection, sensor: Sensor, monitor: Monitor) -> None:
        """With the clips that schema 0001 had gathered, short of the one that would end learning."""
        gathered = select(*clips.c["packet", "time"]).where(clips.c.id.in_(sensor.recent.unfed))
        rows = connection.execute(gathered.where(clips.c.bytes > 0).order_by(clips.c.id)).all()
        for packet, time in rows[1 - sensor.baseline_clips :]:
            try:
                monitor.weights = self._models.weights_for(packet)
            except NoWeightsError:
                continue
            monitor.feed([Clip(packet, time)])


def drop_monitor(connection: Connection, sensor: Sensor) -> None:
    connection.execute(delete(monitors).where(_OWN), {"sensor": sensor.id})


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
