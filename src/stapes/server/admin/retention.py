"""What the server lets go of. Clips, alarms and hourly sums are kept for good."""

import logging

from sqlalchemy import delete, select

from stapes.server.access.submissions import forget_answers
from stapes.server.db.database import Database
from stapes.server.db.schema import channels, deliveries, events, replays
from stapes.server.ingest.set_aside import trim_all
from stapes.server.lorawan.held_frames import adopt_overlooked

log = logging.getLogger(__name__)

DAY = 86_400
DELIVERY_DAYS = 7
EVENT_DAYS = 400


def tidy_up(database: Database, now: float) -> None:
    with database.write() as connection:
        connection.execute(delete(channels).where(channels.c.seen_at < now - DELIVERY_DAYS * DAY))
        told_at = select(events.c.time).where(events.c.id == deliveries.c.event_id).scalar_subquery()
        if dropped := connection.execute(
            delete(deliveries).where(told_at < now - DELIVERY_DAYS * DAY)
        ).rowcount:
            log.warning(
                "%d events could not be delivered in %d days, and are dropped", dropped, DELIVERY_DAYS
            )
        connection.execute(delete(events).where(events.c.time < now - EVENT_DAYS * DAY))
        connection.execute(delete(replays).where(replays.c.received_at.is_(None), replays.c.expires_at < now))
        forget_answers(connection, now)
    adopt_overlooked(database)
    trim_all(database)
