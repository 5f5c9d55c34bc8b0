"""A mute for maintenance. Clips are scored and alarms raised as ever, but nobody is called until it ends."""

import time
from contextlib import suppress

from sqlalchemy import Connection, select

from stapes.errors import SettingError
from stapes.server.access import logbook
from stapes.server.db.database import Database
from stapes.server.db.schema import alarms, sensors
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor, changing
from stapes.util.units import DAY, HOUR, MINUTE

LONGEST_DAYS = 31


def mute(database: Database, sensor_id: int, seconds: float, note: str = "") -> None:
    """From now on. It replaces the end of a mute that is running."""
    if not MINUTE <= seconds <= LONGEST_DAYS * DAY:
        raise SettingError(f"a mute lasts for at least a minute, and up to {LONGEST_DAYS} days")
    with changing(database, sensor_id) as (connection, sensor):
        now = time.time()
        sensor.muted_at, sensor.muted_until = sensor.muted_at or now, now + seconds
        unit, length = ("h", HOUR) if seconds >= HOUR else ("min", MINUTE)
        logbook.write(
            connection, sensor_id, "muted", f"muted it for {seconds / length:.3g} {unit}", note=note
        )


def unmute(database: Database, sensor_id: int) -> None:
    with changing(database, sensor_id) as (connection, sensor):
        if sensor.muted_until is None:
            raise ConflictError(f"{sensor.name} is not muted")
        logbook.write(connection, sensor_id, "unmuted", "ended the mute")
        _end(connection, sensor)


def end_due_mutes(database: Database, now: float) -> None:
    with database.read() as connection:
        due = connection.scalars(select(sensors.c.id).where(sensors.c.muted_until <= now)).all()
    for sensor_id in due:
        with suppress(NotFoundError), changing(database, sensor_id) as (connection, sensor):
            if sensor.muted_until is not None and sensor.muted_until <= now:
                logbook.write_event(connection, sensor_id, "unmuted", "the mute ended")
                _end(connection, sensor)


def _end(connection: Connection, sensor: Sensor) -> None:
    """Tell of an open alarm. Saving the sensor tells of the rest, such as a microphone left unplugged."""
    sensor.muted_at = sensor.muted_until = None
    if sensor.alarm_id is not None:
        alarm = connection.execute(select(alarms).where(alarms.c.id == sensor.alarm_id)).one()
        record_event(connection, sensor, "alarm", alarm.explanation, alarm, change="unmuted")
