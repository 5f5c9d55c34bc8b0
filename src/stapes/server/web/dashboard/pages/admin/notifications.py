"""The page on which an admin says who is told of what, and sees what did not arrive."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from stapes.errors import SettingError
from stapes.server.access.tokens import Caller
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, sensors, undelivered
from stapes.server.errors import NotFoundError
from stapes.server.fleet.events import headline_of
from stapes.server.notify import management
from stapes.server.notify.channels import SERVICES
from stapes.server.notify.channels.base import Field
from stapes.server.web.api.parameters import Id, OptionalId
from stapes.server.web.dashboard.forms.submission import Changes
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url, settings_of
from stapes.tasks.monitor import Severity

PAGE = "/notifications"
_SHOWN_FAILURES = 5
_GROUPS = select(sensors.c.group_name).where(sensors.c.group_name.is_not(None)).distinct()

router = APIRouter(prefix=PAGE, include_in_schema=False)


@dataclass
class Typed:
    values: dict[str, str]
    route: management.Route

    def of(self, fields: tuple[Field, ...]) -> dict[str, str]:
        return {field.name: self.values.get(field.input_name, "") for field in fields}


async def _typed(request: Request) -> Typed:
    form = await request.form()
    least = Severity.DANGER if form.get("least_severity") == "danger" else Severity.WARNING
    values = {name: str(value) if name == "password" else str(value).strip() for name, value in form.items()}
    return Typed(values, management.Route(least, [str(name) for name in form.getlist("group")]))


Form = Annotated[Typed, Depends(_typed)]


@router.get("")
def list_channels(request: Request, db: Db, caller: Admin, tested: OptionalId = None) -> Response:
    return _listing(request, db, caller, tested)


@router.get("/add/{kind}")
def add_form(request: Request, db: Db, caller: Admin, kind: str) -> Response:
    return _form(request, db, caller, _known(kind), None, Typed({}, management.Route()))


@router.post("/add/{kind}")
def add_channel(request: Request, db: Db, _: Admin, kind: str, typed: Form) -> Response:
    fields = SERVICES[_known(kind)].fields
    targets = management.targets_from(kind, typed.of(fields))
    management.add(db, targets, typed.route, public_url(request), typed.values.get("name", ""))
    return RedirectResponse(PAGE, 303)


@router.get("/{channel_id}")
def change_form(request: Request, db: Db, caller: Admin, channel_id: Id) -> Response:
    row = _channel(db, channel_id)
    route = management.Route(row.least_severity, row.group_names)
    return _form(request, db, caller, row.kind, row, Typed({**(row.form or {}), "name": row.name}, route))


@router.post("/{channel_id}")
def change_channel(db: Db, _: Admin, channel_id: Id, sent: Form, changes: Changes) -> Response:
    row = _channel(db, channel_id)
    route = management.Route(
        sent.route.least_severity if "least_severity" in changes else row.least_severity,
        sent.route.group_names if "group" in changes else row.group_names,
    )
    changed = {name: value for name, value in sent.values.items() if name in changes}
    typed = Typed({**(row.form or {}), "name": row.name} | changed, route)
    management.change(db, channel_id, typed.route, typed.values.get("name", ""), _new_target(row, typed))
    return RedirectResponse(PAGE, 303)


@router.post("/{channel_id}/test")
def send_test(request: Request, db: Db, caller: Admin, channel_id: Id) -> Response:
    if problem := management.send_test(db, channel_id, settings_of(request).notify, public_url(request)):
        return _listing(request, db, caller, channel_id, problem)
    return RedirectResponse(f"{PAGE}?tested={channel_id}", 303)


@router.post("/{channel_id}/remove")
def remove_channel(request: Request, db: Db, _: Admin, channel_id: Id) -> Response:
    management.remove(db, channel_id, settings_of(request).notify)
    return RedirectResponse(PAGE, 303)


@router.post("/{channel_id}/undelivered/{action}")
def settle(db: Db, _: Admin, channel_id: Id, action: Literal["resend", "dismiss"]) -> Response:
    management.settle(db, channel_id, send_again=action == "resend")
    return RedirectResponse(PAGE, 303)


def _new_target(row: AnyRow, typed: Typed) -> management.Target | None:
    """A stored secret is kept only for the very same receiver, so that it cannot be sent elsewhere."""
    fields = _fields(row.kind, row)
    given, before = typed.of(fields), row.form or {}
    if all(given[field.name] == before.get(field.name, "") for field in fields):
        return None
    target, *others = management.targets_from(row.kind, given)
    if others:
        raise SettingError("a channel has one receiver: add another channel for the others")
    return target


def _fields(kind: str, row: "AnyRow | None") -> tuple[Field, ...]:
    """A channel that no form made is only routed here."""
    return SERVICES[kind].fields if row is None or row.form is not None else ()


def _known(kind: str) -> str:
    if kind not in SERVICES:
        raise NotFoundError("there is no such kind of channel")
    return kind


def _channel(database: Database, channel_id: int) -> AnyRow:
    with database.read() as connection:
        return management.find(connection, channel_id)


def _listing(
    request: Request, database: Database, caller: Caller, tested: int | None, problem: str = ""
) -> Response:
    with database.read() as connection:
        rows = connection.execute(management.LISTING).all()
        latest = management.UNDELIVERED.limit(_SHOWN_FAILURES)
        failures = {
            row.id: connection.execute(latest.where(undelivered.c.channel_id == row.id)).all()
            for row in rows
            if row.undelivered
        }
        groups = set(connection.scalars(_GROUPS))
    values: dict[str, Any] = {"channels": rows, "failures": failures, "services": SERVICES, "groups": groups}
    values |= {"tested": tested, "problem": problem, "headline_of": headline_of}
    return render(request, caller, "notifications.html", **values)


def _form(
    request: Request,
    database: Database,
    caller: Caller,
    kind: str,
    row: "AnyRow | None",
    typed: Typed,
) -> Response:
    with database.read() as connection:
        groups = {*connection.scalars(_GROUPS), *(typed.route.group_names or ())}
    fields = _fields(kind, row)
    return render(
        request,
        caller,
        "channel.html",
        channel=row,
        service=SERVICES.get(kind),
        fields=fields,
        typed=typed.of(tuple(field for field in fields if not field.is_secret)),
        name=typed.values.get("name", ""),
        route=typed.route,
        groups=sorted(groups, key=str.casefold),
    )
