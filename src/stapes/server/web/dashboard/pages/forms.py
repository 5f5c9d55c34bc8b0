"""What an admin does from the pages. Whatever cannot be undone has a page that asks first."""

import shlex
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.errors import SettingError, StapesError
from stapes.server.access.tokens import Caller
from stapes.server.admin import actions, manage
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, alarms
from stapes.server.errors import ConflictError, NotFoundError, status_of
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.web.api.schemas import Id
from stapes.server.web.dashboard.pages.fleet import ALARMS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url

router = APIRouter(include_in_schema=False)


def _typed(
    name: Annotated[str, Form()] = "",
    task: Annotated[str, Form()] = "auto",
    calibration: Annotated[str, Form()] = "",
    dev_eui: Annotated[str, Form()] = "",
) -> dict[str, str]:
    return {"name": name, "task": task, "calibration": calibration, "dev_eui": dev_eui}


Typed = Annotated[dict[str, str], Depends(_typed)]


@router.get("/add")
def add_form(request: Request, caller: Admin, dev_eui: str = "") -> Response:
    return render(request, caller, "add.html", typed=_typed(dev_eui=dev_eui), problem="")


@router.post("/add")
def add_sensor(request: Request, db: Db, caller: Admin, typed: Typed) -> Response:
    try:
        sensor_id, token = manage.add_sensor(db, **_settings(typed))
    except StapesError as error:
        return render(request, caller, "add.html", status_of(error), typed=typed, problem=str(error))
    return _token_page(request, caller, _sensor(db, sensor_id), token)


@router.get("/sensors/{sensor_id}/settings")
def settings_form(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    sensor = _sensor(db, sensor_id)
    calibration = "" if sensor.calibration is None else str(sensor.calibration).removesuffix(".0")
    typed = _typed(sensor.name, sensor.task, calibration, sensor.dev_eui or "")
    return render(request, caller, "settings.html", sensor=sensor, typed=typed, problem="")


@router.post("/sensors/{sensor_id}/settings")
def configure(request: Request, db: Db, caller: Admin, sensor_id: Id, typed: Typed) -> Response:
    sensor = _sensor(db, sensor_id)
    try:
        manage.configure(db, sensor_id, **_settings(typed))
    except StapesError as error:
        return render(
            request, caller, "settings.html", status_of(error), sensor=sensor, typed=typed, problem=str(error)
        )
    return _back_to(sensor_id)


@router.post("/alarms/{alarm_id}/acknowledge")
def acknowledge(db: Db, caller: Admin, alarm_id: Id) -> Response:
    actions.acknowledge(db, alarm_id, caller.name)
    return _back_to(_alarm(db, alarm_id).sensor_id)


@router.get("/alarms/{alarm_id}/normal")
def confirm_normal(request: Request, db: Db, caller: Admin, alarm_id: Id) -> Response:
    alarm = _alarm(db, alarm_id)
    if alarm.ended_at is not None:
        raise ConflictError(f"alarm {alarm_id} has already ended")
    return render(
        request, caller, "confirm.html", action="normal", sensor=_sensor(db, alarm.sensor_id), alarm=alarm
    )


@router.post("/alarms/{alarm_id}/normal")
def mark_normal(db: Db, caller: Admin, alarm_id: Id) -> Response:
    actions.mark_normal(db, alarm_id, caller.name)
    return _back_to(_alarm(db, alarm_id).sensor_id)


@router.get("/sensors/{sensor_id}/relearn")
@router.get("/sensors/{sensor_id}/token")
@router.get("/sensors/{sensor_id}/remove")
def confirm(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    action = request.url.path.rpartition("/")[2]
    return render(request, caller, "confirm.html", action=action, sensor=_sensor(db, sensor_id))


@router.post("/sensors/{sensor_id}/relearn")
def learn_again(db: Db, caller: Admin, sensor_id: Id) -> Response:
    actions.learn_again(db, sensor_id, caller.name)
    return _back_to(sensor_id)


@router.post("/sensors/{sensor_id}/token")
def replace_token(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    return _token_page(request, caller, _sensor(db, sensor_id), manage.new_token(db, sensor_id))


@router.post("/sensors/{sensor_id}/remove")
def remove_sensor(db: Db, _: Admin, sensor_id: Id) -> Response:
    manage.remove_sensor(db, sensor_id)
    return RedirectResponse("/", 303)


@router.post("/clips/{clip_id}/replay")
def request_replay(db: Db, _: Admin, clip_id: Id) -> Response:
    actions.request_replay(db, clip_id)
    return RedirectResponse(f"/clips/{clip_id}", 303)


def _settings(typed: dict[str, str]) -> dict[str, Any]:
    try:
        calibration = float(typed["calibration"]) if typed["calibration"].strip() else None
    except ValueError:
        raise SettingError("the calibration is a number of decibels, such as 120.5") from None
    return {**typed, "calibration": calibration, "dev_eui": typed["dev_eui"].strip() or None}


def _token_page(request: Request, caller: Caller, sensor: Sensor, token: str) -> Response:
    codec = ["--codec", "mel:400"] if sensor.task == "classify" else []
    # Not as --token, since other users of the device can read a command line.
    command = f"STAPES_TOKEN={token} " + shlex.join(
        ["stapes", "sense", "mic", *codec, "--to", public_url(request)]
    )
    is_local = urlsplit(public_url(request)).hostname in ("127.0.0.1", "localhost", "::1")
    return render(
        request, caller, "token.html", sensor=sensor, token=token, command=command, is_local=is_local
    )


def _back_to(sensor_id: int) -> Response:
    return RedirectResponse(f"/sensors/{sensor_id}", 303)


def _sensor(database: Database, sensor_id: int) -> Sensor:
    with database.read() as connection:
        return get_sensor(connection, sensor_id)


def _alarm(database: Database, alarm_id: int) -> AnyRow:
    with database.read() as connection:
        if (alarm := connection.execute(ALARMS.where(alarms.c.id == alarm_id)).first()) is None:
            raise NotFoundError(f"there is no alarm {alarm_id}")
    return alarm
