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
from stapes.server.errors import NotFoundError, status_of
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.web.api.schemas import Id
from stapes.server.web.dashboard.pages.fleet import ALARMS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url

router = APIRouter(include_in_schema=False)


_NUMBERS = {"calibration": "120.5", "rpm": "1470", "vanes": "6", "teeth": "23"}
_NUMBERS |= {"day_limit": "65", "night_limit": "55"}
_OPTIONAL = (*_NUMBERS, "dev_eui", "bearing", "zone")
_EMPTY = {"name": "", "task": "auto", "triggered": "", **dict.fromkeys(_OPTIONAL, "")}


async def _typed(request: Request) -> dict[str, str]:
    form = await request.form()
    return {name: str(form.get(name) or empty) for name, empty in _EMPTY.items()}


Typed = Annotated[dict[str, str], Depends(_typed)]
Situation = Annotated[int | None, Form()]


@router.get("/add")
def add_form(request: Request, caller: Admin, dev_eui: str = "") -> Response:
    return render(request, caller, "add.html", typed=_EMPTY | {"dev_eui": dev_eui}, problem="")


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
    given = {name: value for name in _EMPTY if (value := getattr(sensor, name)) is not None}
    typed = _EMPTY | given | {name: str(given[name]).removesuffix(".0") for name in _NUMBERS if name in given}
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
    sensor, alarm = actions.open_alarm(db, alarm_id)
    return render(request, caller, "confirm.html", action="normal", sensor=sensor, alarm=alarm)


@router.post("/alarms/{alarm_id}/normal")
def mark_normal(db: Db, caller: Admin, alarm_id: Id, situation: Situation = None) -> Response:
    actions.mark_normal(db, alarm_id, caller.name, situation)
    return _back_to(_alarm(db, alarm_id).sensor_id)


@router.post("/sensors/{sensor_id}/marks/{mark_id}/undo")
def unmark(db: Db, _: Admin, sensor_id: Id, mark_id: Id) -> Response:
    actions.unmark(db, sensor_id, mark_id)
    return _back_to(sensor_id)


@router.get("/sensors/{sensor_id}/relearn")
@router.get("/sensors/{sensor_id}/token")
@router.get("/sensors/{sensor_id}/remove")
def confirm(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    action = request.url.path.rpartition("/")[2]
    return render(request, caller, "confirm.html", action=action, sensor=_sensor(db, sensor_id))


@router.post("/sensors/{sensor_id}/relearn")
def learn_again(db: Db, caller: Admin, sensor_id: Id, situation: Situation = None) -> Response:
    actions.learn_again(db, sensor_id, caller.name, situation)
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
    settings: dict[str, Any] = typed | {name: typed[name].strip() or None for name in _OPTIONAL}
    settings["triggered"] = bool(typed["triggered"])
    for name, example in _NUMBERS.items():
        try:
            settings[name] = settings[name] and float(settings[name])
        except ValueError:
            raise SettingError(f"give a number for the {name.replace('_', ' ')}, such as {example}") from None
    return settings


def _token_page(request: Request, caller: Caller, sensor: Sensor, token: str) -> Response:
    codec = ["--codec", "tags"] if sensor.task == "classify" else []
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
