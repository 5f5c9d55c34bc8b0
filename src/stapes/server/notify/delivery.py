"""Delivers one channel's queue: in order, at least once, by one server at a time."""

import hashlib
import logging
import threading
import time

from sqlalchemy import delete, select, update
from sqlalchemy.exc import SQLAlchemyError

from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import channels, deliveries, events
from stapes.server.notify.channels import Channel, UnwantedError
from stapes.server.text import printable

log = logging.getLogger(__name__)

LONGEST_WAIT = 300
_LEASE_SECONDS = 45
_POLL_SECONDS = 0.25
_RENEW_SECONDS = 3_600


class DeliveryWorker:
    def __init__(self, database: Database, outlet: Channel) -> None:
        self.database, self.outlet = database, outlet
        self._register()

    def run(self, stopping: threading.Event) -> None:
        wait = 0.0
        while not stopping.wait(wait):
            try:
                if time.time() > self._registered_at + _RENEW_SECONDS:
                    self._register()
                wait = 0 if self.deliver(time.time()) else _POLL_SECONDS
            except Exception as error:
                expected = isinstance(error, OSError | SQLAlchemyError)
                log.error(
                    "events for %s wait: %s", self.outlet.name, type(error).__name__, exc_info=not expected
                )
                wait = 5

    def deliver(self, now: float) -> bool:
        """Try the oldest event, if one is due. Says whether it has left the queue."""
        mine, queued = channels.c.id == self._channel_id, deliveries.c.channel_id == self._channel_id
        due = mine & (channels.c.busy_until <= now)
        oldest = select(events).join(deliveries).where(queued).order_by(deliveries.c.event_id).limit(1)
        if not self.outlet.prepare():
            return False
        with self.database.read() as connection:
            if not connection.scalar(select(channels.c.id).where(due, oldest.exists())):
                return False
        with self.database.write() as connection:
            event = connection.scalar(select(channels.c.id).where(due).with_for_update(key_share=True))
            if not (event := event and connection.execute(oldest).first()):
                return False
            lease = update(channels).where(mine).values(busy_until=now + _LEASE_SECONDS)
            failures = connection.execute(lease.returning(channels.c.failures)).scalar_one()
        problem, done = None, True
        try:
            self.outlet.send({"id": event.id, **event.message})
        except OSError as error:
            problem, done = printable(error, 200), isinstance(error, UnwantedError)
            fate = "is dropped" if done else "will be tried again"
            log.warning("event %d did not reach %s, and %s: %s", event.id, self.outlet.name, fate, problem)
        retry = {
            "busy_until": time.time() + min(2 ** min(failures, 20), LONGEST_WAIT),
            "failures": failures + 1,
        }
        with self.database.write() as connection:
            standing = {"busy_until": 0, "failures": 0} if done else retry
            connection.execute(update(channels).where(mine).values(error=problem, **standing))
            if done:
                connection.execute(delete(deliveries).where(queued, deliveries.c.event_id == event.id))
        return done

    def _register(self) -> None:
        """From now on, events are queued for this channel, whichever process causes them."""
        now, outlet = time.time(), self.outlet
        row = {"fingerprint": hashlib.sha256(outlet.address.encode()).hexdigest(), "kind": outlet.kind}
        with self.database.write() as connection:
            adding = upsert(connection, channels).values(
                **row, name=outlet.name, seen_at=now, busy_until=0, failures=0
            )
            renewing = adding.on_conflict_do_update(index_elements=["fingerprint"], set_={"seen_at": now})
            self._channel_id = connection.scalar(renewing.returning(channels.c.id))
        self._registered_at = now
