"""What the server lets go of unasked. Clips go only as `storage.retention` says."""

import logging

from sqlalchemy import Connection, delete, literal, select

from stapes.server.access.submissions import forget_answers
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import channels, deliveries, events, replays, undelivered
from stapes.server.fleet.events import HEADLINES
from stapes.server.ingest.set_aside import trim_all
from stapes.server.lorawan.held_frames import adopt_overlooked
from stapes.util.units import DAY

log = logging.getLogger(__name__)

DELIVERY_DAYS = 7
EVENT_DAYS = 400


def tidy_up(database: Database, now: float) -> None:
    with database.write() as connection:
        _give_up_deliveries(connection, now - DELIVERY_DAYS * DAY)
        connection.execute(delete(events).where(events.c.time < now - EVENT_DAYS * DAY))
        connection.execute(delete(replays).where(replays.c.received_at.is_(None), replays.c.expires_at < now))
        forget_answers(connection, now)
    adopt_overlooked(database)
    trim_all(database)


def _give_up_deliveries(connection: Connection, before: float) -> None:
    connection.execute(delete(channels).where(channels.c.address.is_(None), channels.c.seen_at < before))
    told = select(events.c.id).where(events.c.id == deliveries.c.event_id, events.c.time < before)
    missed = select(deliveries, literal(f"it could not be delivered in {DELIVERY_DAYS} days"))
    missed = missed.where(told.where(events.c.kind.in_(HEADLINES)).exists())
    keeping = upsert(connection, undelivered).from_select(undelivered.c.keys(), missed)
    connection.execute(keeping.on_conflict_do_nothing())
    if dropped := connection.execute(delete(deliveries).where(told.exists())).rowcount:
        log.warning("%d events could not be delivered in %d days", dropped, DELIVERY_DAYS)
