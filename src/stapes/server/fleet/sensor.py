"""A sensor's row: how it is found, claimed and saved, and the state that follows from it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import compress
from operator import ne
from typing import Any

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, Dialect, Text, TypeDecorator, bindparam, cast, select

from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.database import Database
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import State, Task, sensors
from stapes.server.db.sets import among, update_all
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor_state import BACKLOG, NOTHING_YET, RUN, UNHEARD, SensorState
from stapes.server.text import printable, tidy
from stapes.tasks.diagnose import Machine
from stapes.tasks.monitor import Alarm, Monitor, Severity
from stapes.util.units import DAY, HOUR

# A machine that keeps starting and stopping is news once a day, and when it stays off for an hour.
_RARE_SILENCE, _LONG_SILENCE = DAY, HOUR
DIGESTS_ONLY = "it measures levels and names nothing, since it sends digests: give it --codec tags"
UNDECIDED = "its sounds are named, and no fault is looked for: if it is a machine, give it the task detect"
TAGS_ONLY = "it sends tags, in which no fault can be found"


class Sensor(msgspec.Struct):
    """A row of `schema.sensors`. How it stands changes only through these methods, and `save`."""

    id: int
    name: str
    kind: str
    created_at: float
    revision: int
    group_name: str | None
    site: str | None
    line: str | None
    machine_model: str | None
    muted_at: float | None
    muted_until: float | None
    task: Task
    baseline_clips: int
    calibration: float | None
    interval: float | None
    dev_eui: str | None
    fport: int | None
    fport_given: bool
    rpm: float | None
    bearing: str | None
    vanes: int | None
    teeth: int | None
    zone: str | None
    triggered: bool
    day_limit: float | None
    night_limit: float | None
    latitude: float | None
    longitude: float | None
    model_id: int | None
    classifier_id: int | None
    state: State
    detail: str
    state_since: float
    severity: Severity
    situation: int
    alarm_id: int | None
    clip_time: float | None
    score: float | None
    threshold: float | None
    level: float | None
    laeq: float | None
    label: str | None
    recent: SensorState
    rescoring: dict[str, Any] | None
    stored: tuple[Any, ...]
    """The fields above as they were read or last saved, so that only what has changed is written."""

    @property
    def machine(self) -> Machine | None:
        return Machine.from_options(self.rpm, self.bearing, self.vanes, self.teeth)

    def count_clips(self, new: Sequence[StoredClip]) -> None:
        """They have been scored, in this order."""
        self.recent.note(new)
        newest = None
        for clip in new:
            if self.clip_time is None or clip.time >= self.clip_time or not clip.dated:
                newest, self.clip_time = clip, clip.time
        if newest:
            self._show(newest)

    def recount_newest(self, clip: StoredClip) -> None:
        """The newest clip has been scored again."""
        self._show(clip)
        self.recent.names_only = clip.found.verdict == ClipVerdict.HEARD

    def set_absence(self, reason: str) -> None:
        """Why no clips come. Nothing means that they do."""
        self.recent.absent = reason

    def follow_monitor(self, monitor: Monitor) -> None:
        """The monitor has been fed, or acted on."""
        self.recent.gathered, self.recent.unfed = monitor.learned_clips, []
        if alarm := monitor.alarm:
            self.show_alarm(alarm)
        else:
            self.severity, self.recent.explanation = monitor.severity, monitor.notice

    def note_change(self, text: str) -> None:
        if self.alarm_id is None:
            self.severity, self.recent.explanation = Severity.NOTICE, text

    def show_alarm(self, alarm: Alarm) -> None:
        self.severity, self.recent.explanation = alarm.severity, alarm.text

    def open_alarm(self, alarm_id: int, severity: Severity) -> None:
        """An alarm is raised, or has become another than people were shown."""
        self.alarm_id, self.severity, self.situation = alarm_id, severity, self.situation + 1

    def close_alarm(self) -> None:
        self.alarm_id, self.situation = None, self.situation + 1
        self.clear_severity()

    def clear_severity(self) -> None:
        self.severity, self.recent.explanation = Severity.NONE, ""

    def revise_model(self, model_id: int | None) -> None:
        """The monitor has learned, widened or dropped its model."""
        self.model_id = model_id

    def use_model(self, model_id: int | None) -> None:
        """A person has changed the model, so the latest score no longer holds."""
        self.model_id, self.score, self.threshold = model_id, None, None
        self.situation += 1

    def learn_again(self, now: float, is_live: bool) -> None:
        self._start_over(None)
        self.recent.relearn_at, self.recent.relearn_live = now, is_live

    def forget_clips(self, keep_model: bool) -> None:
        """All its clips have been taken back."""
        self._start_over(self.model_id if keep_model else None)
        self.clip_time = self.level = self.laeq = self.label = None
        self.recent.relearn_at = 0

    def require_situation(self, shown: int | None) -> None:
        """Refuse an action that was confirmed while things stood otherwise."""
        if shown not in (None, self.situation):
            now = self.recent.explanation if self.alarm_id else self.state.replace("_", " ")
            raise ConflictError(f"{self.name} has changed since you were asked, so look again. Now: {now}")

    @property
    def notice(self) -> str:
        return self.recent.explanation if self.severity == Severity.NOTICE else ""

    def _start_over(self, model_id: int | None) -> None:
        self.use_model(model_id)
        self.clear_severity()
        recent = self.recent
        recent.in_backlog = False
        recent.silent, recent.unusable, recent.gathered, recent.unfed = 0, 0, 0, []

    def _show(self, newest: StoredClip) -> None:
        found = newest.found
        self.clip_time, self.level, self.laeq = newest.time, found.level, found.laeq
        self.score, self.threshold = found.score, found.threshold
        self.label = "unknown" if found.unknown else found.label

    def standing(self) -> tuple[State, str]:
        recent = self.recent
        if recent.absent:
            return "no_data", recent.absent
        if recent.unusable >= RUN:
            return "no_data", f"its clips are stored but not scored: {recent.trouble}"
        if recent.silent >= RUN:
            return "silent", recent.trouble
        if self.alarm_id is not None:
            return "alarm", recent.explanation
        if self.task == "classify":
            return "listening", DIGESTS_ONLY if recent.names_only and not self.label else ""
        # A machine's sensor sends the odd clip as tags, when someone speaks near it.
        is_machine = self.model_id is not None or (recent.gathered > 0 and recent.tags > 0)
        if recent.tags >= RUN or (recent.names_only and not is_machine):
            if is_machine or self.task == "detect" or (self.rpm and recent.tags):
                return "listening", TAGS_ONLY
            return "listening", "" if recent.tags else UNDECIDED
        if self.model_id is None:
            count = f"{recent.gathered} of {max(self.baseline_clips, recent.gathered + 1)} clips"
            return "learning", f"{count}, since {BACKLOG}" if recent.in_backlog else count
        return "healthy", self.notice


class _RecentAsText(TypeDecorator[SensorState]):
    impl, cache_ok = Text, True

    def process_result_value(self, value: Any, dialect: Dialect) -> SensorState:
        return msgspec.json.decode(value, type=SensorState)


_FIELDS = Sensor.__struct_fields__[:-1]
_PLACES = range(len(_FIELDS))
_ALL = select(
    *(
        cast(sensors.c.watch, _RecentAsText).label(name) if name == "recent" else sensors.c[name]
        for name in _FIELDS
    )
)
_OWN = _ALL.where(sensors.c.id == bindparam("sensor"))
# FOR NO KEY UPDATE, which lets ingest add the sensor's clips meanwhile. SQLite has no row locks.
_ONE, _LOCKED = Prepared(_OWN), Prepared(_OWN.with_for_update(key_share=True))
_UNLESS_LOCKED = Prepared(
    lambda dialect: _ALL.where(among(dialect, sensors.c.id)).with_for_update(key_share=True, skip_locked=True)
)
_REVISIONS = Prepared(
    lambda dialect: select(*sensors.c["id", "revision"]).where(among(dialect, sensors.c.id))
)


def find_sensor(connection: Connection, name: str) -> int:
    name = printable(tidy(name))
    if (found := connection.scalar(select(sensors.c.id).where(sensors.c.name == name))) is None:
        raise NotFoundError(f"no sensor is called {name}")
    return int(found)


def get_sensor(connection: Connection, sensor_id: int, lock: bool = False) -> Sensor:
    query = _LOCKED if lock else _ONE
    if not 0 < sensor_id < 1 << 63 or (row := query.first(connection, {"sensor": sensor_id})) is None:
        raise NotFoundError(f"there is no sensor {sensor_id}")
    return _loaded(row)


def try_to_claim(connection: Connection, sensor_ids: Sequence[int]) -> list[Sensor]:
    """Those that no other server has. On SQLite, ask which are `unchanged` before writing."""
    return list(map(_loaded, _UNLESS_LOCKED.all(connection, {"ids": sensor_ids})))


def unchanged(connection: Connection, some: Sequence[Sensor]) -> set[int]:
    """The ids of those that nobody else has saved or removed since they were read."""
    revisions = dict(_REVISIONS.all(connection, {"ids": [sensor.id for sensor in some]}))
    return {sensor.id for sensor in some if revisions.get(sensor.id) == sensor.revision}


@contextmanager
def changing(database: Database, sensor_id: int) -> Iterator[tuple[Connection, Sensor]]:
    """A transaction in which nobody else changes or scores the sensor. It is saved at the end."""
    with database.write() as connection:
        sensor = get_sensor(connection, sensor_id, lock=True)
        yield connection, sensor
        save(connection, sensor)


def save(connection: Connection, *some: Sensor) -> None:
    """Write what has changed in their rows, and tell of each change of state."""
    now = time.time()
    by_changes = defaultdict(list)
    for sensor in some:
        _update_state(connection, sensor, now)
        sensor.revision += 1
        before, sensor.stored = sensor.stored, astuple(sensor)[:-1]
        sensor.recent = copy(sensor.recent)
        by_changes[tuple(compress(_PLACES, map(ne, sensor.stored, before)))].append(sensor.stored)
    for places, rows in by_changes.items():
        columns = {_FIELDS[place]: [row[place] for row in rows] for place in (0, *places)}
        if "recent" in columns:
            columns["watch"] = msgspec.to_builtins(columns.pop("recent"))
        update_all(connection, sensors, columns)


def _update_state(connection: Connection, sensor: Sensor, now: float) -> None:
    state, detail = sensor.standing()
    is_new = state != sensor.state or (state == "healthy" and sensor.detail and not detail)  # A notice ends.
    if (news := _news(sensor, state, detail, now)) or is_new:
        record_event(connection, sensor, news or "state", detail or state)
    if state != sensor.state:
        sensor.state_since = now
    sensor.state, sensor.detail = state, detail


def _news(sensor: Sensor, state: State, detail: str, now: float) -> str:
    """The kind of event that people are to be told of, if any."""
    if sensor.muted_until is not None:  # They are told when it ends, if it is still news.
        return ""
    recent, away = sensor.recent, state if state in ("silent", "no_data") else ""
    is_expected = detail in (NOTHING_YET, UNHEARD) or sensor.kind == "phone"  # Volunteers come and go.
    if away == recent.told or is_expected:
        return ""
    if away == "silent":
        lasting = sensor.state == "silent" and now - sensor.state_since > _LONG_SILENCE
        if not (recent.told or lasting or now - recent.silence_told_at > _RARE_SILENCE):
            return ""
        recent.silence_told_at = now
    recent.told = away
    return away or "resumed"


def _loaded(row: Any) -> Sensor:
    sensor = Sensor(*row, row)  # type: ignore[call-arg]
    sensor.recent = copy(sensor.recent)
    return sensor
