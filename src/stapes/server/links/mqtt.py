"""What the server does with messages from brokers."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stapes.errors import StapesError
from stapes.protocol import MAX_BODY_BYTES, SUBSCRIPTIONS, Envelope, ProtocolError, Reply
from stapes.server.access.tokens import UNKNOWN_TOKEN, live_token
from stapes.server.db.database import Database
from stapes.server.errors import TooLargeError, status_of
from stapes.server.ingest.store import take
from stapes.server.links.batching import Batcher
from stapes.server.links.lorawan import take_uplinks
from stapes.server.lorawan.messages import MAX_UPLINK_BYTES
from stapes.server.mqtt_client import MOST_IN_FLIGHT, Delivery, MqttClient
from stapes.server.text import printable

log = logging.getLogger(__name__)

CHIRPSTACK_TOPIC = "application/+/device/+/event/up"
THINGS_STACK_TOPIC = "v3/+/devices/+/up"
_LARGEST_BATCH = 100  # Other writers wait for the whole of one.
_RETRY_SECONDS = 5


def listen_to_sensors(link: MqttClient, database: Database) -> None:
    """A sensor repeats what gets no reply, so the broker need keep nothing."""

    def handle(delivery: Delivery) -> None:
        message = delivery.message
        try:
            envelope = Envelope.parse(message.topic, bytes(message.payload))
            if not message.retain:
                link.client.publish(envelope.reply_topic, _answer(database, envelope))
        except ProtocolError:
            pass
        except SQLAlchemyError:
            log.error("the database failed, so a sensor's message got no reply")
        link.acknowledge(delivery)

    link.start(SUBSCRIPTIONS, 1, handle)


def _answer(database: Database, envelope: Envelope) -> bytes:
    with database.read() as connection:
        token = live_token(connection, envelope.token_id)
    if token is None or token.scope != "sensor" or not envelope.is_signed_by(token.public_key):
        return envelope.answer(Reply(time.time(), status=401, error=UNKNOWN_TOKEN), None)
    try:
        if len(envelope.body) > (limit := MAX_BODY_BYTES[envelope.kind]):
            raise TooLargeError(f"the body is over the limit of {limit:,} bytes")
        reply = take(database, token.sensor_id, envelope.kind, envelope.body)
    except StapesError as error:
        reply = Reply(time.time(), status=status_of(error), error=str(error))
    return envelope.answer(reply, token.hash)


def listen_to_uplinks(
    link: MqttClient, topic: str, database: Database, enrol_fport: int | None, stopping: threading.Event
) -> Callable[[threading.Event], None]:
    """Gives the work of storing them, for a thread of its own, so that a burst leaves the broker at once.

    Nobody repeats an uplink, so each is acknowledged only once the database has it.
    """

    def store(deliveries: Sequence[Delivery]) -> None:
        while True:
            try:
                _take_or_skip(database, deliveries, enrol_fport)
                break
            except (OperationalError, PoolTimeoutError):
                log.error("the database failed, so uplinks wait")
                if stopping.wait(_RETRY_SECONDS):
                    return
        for delivery in deliveries:
            link.acknowledge(delivery)

    def handle(delivery: Delivery) -> None:
        if len(delivery.message.payload) > MAX_UPLINK_BYTES:
            delivery.message.payload = b""  # It is passed over in its turn, and takes no memory meanwhile.
        batcher.put(delivery)

    batcher = Batcher(store, _LARGEST_BATCH, MOST_IN_FLIGHT)
    link.start([topic], 0 if topic == THINGS_STACK_TOPIC else 1, handle)
    return batcher.run


def _take_or_skip(database: Database, deliveries: Sequence[Delivery], enrol_fport: int | None) -> None:
    """Raises only if the database is away."""
    messages = [delivery.message for delivery in deliveries if delivery.message.payload]
    try:
        outcomes = take_uplinks(database, [bytes(message.payload) for message in messages], enrol_fport)
    except (OperationalError, PoolTimeoutError):
        raise
    except Exception:
        if len(deliveries) == 1:
            return log.exception("an uplink could not be stored")
        for delivery in deliveries:
            _take_or_skip(database, [delivery], enrol_fport)
        return None
    for message, outcome in zip(messages, outcomes, strict=True):
        if isinstance(outcome, StapesError):
            log.warning("a message on %s was passed over: %s", printable(message.topic), printable(outcome))
    return None
