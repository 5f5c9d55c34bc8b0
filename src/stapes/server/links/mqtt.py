"""What the server does with messages from brokers."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stapes.errors import StapesError
from stapes.protocol import MAX_BODY_BYTES, SUBSCRIPTIONS, Envelope, ProtocolError, Reply
from stapes.server.access.tokens import UNKNOWN_TOKEN
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow
from stapes.server.errors import TooLargeError, UnknownCallerError, status_of
from stapes.server.ingest.commits import (
    DATABASE_AWAY,
    MOST_MESSAGES,
    SMALL_BYTES,
    Outcome,
    Write,
    commit_together,
)
from stapes.server.ingest.store import checked
from stapes.server.links.batching import Committer
from stapes.server.links.lorawan import checked_uplink
from stapes.server.lorawan.messages import MAX_UPLINK_BYTES
from stapes.server.mqtt_client import MOST_IN_FLIGHT, Delivery, MqttClient
from stapes.server.text import printable

log = logging.getLogger(__name__)

CHIRPSTACK_TOPIC = "application/+/device/+/event/up"
THINGS_STACK_TOPIC = "v3/+/devices/+/up"
_RETRY_SECONDS = 5


def listen_to_sensors(link: MqttClient, database: Database) -> None:
    """A sensor repeats what gets no reply, so the broker need keep nothing."""

    def answer(answered: Sequence[tuple[_SensorMessage, Outcome]]) -> None:
        for message, outcome in answered:
            if payload := message.answer(outcome):
                link.client.publish(message.envelope.reply_topic, payload)
            link.acknowledge(message.delivery)

    def handle(delivery: Delivery) -> None:
        try:
            envelope = Envelope.parse(delivery.topic, delivery.payload)
        except ProtocolError:
            return link.acknowledge(delivery)
        message = _SensorMessage(delivery, envelope)
        if delivery.is_retained:
            link.acknowledge(delivery)
        elif len(envelope.body) <= SMALL_BYTES and len(committer) < 10 * MOST_MESSAGES:
            committer.put(message)
        else:  # No more is read from the broker meanwhile.
            answer([(message, commit_together(database, [message])[0])])
        return None

    committer = Committer(database, answer)
    link.start(SUBSCRIPTIONS, 1, handle)


class _SensorMessage:
    def __init__(self, delivery: Delivery, envelope: Envelope) -> None:
        self.delivery, self.envelope, self.token_id = delivery, envelope, envelope.token_id
        self._token_hash: bytes | None = None

    def check(self, token: "AnyRow | None") -> Write:
        envelope = self.envelope
        if token is None or token.scope != "sensor" or not envelope.is_signed_by(token.public_key):
            raise UnknownCallerError(UNKNOWN_TOKEN)
        self._token_hash = token.hash
        if len(envelope.body) > (limit := MAX_BODY_BYTES[envelope.kind]):
            raise TooLargeError(f"the body is over the limit of {limit:,} bytes")
        return checked(token.sensor_id, envelope.kind, envelope.body)

    def answer(self, outcome: Outcome) -> bytes | None:
        if isinstance(outcome, StapesError):
            outcome = Reply(time.time(), status=status_of(outcome), error=str(outcome))
        if isinstance(outcome, Reply):
            return self.envelope.answer(outcome, self._token_hash)
        if isinstance(outcome, DATABASE_AWAY):
            log.error("the database failed, so a sensor's message got no reply")
        else:
            log.error("a sensor's message could not be stored", exc_info=outcome)
        return None


class _UplinkMessage(NamedTuple):
    delivery: Delivery
    enrol_fport: int | None
    token_id: None = None

    def check(self, _: object) -> Write | Reply:
        body = self.delivery.payload
        return checked_uplink(body, self.enrol_fport) if body else Reply(time.time())


def listen_to_uplinks(
    link: MqttClient, topic: str, database: Database, enrol_fport: int | None, stopping: threading.Event
) -> Callable[[], None]:
    """They are stored on another thread, so that a burst leaves the broker at once. Gives a wait for that.

    Nobody repeats an uplink, so each is acknowledged only once the database has it.
    """

    def answer(answered: Sequence[tuple[_UplinkMessage, Outcome]]) -> None:
        messages = [message for message, _ in answered]
        while again := [message for message, outcome in answered if _must_wait(message, outcome)]:
            log.error("the database failed, so uplinks wait")
            if stopping.wait(_RETRY_SECONDS):
                return
            answered = list(zip(again, commit_together(database, again), strict=True))
        for message in messages:
            link.acknowledge(message.delivery)

    def handle(delivery: Delivery) -> None:
        if len(delivery.payload) > MAX_UPLINK_BYTES:
            delivery = delivery._replace(payload=b"")  # It is passed over in its turn, and takes no memory.
        if len(committer) >= MOST_IN_FLIGHT:
            committer.finish()
        committer.put(_UplinkMessage(delivery, enrol_fport))

    committer = Committer(database, answer)
    link.start([topic], 0 if topic == THINGS_STACK_TOPIC else 1, handle)
    return committer.finish


def _must_wait(message: _UplinkMessage, outcome: Outcome) -> bool:
    """Whether the database was away. Any other error is logged, and the uplink passed over."""
    if isinstance(outcome, DATABASE_AWAY):
        return True
    if isinstance(outcome, StapesError):
        topic = message.delivery.topic
        log.warning("a message on %s was passed over: %s", printable(topic), printable(outcome))
    elif isinstance(outcome, Exception):
        log.error("an uplink could not be stored", exc_info=outcome)
    return False
