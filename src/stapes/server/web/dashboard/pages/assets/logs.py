"""A machine's log and its mute, and each alarm's notes and outcome."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.server.access import logbook
from stapes.server.admin.actions import sensor_of
from stapes.server.assets import muting, notes
from stapes.server.db.schema import Assessment, alarms
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.parameters import Before, Id
from stapes.server.web.dashboard.forms.submission import Changes
from stapes.server.web.dashboard.pages.admin.alarms import Note
from stapes.server.web.dashboard.pages.fleet import ALARMS
from stapes.server.web.dashboard.paging import PAGE_ROWS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, Reader

router = APIRouter(include_in_schema=False)


@router.get("/sensors/{sensor_id}/log")
def log_page(request: Request, db: Db, caller: Reader, sensor_id: Id, before: Before = None) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        entries = logbook.entries(connection, sensor_id, PAGE_ROWS + 1, before)
    values = {"entries": entries[:PAGE_ROWS], "more": len(entries) > PAGE_ROWS, "before": before}
    return render(request, caller, "assets/log.html", 200, sensor=sensor, **values)


@router.post("/sensors/{sensor_id}/notes")
def note_sensor(db: Db, _: Admin, sensor_id: Id, note: Note = "") -> Response:
    notes.note_sensor(db, sensor_id, note)
    return _to_log(sensor_id)


@router.post("/sensors/{sensor_id}/mute")
def mute(db: Db, _: Admin, sensor_id: Id, seconds: Annotated[float, Form()], note: Note = "") -> Response:
    muting.mute(db, sensor_id, seconds, note)
    return _to_log(sensor_id)


@router.post("/sensors/{sensor_id}/unmute")
def unmute(db: Db, _: Admin, sensor_id: Id) -> Response:
    muting.unmute(db, sensor_id)
    return _to_log(sensor_id)


@router.get("/alarms/{alarm_id}")
def alarm_page(request: Request, db: Db, caller: Reader, alarm_id: Id, before: Before = None) -> Response:
    sensor_id = sensor_of(db, alarms, alarm_id)
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        alarm = connection.execute(ALARMS.where(alarms.c.id == alarm_id)).one()
        entries = logbook.entries(connection, sensor_id, PAGE_ROWS + 1, before, alarm_id)
    values = {"entries": entries[:PAGE_ROWS], "more": len(entries) > PAGE_ROWS, "before": before}
    return render(request, caller, "assets/alarm.html", 200, sensor=sensor, alarm=alarm, **values)


@router.post("/alarms/{alarm_id}/outcome")
def assess(
    db: Db,
    _: Admin,
    alarm_id: Id,
    changes: Changes,
    outcome: Annotated[Assessment | Literal["none"], Form()],
    note: Note = "",
) -> Response:
    if "outcome" in changes:
        notes.assess(db, alarm_id, None if outcome == "none" else outcome, note)
    else:
        notes.note_alarm(db, alarm_id, note)
    return RedirectResponse(f"/alarms/{alarm_id}", 303)


def _to_log(sensor_id: int) -> Response:
    return RedirectResponse(f"/sensors/{sensor_id}/log", 303)
