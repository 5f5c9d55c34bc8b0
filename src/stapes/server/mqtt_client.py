"""A connection to an MQTT broker that keeps coming back."""

import logging
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from stapes.errors import SettingError
from stapes.util.urls import Address

log = logging.getLogger(__name__)

MOST_IN_FLIGHT = 20_000
"""How many messages of a lasting session may await their acknowledgement."""
_PUBLISH_SECONDS = 10
_FOR_GOOD = 0xFFFFFFFF
_NO_MQTT_5 = "Unsupported protocol version"


class Delivery(NamedTuple):
    """What is needed of a message. paho's own holds some hundred objects, and thousands may wait."""

    topic: str
    payload: bytes
    is_retained: bool
    number: int
    qos: int
    connection: int


class MqttClient:
    def __init__(self, url: str, tls: Callable[[], ssl.SSLContext], client_id: str = "") -> None:
        """With a `client_id`, the broker keeps messages while the server is away.

        Such a link speaks MQTT 5 if the broker does. In 3.1.1 a client cannot say how much it takes at once,
        so Mosquitto sends 20 messages, queues 1,000, and drops the rest of a burst.
        """
        address = self._address = Address.parse(url, "a broker's address", ("mqtt", "mqtts"))
        if address.has_path:
            raise SettingError("a broker's address ends with its host and port")
        self.name = str(address)
        self.connections = 0
        """How often it has connected."""
        self._complained = False
        self._will: tuple[str, str] | None = None
        self._client_id, self._tls = client_id, tls() if address.is_encrypted else None
        self.client = self._new_client(version_5=bool(client_id))

    def leave_will(self, topic: str, payload: str) -> None:
        """What is retained there once this client has gone, however it goes. Call it before `start`."""
        self._will = topic, payload

    def start(self, topics: Sequence[str], qos: int, handle: Callable[[Delivery], None]) -> None:
        """`handle` gets each message, and sees to it that it is acknowledged."""

        def connected(client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
            if reason == _NO_MQTT_5 and client.protocol == MQTTProtocolVersion.MQTTv5:
                client.on_disconnect = None
                client.disconnect()
                client.loop_stop()
                self.client = self._new_client(version_5=False)
                self.start(topics, qos, handle)
            elif reason.is_failure:
                self._complain(f"refuses the connection: {reason}")
            else:
                client.subscribe([(topic, qos) for topic in topics])
                self.connections, self._complained = self.connections + 1, False

        def subscribed(_: Client, __: Any, ___: int, reasons: Any, ____: Any) -> None:
            if any(reason.is_failure for reason in reasons):
                log.error("the broker %s refuses a subscription to %s", self.name, ", ".join(topics))
            else:
                log.info("listening to the broker %s for %s", self.name, ", ".join(topics))

        def received(_: Client, __: Any, message: MQTTMessage) -> None:
            try:
                content = message.topic, bytes(message.payload), message.retain
                handle(Delivery(*content, message.mid, message.qos, self.connections))
            except Exception:  # It would end the client's thread.
                log.exception("a message from the broker %s could not be handled", self.name)
                client.ack(message.mid, message.qos)

        def closed(*_: Any) -> None:
            hint = ", perhaps for want of a client certificate" if self._tls and not self.connections else ""
            self._complain(f"has closed the connection{hint}")

        client = self.client
        client.on_connect, client.on_subscribe, client.on_message = connected, subscribed, received
        client.on_connect_fail = lambda *_: self._complain("cannot be reached, or a certificate is wrong")
        client.on_disconnect = closed
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        session: dict[str, Any] = {}
        if client.protocol == MQTTProtocolVersion.MQTTv5:
            wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            wishes.SessionExpiryInterval, wishes.ReceiveMaximum = _FOR_GOOD, MOST_IN_FLIGHT
            session = {"clean_start": False, "properties": wishes}
        client.connect_async(self._address.host, self._address.port, keepalive=30, **session)
        client.loop_start()

    def acknowledge(self, delivery: Delivery) -> None:
        """On a later connection its number may be another message's. The broker sends it again anyway."""
        if delivery.connection == self.connections:
            self.client.ack(delivery.number, delivery.qos)

    def stop(self) -> None:
        self._complained = True
        if (
            self._will and self.client.is_connected()
        ):  # A broker drops the will of a client that says goodbye.
            with suppress(OSError):
                self.publish([(*self._will, True)])
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, messages: Sequence[tuple[str, str, bool]]) -> None:
        """Each is a topic, a payload and whether to retain it. Returns when the broker has them all."""
        try:
            for sent in [self.client.publish(topic, text, 1, retain) for topic, text, retain in messages]:
                sent.wait_for_publish(_PUBLISH_SECONDS)
                if not sent.is_published():
                    raise TimeoutError("the broker does not answer")
        except (RuntimeError, ValueError) as error:
            raise ConnectionError(str(error)) from error

    def _new_client(self, version_5: bool) -> Client:
        protocol = MQTTProtocolVersion.MQTTv5 if version_5 else MQTTProtocolVersion.MQTTv311
        clean = None if version_5 else not self._client_id
        client = Client(
            CallbackAPIVersion.VERSION2, self._client_id, clean, protocol=protocol, manual_ack=True
        )
        client.reconnect_delay_set(1, 10)
        if self._address.user:
            client.username_pw_set(self._address.user, self._address.password or None)
        if self._tls:
            client.tls_set_context(self._tls)
        return client

    def _complain(self, problem: str) -> None:
        if not self._complained:
            log.warning("the broker %s %s; trying again", self.name, problem)
        self._complained = True
