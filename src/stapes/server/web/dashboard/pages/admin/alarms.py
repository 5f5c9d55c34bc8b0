"""What an admin does about an alarm or a clip. Whatever ends an alarm has a page that asks first."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.server.admin import actions
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, alarms
from stapes.server.errors import NotFoundError
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.pages.admin.sensors import back_to
from stapes.server.web.dashboard.pages.fleet import ALARMS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db

router = APIRouter(include_in_schema=False)

Situation = Annotated[int | None, Form()]
Note = Annotated[str, Form()]


@router.post("/alarms/{alarm_id}/acknowledge")
def acknowledge(db: Db, caller: Admin, alarm_id: Id) -> Response:
    actions.acknowledge(db, alarm_id, caller.name)
    return back_to(_alarm(db, alarm_id).sensor_id)


@router.get("/alarms/{alarm_id}/normal")
def confirm_normal(request: Request, db: Db, caller: Admin, alarm_id: Id) -> Response:
    sensor, alarm = actions.open_alarm(db, alarm_id)
    return render(request, caller, "confirm.html", action="normal", sensor=sensor, alarm=alarm)


@router.post("/alarms/{alarm_id}/normal")
def mark_normal(
    db: Db, caller: Admin, alarm_id: Id, situation: Situation = None, note: Note = ""
) -> Response:
    actions.mark_normal(db, alarm_id, caller.name, situation, note)
    return back_to(_alarm(db, alarm_id).sensor_id)


@router.post("/sensors/{sensor_id}/marks/{mark_id}/undo")
def unmark(db: Db, _: Admin, sensor_id: Id, mark_id: Id) -> Response:
    actions.unmark(db, sensor_id, mark_id)
    return back_to(sensor_id)


@router.post("/sensors/{sensor_id}/relearn")
def learn_again(
    db: Db, caller: Admin, sensor_id: Id, situation: Situation = None, note: Note = ""
) -> Response:
    actions.learn_again(db, sensor_id, caller.name, situation, note)
    return back_to(sensor_id)


@router.post("/clips/{clip_id}/replay")
def request_replay(db: Db, _: Admin, clip_id: Id) -> Response:
    actions.request_replay(db, clip_id)
    return RedirectResponse(f"/clips/{clip_id}", 303)


def _alarm(database: Database, alarm_id: int) -> AnyRow:
    with database.read() as connection:
        if (alarm := connection.execute(ALARMS.where(alarms.c.id == alarm_id)).first()) is None:
            raise NotFoundError(f"there is no alarm {alarm_id}")
    return alarm
