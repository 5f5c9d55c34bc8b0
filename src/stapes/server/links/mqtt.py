"""What the server does with messages from brokers."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from paho.mqtt.client import MQTTMessage
from sqlalchemy import Connection

from stapes.errors import StapesError
from stapes.protocol import MAX_BODY_BYTES, SUBSCRIPTIONS, Envelope, ProtocolError, Reply
from stapes.server.access.tokens import UNKNOWN_TOKEN, live_token
from stapes.server.db.database import Database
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
from stapes.server.links.batching import Batcher, Committer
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

    committer = Committer(database)

    def handle(delivery: Delivery) -> None:
        try:
            envelope = Envelope.parse(delivery.message.topic, bytes(delivery.message.payload))
        except ProtocolError:
            return link.acknowledge(delivery)
        message = _SensorMessage(link, delivery, envelope)
        if delivery.message.retain:
            link.acknowledge(delivery)
        elif len(envelope.body) <= SMALL_BYTES and len(committer) < 10 * MOST_MESSAGES:
            committer.put(message.check, message.answer)
        else:  # No more is read from the broker meanwhile.
            message.answer(commit_together(database, [message.check])[0])
        return None

    link.start(SUBSCRIPTIONS, 1, handle)


class _SensorMessage:
    def __init__(self, link: MqttClient, delivery: Delivery, envelope: Envelope) -> None:
        self._link, self._delivery, self._envelope = link, delivery, envelope
        self._token_hash: bytes | None = None

    def check(self, connection: Connection) -> Write:
        envelope = self._envelope
        token = live_token(connection, envelope.token_id)
        if token is None or token.scope != "sensor" or not envelope.is_signed_by(token.public_key):
            raise UnknownCallerError(UNKNOWN_TOKEN)
        self._token_hash = token.hash
        if len(envelope.body) > (limit := MAX_BODY_BYTES[envelope.kind]):
            raise TooLargeError(f"the body is over the limit of {limit:,} bytes")
        return checked(token.sensor_id, envelope.kind, envelope.body)

    def answer(self, outcome: Outcome) -> None:
        if isinstance(outcome, StapesError):
            outcome = Reply(time.time(), status=status_of(outcome), error=str(outcome))
        if isinstance(outcome, Reply):
            payload = self._envelope.answer(outcome, self._token_hash)
            self._link.client.publish(self._envelope.reply_topic, payload)
        elif isinstance(outcome, DATABASE_AWAY):
            log.error("the database failed, so a sensor's message got no reply")
        else:
            log.error("a sensor's message could not be stored", exc_info=outcome)
        self._link.acknowledge(self._delivery)


def listen_to_uplinks(
    link: MqttClient, topic: str, database: Database, enrol_fport: int | None, stopping: threading.Event
) -> Callable[[threading.Event], None]:
    """Gives the work of storing them, for a thread of its own, so that a burst leaves the broker at once.

    Nobody repeats an uplink, so each is acknowledged only once the database has it.
    """

    def store(deliveries: Sequence[Delivery]) -> None:
        messages = [delivery.message for delivery in deliveries if delivery.message.payload]
        while messages := _unstored(database, messages, enrol_fport):
            log.error("the database failed, so uplinks wait")
            if stopping.wait(_RETRY_SECONDS):
                return
        for delivery in deliveries:
            link.acknowledge(delivery)

    def handle(delivery: Delivery) -> None:
        if len(delivery.message.payload) > MAX_UPLINK_BYTES:
            delivery.message.payload = b""  # It is passed over in its turn, and takes no memory meanwhile.
        batcher.put(delivery)

    batcher = Batcher(store, MOST_MESSAGES, MOST_IN_FLIGHT)
    link.start([topic], 0 if topic == THINGS_STACK_TOPIC else 1, handle)
    return batcher.run


def _unstored(database: Database, messages: list[MQTTMessage], enrol_fport: int | None) -> list[MQTTMessage]:
    """Store these. Gives those for which the database was away."""
    checks = [partial(checked_uplink, body=bytes(each.payload), enrol_fport=enrol_fport) for each in messages]
    again = []
    for message, outcome in zip(messages, commit_together(database, checks), strict=True):
        if isinstance(outcome, DATABASE_AWAY):
            again.append(message)
        elif isinstance(outcome, StapesError):
            log.warning("a message on %s was passed over: %s", printable(message.topic), printable(outcome))
        elif isinstance(outcome, Exception):
            log.error("an uplink could not be stored", exc_info=outcome)
    return again
