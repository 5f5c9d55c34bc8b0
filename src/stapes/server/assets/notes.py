"""What people write about a machine or an alarm, and what they found when they looked."""

import time

from sqlalchemy import func, select, update

from stapes.errors import SettingError
from stapes.server.access import logbook
from stapes.server.admin.actions import sensor_of
from stapes.server.db.database import Database
from stapes.server.db.schema import Assessment, alarms
from stapes.server.errors import ConflictError
from stapes.server.fleet.sensor import get_sensor

_FOUND = {
    "confirmed": "confirmed the fault",
    "false": "found the alarm to be false",
    "repaired": "recorded the repair",
    None: "took back the outcome",
}


def note_sensor(database: Database, sensor_id: int, note: str) -> None:
    """While it has an open alarm, the note belongs to that too."""
    _note(database, sensor_id, None, note)


def note_alarm(database: Database, alarm_id: int, note: str) -> None:
    _note(database, sensor_of(database, alarms, alarm_id), alarm_id, note)


def assess(database: Database, alarm_id: int, assessment: Assessment | None, note: str = "") -> None:
    """Of an open or an ended alarm. It changes neither the alarm's state nor the baseline."""
    sensor_id = sensor_of(database, alarms, alarm_id)
    with database.write() as connection:
        get_sensor(connection, sensor_id, lock=True)
        other = (alarms.c.id == alarm_id) & alarms.c.assessment.is_distinct_from(assessment)
        found = {"assessment": assessment, "assessed_at": time.time() if assessment else None}
        if connection.execute(update(alarms).where(other).values(found)).rowcount:
            logbook.write(connection, sensor_id, "assessed", _FOUND[assessment], alarm_id, note)
        elif note.strip():
            logbook.write(connection, sensor_id, "note", "noted", alarm_id, note)


def alarm_of(database: Database, sensor_id: int, alarm_id: int | None) -> int:
    """The alarm, which must be the sensor's, or else its latest."""
    if alarm_id is not None:
        if sensor_of(database, alarms, alarm_id) != sensor_id:
            raise ConflictError(f"alarm {alarm_id} is of another sensor")
        return alarm_id
    with database.read() as connection:
        alarm_id = connection.scalar(select(func.max(alarms.c.id)).where(alarms.c.sensor_id == sensor_id))
        if alarm_id is None:
            raise ConflictError(f"{get_sensor(connection, sensor_id).name} has had no alarm")
    return int(alarm_id)


def _note(database: Database, sensor_id: int, alarm_id: int | None, note: str) -> None:
    if not note.strip():
        raise SettingError("the note is empty")
    with database.write() as connection:
        sensor = get_sensor(connection, sensor_id, lock=True)
        logbook.write(connection, sensor_id, "note", "noted", alarm_id or sensor.alarm_id, note)
