"""A sensor's row: how it is found, claimed and saved, and the state that follows from it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from stapes.server.db.database import Database
from stapes.server.db.schema import State, Task, sensors
from stapes.server.errors import NotFoundError
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor_state import NOTHING_YET, RUN, SensorState
from stapes.server.text import printable, tidy

_ONE = select(sensors).where(sensors.c.id == bindparam("sensor"))
# FOR NO KEY UPDATE, which lets ingest add the sensor's clips meanwhile. SQLite has no row locks.
_LOCKED = _ONE.with_for_update(key_share=True)
_UNLESS_LOCKED = _ONE.with_for_update(key_share=True, skip_locked=True)
_SAVE = update(sensors).where(sensors.c.id == bindparam("sensor"))
# A machine that keeps starting and stopping is news once a day, and when it stays off for an hour.
_RARE_SILENCE, _LONG_SILENCE = 86_400, 3_600


@dataclass
class Sensor:
    """A row of `schema.sensors`."""

    id: int
    name: str
    kind: str
    created_at: float
    revision: int
    task: Task
    baseline_clips: int
    calibration: float | None
    interval: float | None
    dev_eui: str | None
    fport: int | None
    fport_given: bool
    model_id: int | None
    classifier_id: int | None
    state: State
    detail: str
    state_since: float
    alarm_id: int | None
    clip_time: float | None
    score: float | None
    threshold: float | None
    level: float | None
    label: str | None
    watch: SensorState
    rescoring: dict[str, Any] | None

    def standing(self) -> tuple[State, str]:
        watch = self.watch
        if watch.absent:
            return "no_data", watch.absent
        if watch.unusable >= RUN:
            return "no_data", f"its clips are stored but not scored: {watch.trouble}"
        if watch.silent >= RUN:
            return "silent", watch.trouble
        if self.alarm_id is not None:
            return "alarm", watch.explanation
        if self.model_id is None and not watch.names_only and self.task != "classify":
            needed = self.baseline_clips + watch.baseline.get("spare", 0)
            return "learning", f"{len(watch.baseline.get('clips', []))} of {needed} clips"
        return "healthy", ""


def find_sensor(connection: Connection, name: str) -> int:
    name = printable(tidy(name))
    if (found := connection.scalar(select(sensors.c.id).where(sensors.c.name == name))) is None:
        raise NotFoundError(f"no sensor is called {name}")
    return int(found)


def get_sensor(connection: Connection, sensor_id: int, lock: bool = False) -> Sensor:
    if (sensor := _loaded(connection, _LOCKED if lock else _ONE, sensor_id)) is None:
        raise NotFoundError(f"there is no sensor {sensor_id}")
    return sensor


def try_to_claim(connection: Connection, sensor_id: int) -> Sensor | None:
    """The sensor, unless another server has it. On SQLite, check `revision` again before writing."""
    return _loaded(connection, _UNLESS_LOCKED, sensor_id)


@contextmanager
def changing(database: Database, sensor_id: int) -> Iterator[tuple[Connection, Sensor]]:
    """A transaction in which nobody else changes or scores the sensor. It is saved at the end."""
    with database.write() as connection:
        sensor = get_sensor(connection, sensor_id, lock=True)
        yield connection, sensor
        save(connection, sensor)


def save(connection: Connection, sensor: Sensor) -> None:
    """Write the row, and tell of a change of state."""
    state, detail = sensor.standing()
    now = time.time()
    if (news := _news(sensor, state, detail, now)) or state != sensor.state:
        record_event(connection, sensor, news or "state", detail or state)
    if state != sensor.state:
        sensor.state_since = now
    sensor.state, sensor.detail = state, detail
    sensor.revision += 1
    row = {**vars(sensor), "watch": vars(sensor.watch), "sensor": sensor.id}
    for fixed in ("id", "kind", "created_at"):
        del row[fixed]
    connection.execute(_SAVE, row)


def _news(sensor: Sensor, state: State, detail: str, now: float) -> str:
    """The kind of event that people are to be told of, if any."""
    watch, away = sensor.watch, state if state in ("silent", "no_data") else ""
    if away == watch.told or detail == NOTHING_YET or sensor.kind == "phone":  # Volunteers come and go.
        return ""
    if away == "silent":
        lasting = sensor.state == "silent" and now - sensor.state_since > _LONG_SILENCE
        if not (watch.told or lasting or now - watch.silence_told_at > _RARE_SILENCE):
            return ""
        watch.silence_told_at = now
    watch.told = away
    return away or "resumed"


def _loaded(connection: Connection, query: Any, sensor_id: int) -> Sensor | None:
    row = connection.execute(query, {"sensor": sensor_id}).first() if 0 < sensor_id < 1 << 63 else None
    return None if row is None else Sensor(**{**row._asdict(), "watch": SensorState.from_json(row.watch)})
