"""Adding, setting up and removing a sensor. Whatever cannot be undone has a page that asks first."""

import shlex
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from stapes.errors import SettingError
from stapes.server.access.tokens import Caller, list_tokens
from stapes.server.admin import manage
from stapes.server.db.database import Database
from stapes.server.errors import NotFoundError
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.forms.submission import Changes
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url

router = APIRouter(include_in_schema=False)


_NUMBERS = {"calibration": "120.5", "fport": "2", "rpm": "1470", "vanes": "6", "teeth": "23"}
_NUMBERS |= {"day_limit": "65", "night_limit": "55", "latitude": "57.1446", "longitude": "-2.1065"}
_OPTIONAL = (*_NUMBERS, "dev_eui", "bearing", "zone", "group_name", "site", "line", "machine_model")
_EMPTY: dict[str, Any] = {"name": "", "task": "auto", "triggered": False, **dict.fromkeys(_OPTIONAL, "")}


@router.get("/add")
def add_form(request: Request, caller: Admin, dev_eui: str = "") -> Response:
    return render(request, caller, "add.html", typed=_EMPTY | {"dev_eui": dev_eui})


@router.post("/add")
def add_sensor(request: Request, db: Db, caller: Admin, typed: Changes) -> Response:
    sensor_id, token = manage.add_sensor(db, **_settings(_EMPTY | typed))
    if (sensor := _sensor(db, sensor_id)).dev_eui:
        return RedirectResponse(f"/sensors/{sensor_id}/uplinks", 303)
    return _token_page(request, caller, sensor, token)


@router.get("/sensors/{sensor_id}/uplinks")
def show_uplinks(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    if not (sensor := _sensor(db, sensor_id)).dev_eui:
        raise NotFoundError(f"{sensor.name} has no DevEUI")
    with db.read() as connection:
        names = {row.name for row in list_tokens(connection) if row.scope == "lorawan" and not row.revoked_at}
    return _token_page(request, caller, sensor, "", network_tokens=sorted(names))


@router.get("/sensors/{sensor_id}/settings")
def settings_form(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    sensor = _sensor(db, sensor_id)
    given = {name: value for name in _EMPTY if (value := getattr(sensor, name)) is not None}
    typed = _EMPTY | given | {name: str(given[name]).removesuffix(".0") for name in _NUMBERS if name in given}
    typed["fport"] = typed["fport"] if sensor.fport_given else ""
    return render(request, caller, "settings.html", sensor=sensor, typed=typed)


@router.post("/sensors/{sensor_id}/settings")
def configure(db: Db, _: Admin, sensor_id: Id, changes: Changes) -> Response:
    settings, sensor = _settings(changes), _sensor(db, sensor_id)
    if settings.get("dev_eui") and sensor.fport_given:  # The port that stands in the form goes on holding.
        settings.setdefault("fport", sensor.fport)
    if settings:
        manage.configure(db, sensor_id, **settings)
    return back_to(sensor_id)


@router.get("/sensors/{sensor_id}/relearn")
@router.get("/sensors/{sensor_id}/token")
@router.get("/sensors/{sensor_id}/remove")
def confirm(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    action = request.url.path.rpartition("/")[2]
    return render(request, caller, "confirm.html", action=action, sensor=_sensor(db, sensor_id))


@router.post("/sensors/{sensor_id}/token")
def replace_token(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    return _token_page(request, caller, _sensor(db, sensor_id), manage.new_token(db, sensor_id))


@router.post("/sensors/{sensor_id}/remove")
def remove_sensor(db: Db, _: Admin, sensor_id: Id) -> Response:
    manage.remove_sensor(db, sensor_id)
    return RedirectResponse("/", 303)


def _settings(typed: dict[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {name: typed[name] for name in _EMPTY if name in typed}
    settings |= {name: typed[name].strip() or None for name in _OPTIONAL if name in typed}
    if "triggered" in typed:
        settings["triggered"] = bool(typed["triggered"])
    for name, example in _NUMBERS.items():
        try:
            if settings.get(name):
                settings[name] = float(settings[name])
        except ValueError:
            raise SettingError(f"give a number for the {name.replace('_', ' ')}, such as {example}") from None
    return settings


def _token_page(request: Request, caller: Caller, sensor: Sensor, token: str, **values: Any) -> Response:
    codec = ["--codec", "tags"] if sensor.task == "classify" else []
    # Not as --token, since other users of the device can read a command line.
    command = f"STAPES_TOKEN={token} " + shlex.join(
        ["stapes", "sense", "mic", *codec, "--to", public_url(request)]
    )
    is_local = urlsplit(public_url(request)).hostname in ("127.0.0.1", "localhost", "::1")
    values |= {"token": token, "command": command, "is_local": is_local, "url": public_url(request)}
    return render(request, caller, "token.html", sensor=sensor, **values)


def back_to(sensor_id: int) -> Response:
    return RedirectResponse(f"/sensors/{sensor_id}", 303)


def _sensor(database: Database, sensor_id: int) -> Sensor:
    with database.read() as connection:
        return get_sensor(connection, sensor_id)
