"""Lists of sensors, logs, mutes, groups and reports."""

import time
from datetime import UTC, date, datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from stapes.server.access import logbook
from stapes.server.assets import groups, muting, notes, report, sensor_csv
from stapes.server.db.schema import Assessment
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.ingest_routes import raw_body
from stapes.server.web.api.parameters import Assets, Before, Id, Limit, Note, OptionalId
from stapes.server.web.api.schemas import NewToken, Noted
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.signal.reading.timestamps import parse_zone

router = APIRouter(prefix="/api/v1", tags=["assets"])


class NamedToken(NewToken):
    name: str


class AddedSensors(BaseModel):
    sensors: list[NamedToken]
    unused_columns: list[str]


class LogEntry(BaseModel):
    id: int
    alarm_id: int | None
    time: float
    author: str | None = Field(description="Null for what happened by itself")
    action: str
    text: str
    note: str


class Assessed(Noted):
    assessment: Assessment | None


class Mute(Noted):
    seconds: float


@router.post("/sensor-lists", status_code=201, openapi_extra=raw_body())
async def add_sensors(request: Request, db: Db, _: Admin) -> AddedSensors:
    """The body is a CSV file. All its sensors are added, or none."""
    added, unused = await run_in_threadpool(sensor_csv.add_sensors, db, await request.body(), "the body")
    return AddedSensors(sensors=[NamedToken(**each._asdict()) for each in added], unused_columns=unused)


@router.get("/sensors/{sensor_id}/log")
def read_log(
    db: Db, _: Reader, sensor_id: Id, alarm_id: OptionalId = None, before: Before = None, limit: Limit = 100
) -> list[LogEntry]:
    """Newest first."""
    with db.read() as connection:
        get_sensor(connection, sensor_id)
        rows = logbook.entries(connection, sensor_id, limit, before, alarm_id)
    return [LogEntry.model_validate(row._asdict()) for row in rows]


@router.post("/sensors/{sensor_id}/notes", status_code=204)
def note_sensor(db: Db, _: Admin, sensor_id: Id, note: Note) -> None:
    """It also belongs to the sensor's open alarm."""
    notes.note_sensor(db, sensor_id, note)


@router.post("/alarms/{alarm_id}/notes", status_code=204)
def note_alarm(db: Db, _: Admin, alarm_id: Id, note: Note) -> None:
    notes.note_alarm(db, alarm_id, note)


@router.put("/alarms/{alarm_id}/assessment", status_code=204)
def assess(db: Db, _: Admin, alarm_id: Id, body: Assessed) -> None:
    """Record what was found. The alarm stays open or ended, as it is."""
    notes.assess(db, alarm_id, body.assessment, body.note)


@router.put("/sensors/{sensor_id}/mute", status_code=204)
def mute(db: Db, _: Admin, sensor_id: Id, body: Mute) -> None:
    """Hold back its notifications. What is still wrong at the end is told then."""
    muting.mute(db, sensor_id, body.seconds, body.note)


@router.delete("/sensors/{sensor_id}/mute", status_code=204)
def unmute(db: Db, _: Admin, sensor_id: Id) -> None:
    muting.unmute(db, sensor_id)


@router.get("/sisters")
def compare_sisters(db: Db, _: Reader, group: str) -> list[groups.Member]:
    """A group's machines, those that stand out first."""
    with db.read() as connection:
        return groups.compare_group(connection, group)


@router.get("/report")
def read_report(
    db: Db,
    _: Reader,
    assets: Assets,
    period: report.Period = "week",
    day: date | None = None,
    zone: str = "UTC",
) -> report.Report:
    """Of the week or month that holds `day`, by default today."""
    local = parse_zone(zone) or UTC
    with db.read() as connection:
        day = day or datetime.now(local).date()
        return report.make_report(connection, period, day, local, time.time(), assets)
