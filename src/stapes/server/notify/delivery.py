"""Delivers one channel's queue: in order, at least once, by one server at a time."""

import hashlib
import logging
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, bindparam, delete, literal, select, update
from sqlalchemy.exc import SQLAlchemyError

from stapes.server.db.database import Database, upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import channels, deliveries, events, undelivered
from stapes.server.notify.channels.base import Channel, Message, UnwantedError
from stapes.server.text import printable
from stapes.util.units import HOUR

log = logging.getLogger(__name__)

LONGEST_WAIT = 300
_LEASE_SECONDS = 90
_POLL_SECONDS = 0.25
_RENEW_SECONDS = HOUR
_MOST_ANNOUNCEMENTS = 10


def fingerprint(channel: Channel) -> str:
    return hashlib.sha256(channel.address.encode()).hexdigest()


_MINE = channels.c.id == bindparam("channel")
_DUE = select(channels.c.failures).where(_MINE, channels.c.busy_until <= bindparam("now"))
_QUEUED = (
    select(events.c.id, events.c.message)
    .join(deliveries)
    .where(deliveries.c.channel_id == bindparam("channel"))
)
_HAS_WORK = Prepared(_DUE.where(_QUEUED.exists()))
_LOCKED = Prepared(_DUE.with_for_update(key_share=True))
_OLDEST = Prepared(_QUEUED.order_by(deliveries.c.event_id).limit(1))
_CHANGE = Prepared(update(channels).where(_MINE))


def linked(message: Message, site: str) -> Message:
    """With the address of the page that it is about."""
    page = f"/sensors/{message['sensor_id']}" if message["sensor_id"] else "/"
    return {**message, "url": site + page} if site else message


class DeliveryWorker:
    def __init__(
        self, database: Database, outlet: Channel, site: str = "", channel_id: int | None = None
    ) -> None:
        """Without a `channel_id`, the channel is among this server's options, and is registered here."""
        self.database, self.outlet, self.site = database, outlet, site
        self._channel_id, self._is_option, self._registered_at = channel_id, channel_id is None, 0.0
        self._announcements: deque[Message] = deque(maxlen=_MOST_ANNOUNCEMENTS)
        self._announce_at, self._announce_failures = 0.0, 0
        with suppress(SQLAlchemyError):  # A server that cannot write must still start, to say so.
            self._register()

    def announce(self, message: Message) -> None:
        """Send this ahead of the queue, from memory, since the database may be what has failed."""
        self._announcements.append(message)

    def run(self, stopping: threading.Event) -> None:
        wait = 0.0
        while not stopping.wait(wait):
            try:
                self._deliver_announcement()
                wait = 0 if self.deliver(time.time()) else _POLL_SECONDS
                self._register()
            except Exception as error:
                expected = isinstance(error, OSError | SQLAlchemyError)
                log.error(
                    "events for %s wait: %s", self.outlet.name, type(error).__name__, exc_info=not expected
                )
                wait = 5

    def deliver(self, now: float) -> bool:
        """Try the oldest event, if one is due. Says whether it has left the queue."""
        if not self.outlet.prepare():
            return False
        mine = {"channel": self._channel_id}
        with self.database.read() as connection:
            if not _HAS_WORK.first(connection, {**mine, "now": now}):
                return False
        with self.database.write() as connection:
            channel = _LOCKED.first(connection, {**mine, "now": now})
            if not (event := channel and _OLDEST.first(connection, mine)):
                return False
            _CHANGE.run(connection, {**mine, "busy_until": now + _LEASE_SECONDS})
        problem, done = self._send({"id": event.id, **event.message})
        standing = {"busy_until": 0, "failures": 0} if done else _retry(channel.failures)
        with self.database.write() as connection:
            sent = {} if problem else {"sent_at": time.time()}
            _CHANGE.run(connection, {**mine, "error": problem, **standing, **sent})
            if done:
                self._dequeue(connection, event.id, problem)
        return done

    def _dequeue(self, connection: Connection, event_id: int, refusal: str | None) -> None:
        its = deliveries.c.channel_id == self._channel_id, deliveries.c.event_id == event_id
        if refusal:
            refused = select(deliveries, literal(refusal)).where(*its)
            keeping = upsert(connection, undelivered).from_select(undelivered.c.keys(), refused)
            connection.execute(keeping.on_conflict_do_nothing())
        connection.execute(delete(deliveries).where(*its))

    def _deliver_announcement(self) -> None:
        if self._announcements and time.time() >= self._announce_at and self.outlet.prepare():
            _, done = self._send(self._announcements[0])
            if done:
                self._announcements.popleft()
                self._announce_failures = 0
            else:
                self._announce_at, self._announce_failures = _retry(self._announce_failures).values()

    def _send(self, message: Message) -> tuple[str | None, bool]:
        """What went wrong, and whether to leave it at that."""
        try:
            self.outlet.send(linked(message, self.site))
        except OSError as error:
            problem, done = printable(error, 200), isinstance(error, UnwantedError)
            fate = "was refused by" if done else "will be tried again for"
            log.warning("the event %s %s %s: %s", message["event"], fate, self.outlet.name, problem)
            return problem, done
        return None, True

    def _register(self) -> None:
        """From now on, events are queued for this channel, whichever process causes them."""
        now, outlet = time.time(), self.outlet
        if not self._is_option or now < self._registered_at + _RENEW_SECONDS:
            return
        row = {"kind": outlet.kind, "seen_at": now}
        with self.database.write() as connection:
            adding = upsert(connection, channels).values(
                **row, fingerprint=fingerprint(outlet), name=outlet.name, busy_until=0, failures=0
            )
            renewing = adding.on_conflict_do_update(index_elements=["fingerprint"], set_=row)
            self._channel_id = connection.scalar(renewing.returning(channels.c.id))
        self._registered_at = now


def _retry(failures: int) -> dict[str, Any]:
    return {"busy_until": time.time() + min(2 ** min(failures, 20), LONGEST_WAIT), "failures": failures + 1}
