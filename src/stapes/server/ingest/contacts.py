"""What ingest knows of each sensor. Its row is also the lock under which its messages are stored."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, select

from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import contacts
from stapes.server.db.sets import among, insert_new, update_all
from stapes.server.fleet.liveness import FIRST_GAP


class Contact(Struct):
    """A row of `contacts`."""

    sensor_id: int
    seen_at: float
    clip_at: float | None
    refused: int
    gap: float
    heartbeat: dict[str, Any] | None
    deleted_until: float | None
    packed_stream: int | None
    packed_sequence: int | None
    packed_until: float | None


_SAVED = "sensor_id", "seen_at", "clip_at", "refused", "gap"
# Servers that lock in one order cannot deadlock.
_IN_ORDER = select(*contacts.c[Contact.__struct_fields__]).order_by(contacts.c.sensor_id).with_for_update()
_LOCKED = Prepared(lambda dialect: _IN_ORDER.where(among(dialect, contacts.c.sensor_id)))


def lock_existing(connection: Connection, sensor_ids: Collection[int]) -> dict[int, Contact]:
    return {row[0]: Contact(*row) for row in _LOCKED.all(connection, {"ids": list(sensor_ids)})}


def lock_contacts(connection: Connection, sensor_ids: Collection[int], now: float) -> dict[int, Contact]:
    """A sensor that has none is first seen `now`."""
    found = lock_existing(connection, sensor_ids)
    while new := sorted(set(sensor_ids) - found.keys()):
        first = {"seen_at": [now] * len(new), "gap": [FIRST_GAP] * len(new)}
        insert_new(connection, contacts, {"sensor_id": new, **first})
        found |= lock_existing(connection, new)
    return found


def save_contacts(connection: Connection, changed: Collection[Contact]) -> None:
    """All that a message changes, but for the heartbeat."""
    update_all(connection, contacts, {name: [getattr(each, name) for each in changed] for name in _SAVED})
