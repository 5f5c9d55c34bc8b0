"""Adding, setting up and removing sensors."""

import time
from typing import Any, Literal

from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, select, tuple_, update

from stapes.errors import SettingError
from stapes.server.access import logbook
from stapes.server.access.tokens import add_token
from stapes.server.admin.sensor_settings import checked_settings
from stapes.server.db.blocks.grouping import BLOCK_CLIPS, KEY
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import clip_blocks, clips, sensors, tokens
from stapes.server.errors import ConflictError
from stapes.server.fleet import rescoring
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor, changing, get_sensor
from stapes.server.fleet.sensor_state import NOTHING_YET
from stapes.server.lorawan import held_frames
from stapes.server.scoring.model_store import delete_detectors
from stapes.tasks.diagnose import Machine
from stapes.tasks.monitor import DEFAULT_BASELINE_CLIPS

MAX_SENSORS = 10_000
_DELETED_AT_ONCE = 5_000
_OF_A_MACHINE = ("rpm", "bearing", "vanes", "teeth")


def add_sensor(
    database: Database, name: str, kind: Literal["sensor", "phone"] = "sensor", **settings: Any
) -> tuple[int, str]:
    """Its id and its token. `settings` are those of `configure`."""
    with database.write() as connection:
        sensor = create(connection, name, kind, **settings)
        held_frames.adopt(connection, sensor.id)
        return sensor.id, add_token(connection, sensor.name, kind, sensor.id)


def create(connection: Connection, name: str, kind: str, **settings: Any) -> Sensor:
    now = time.time()
    row: dict[str, Any] = {
        "task": "classify" if kind == "phone" else "auto",
        "baseline_clips": DEFAULT_BASELINE_CLIPS,
    }
    row |= _checked(connection, None, {**settings, "name": name})
    row |= {"kind": "lorawan" if row.get("dev_eui") else kind, "created_at": now, "revision": 0}
    row |= {"state": "no_data", "detail": NOTHING_YET, "state_since": now, "watch": {}}
    _check_together(row)
    row["fport_given"] = row.get("fport") is not None
    if connection.execute(select(func.count()).select_from(sensors)).scalar_one() >= MAX_SENSORS:
        raise ConflictError(f"a server takes up to {MAX_SENSORS:,} sensors")
    adding = upsert(connection, sensors).values(row).on_conflict_do_nothing().returning(sensors.c.id)
    if (sensor_id := connection.scalar(adding)) is None:
        raise ConflictError(f"there is already a sensor called {row['name']}")
    sensor = get_sensor(connection, sensor_id)
    record_event(connection, sensor, "added")
    logbook.write(connection, sensor.id, "added", "added the sensor")
    return sensor


def configure(database: Database, sensor_id: int, **settings: Any) -> None:
    """Set any of `sensor_settings`.

    None clears one that is optional. Another `dev_eui` clears the port, which was the old device's.
    Clearing `rpm` clears the rest of the machine, which means nothing without it.
    """
    with changing(database, sensor_id) as (connection, sensor):
        task, checked = sensor.task, _checked(connection, sensor_id, settings)
        if checked.get("dev_eui", sensor.dev_eui) != sensor.dev_eui:
            checked.setdefault("fport", None)
        elif checked.get("fport", sensor.fport) != sensor.fport:
            held_frames.leave_port(connection, sensor)
        if "fport" in checked:
            sensor.fport_given = checked["fport"] is not None
        if checked.get("rpm", 0) is None:
            checked = dict.fromkeys(_OF_A_MACHINE) | checked
        if changes := _changes(sensor, checked):
            logbook.write(connection, sensor_id, "changed", f"changed {changes}")
        for name, value in checked.items():
            setattr(sensor, name, value)
        _check_together(asdict(sensor))
        if sensor.task != task:
            if sensor.task == "classify" and sensor.alarm_id is not None:
                raise ConflictError("its alarm could never end: mark it as normal or learn again first")
            if sensor.task == "classify":
                sensor.clear_severity()
            rescoring.wake_waiting(connection, sensor_id)
            rescoring.begin(connection, sensor, everything=False)
        record_event(connection, sensor, "changed")
    if "fport" in checked:
        with database.write() as connection:  # Apart, since a device's lock comes before its sensor's.
            held_frames.adopt(connection, sensor_id)


def new_token(database: Database, sensor_id: int, revoke_others: bool = True) -> str:
    with database.write() as connection:
        sensor = get_sensor(connection, sensor_id)
        logbook.write(
            connection, sensor_id, "token", "replaced its token" if revoke_others else "added a token"
        )
        if revoke_others:
            live = (tokens.c.sensor_id == sensor_id) & tokens.c.revoked_at.is_(None)
            connection.execute(update(tokens).where(live).values(revoked_at=time.time()))
        return add_token(connection, sensor.name, "phone" if sensor.kind == "phone" else "sensor", sensor_id)


def remove_sensor(database: Database, sensor_id: int) -> None:
    """With its clips, alarms, detectors and tokens, for good."""
    some = select(clips.c.id).where(clips.c.sensor_id == sensor_id).limit(_DELETED_AT_ONCE)
    packed = (
        select(*KEY).where(clip_blocks.c.sensor_id == sensor_id).limit(_DELETED_AT_ONCE // BLOCK_CLIPS + 1)
    )
    while True:
        with changing(database, sensor_id) as (connection, sensor):
            if connection.execute(delete(clip_blocks).where(tuple_(*KEY).in_(packed))).rowcount:
                continue
            if connection.execute(delete(clips).where(clips.c.id.in_(some))).rowcount < _DELETED_AT_ONCE:
                connection.execute(delete(sensors).where(sensors.c.id == sensor_id))
                delete_detectors(connection)
                return record_event(connection, sensor, "removed", f"by {logbook.acting.get()}")
        time.sleep(0.01)  # Lets other writers in.


def _changes(sensor: Sensor, settings: dict[str, Any]) -> str:
    def shown(value: object) -> str:
        return "none" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)

    return ", ".join(
        f"{name.removesuffix('_name').replace('_', ' ')} from {shown(old)} to {shown(new)}"
        for name, new in settings.items()
        if new != (old := getattr(sensor, name))
    )


def _check_together(settings: dict[str, Any]) -> None:
    has_limit = any(settings.get(name) is not None for name in ("day_limit", "night_limit"))
    if has_limit and settings.get("calibration") is None:
        raise SettingError("a noise limit is in dB SPL, so the sensor needs a calibration")
    if (settings.get("latitude") is None) != (settings.get("longitude") is None):
        raise SettingError("a position needs both a latitude and a longitude")
    Machine.from_options(*(settings.get(name) for name in _OF_A_MACHINE))


def _checked(connection: Connection, sensor_id: int | None, settings: dict[str, Any]) -> dict[str, Any]:
    checked = checked_settings(settings)
    for name, has in (("name", ""), ("dev_eui", ", with that DevEUI")):
        same = select(sensors.c.name).where(sensors.c[name] == checked.get(name), sensors.c.id != sensor_id)
        if checked.get(name) and (other := connection.scalar(same)):
            raise ConflictError(f"there is already a sensor called {other}{has}")
    return checked
