"""What an admin does with channels: add, route, test and remove them, and see to what failed."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, update
from sqlalchemy.exc import OperationalError

from stapes.errors import SettingError
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import AnyRow, channels, deliveries, events, undelivered
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet.events import server_message
from stapes.server.notify.channels import SERVICES, open_channel
from stapes.server.notify.channels.base import Service
from stapes.server.notify.delivery import fingerprint, linked
from stapes.server.text import checked_name, printable
from stapes.tasks.monitor import Severity

MAX_CHANNELS = 200
_TEST = "This is a test. Alarms will arrive like this message."

Target = tuple[Service, Mapping[str, str] | None]
"""A channel, and what may be shown again of the form that made it."""


def _count(table: Table) -> Any:
    return select(func.count()).where(table.c.channel_id == channels.c.id).scalar_subquery()


LISTING = select(
    *channels.c["id", "kind", "name", "group_names", "least_severity", "sent_at", "error", "form"],
    channels.c.address.is_(None).label("is_option"),
    _count(deliveries).label("queued"),
    _count(undelivered).label("undelivered"),
).order_by(channels.c.id)
UNDELIVERED = select(undelivered, *events.c["time", "message"]).join(events).order_by(events.c.id.desc())


@dataclass(frozen=True)
class Route:
    least_severity: Severity = Severity.WARNING
    group_names: Sequence[str] | None = None

    @property
    def columns(self) -> dict[str, Any]:
        groups = sorted({checked_name(name) for name in self.group_names or ()})
        return {"least_severity": self.least_severity, "group_names": groups or None}


def targets_from(kind: str, form: Mapping[str, str]) -> list[Target]:
    service = SERVICES[kind]
    for field in service.fields:
        if field.is_needed and not form[field.name]:
            raise SettingError(f"fill in {field.label}")
    targets: list[Target] = []
    for each in service.split(form):
        address = service.address_from(each)
        if not service.pattern.match(address):
            raise SettingError(f"that is no address of a {service.title} webhook: copy it again, whole")
        shown = {field.name: each[field.name] for field in service.fields if not field.is_secret}
        targets.append((open_channel(address), shown))
    return targets


def add(database: Database, targets: Sequence[Target], route: Route, site: str, name: str = "") -> list[int]:
    ids = []
    with database.write() as connection:
        if (connection.scalar(select(func.count()).select_from(channels)) or 0) + len(targets) > MAX_CHANNELS:
            raise ConflictError(f"a server takes up to {MAX_CHANNELS} channels")
        for target in targets:
            row = _columns(connection, target, name if len(targets) == 1 else "") | route.columns
            adding = insert(channels).values(**row, site=site, seen_at=time.time())
            ids.append(connection.execute(adding.returning(channels.c.id)).scalar_one())
    return ids


def change(
    database: Database, channel_id: int, route: Route, name: str = "", target: Target | None = None
) -> None:
    """With a new `target`, what waits for the channel goes there."""
    with database.write() as connection:
        find(connection, channel_id)
        row = route.columns | ({"name": checked_name(name)} if name else {})
        if target:
            old = connection.scalar(select(channels.c.address).where(channels.c.id == channel_id))
            is_default = old and name == open_channel(old).name  # Then it follows the address.
            row |= _columns(connection, target, "" if is_default else name, channel_id)
        connection.execute(update(channels).where(channels.c.id == channel_id).values(row))


def remove(database: Database, channel_id: int, options: Sequence[str]) -> None:
    with database.write() as connection:
        row = connection.execute(select(channels).where(channels.c.id == channel_id)).first()
        if row and _among(options, row):
            raise ConflictError("the server is started with this channel: take it from the options first")
        connection.execute(delete(channels).where(channels.c.id == channel_id))


def send_test(database: Database, channel_id: int, options: Sequence[str], site: str) -> str | None:
    """Send now, past the queue. Gives what went wrong. After a success, what waits is tried at once."""
    mine = channels.c.id == channel_id
    with database.read() as connection:
        find(connection, channel_id)
        row = connection.execute(select(channels).where(mine)).one()
    if not (channel := open_channel(row.address) if row.address else _among(options, row)):
        raise ConflictError(f"this server has no address to send a test to {row.name}")
    problem = None
    try:
        channel.send(linked(server_message("test", Severity.NONE, _TEST), site))
    except OSError as error:
        problem = printable(error, 200)
    with suppress(OperationalError), database.write() as connection:  # A full disk hides no result.
        connection.execute(update(channels).where(mine).values(error=problem))
        if not problem:
            connection.execute(update(channels).where(mine).values(sent_at=time.time()))
            connection.execute(update(channels).where(mine, channels.c.failures > 0).values(busy_until=0))
    return problem


def settle(database: Database, channel_id: int, send_again: bool) -> None:
    """Queue again what did not reach the channel, or dismiss it."""
    its = undelivered.c.channel_id == channel_id
    with database.write() as connection:
        if send_again:
            missed = select(*undelivered.c["channel_id", "event_id"]).where(its)
            queueing = upsert(connection, deliveries).from_select(deliveries.c.keys(), missed)
            connection.execute(queueing.on_conflict_do_nothing())
        connection.execute(delete(undelivered).where(its))
        at_rest = (channels.c.id == channel_id) & (channels.c.failures == 0)
        connection.execute(update(channels).where(at_rest).values(error=None))


def find(connection: Connection, channel_id: int) -> AnyRow:
    """A row of `LISTING`."""
    if (row := connection.execute(LISTING.where(channels.c.id == channel_id)).first()) is None:
        raise NotFoundError(f"there is no channel {channel_id}")
    return row


def _among(options: Sequence[str], row: AnyRow) -> Service | None:
    return next((each for each in map(open_channel, options) if fingerprint(each) == row.fingerprint), None)


def _columns(connection: Connection, target: Target, name: str, own_id: int = 0) -> dict[str, Any]:
    channel, form = target
    same = select(channels.c.name).where(
        channels.c.fingerprint == fingerprint(channel), channels.c.id != own_id
    )
    if other := connection.scalar(same):
        raise ConflictError(f"there is already a channel with this address: {other}")
    row = {
        "fingerprint": fingerprint(channel),
        "kind": channel.kind,
        "address": channel.address,
        "form": form,
    }
    fresh = {"busy_until": 0, "failures": 0, "error": None}
    return row | fresh | {"name": checked_name(name) if name else channel.name}
