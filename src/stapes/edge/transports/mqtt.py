"""The way to a server through an MQTT broker."""

import logging
import secrets
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stapes import protocol
from stapes.edge.clock import moment
from stapes.edge.transports.base import Link, LinkError, error_for_status
from stapes.protocol import Envelope, Kind, ProtocolError, Reply

if TYPE_CHECKING:
    from paho.mqtt.client import Client

log = logging.getLogger(__name__)


class MqttLink(Link):
    """The server's reply is the only receipt that counts, so QoS 0 is enough."""

    _client: "Client | None" = None
    _warned = False

    def _exchange(self, kind: Kind, body: bytes, seconds: float) -> Reply:
        envelope = Envelope.seal(self._token, kind, body)
        proven: list[Reply] = []
        doubts: list[Reply] = []

        def read(_client: object, _data: object, message: Any) -> None:
            with suppress(ProtocolError):  # Such as a late answer to an earlier message.
                reply, is_proven = envelope.read_answer(message.payload, self._token)
                (proven if is_proven else doubts).append(reply)
                if not is_proven and reply.status == 401 and not self._warned:
                    log.warning(
                        "%s: an unsigned reply says that the token is unknown or revoked", self.address
                    )
                    self._warned = True

        client = self._client or self._connect()
        client.on_message = read
        client.publish(envelope.topic, envelope.payload)
        if self._wait(client, lambda: proven, seconds):
            return proven[0]
        if any(reply.status == 401 for reply in doubts):
            raise error_for_status(401, "the server does not know it")
        raise LinkError("the broker is there, but no server answers")

    def _connect(self) -> "Client":
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        name = f"stapes-{self._token.id}{secrets.token_hex(2)}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False)
        client.connect_timeout = self._timeout
        if self.address.user:
            client.username_pw_set(self.address.user, self.address.password)
        if self._tls:
            client.tls_set_context(self._tls)
        codes: list[Any] = []
        client.on_connect = lambda _client, _data, _flags, code, _properties: codes.append(code)
        client.on_subscribe = lambda _client, _data, _id, granted, _properties: codes.extend(granted)
        try:
            client.connect(self.address.host, self.address.port, keepalive=120)
            self._expect(client, codes, "login")
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
            if not self._tls or isinstance(error, ssl.SSLCertVerificationError):
                raise
            # With TLS 1.3, a client learns that its certificate is refused only by being cut off.
            raise ConnectionError(
                "the broker ended TLS: it may want a client certificate that it trusts (see --mqtt-cert)"
            ) from error
        client.subscribe(protocol.topic(self._token.id, "reply"))
        self._expect(client, codes, "subscription to replies")
        return client

    def _expect(self, client: "Client", codes: list[Any], step: str) -> None:
        if not self._wait(client, lambda: codes, self._timeout):
            raise ConnectionError("the broker does not answer")
        if (code := codes.pop()).is_failure:
            raise ConnectionError(f"the broker refuses the {step}: {code}")

    def _wait(self, client: "Client", has_come: Callable[[], object], seconds: float) -> bool:
        deadline = moment() + seconds
        while not has_come() and moment() < deadline:
            if client.loop(0.2) and not has_come():
                raise ConnectionResetError("the broker closed the connection")
        return bool(has_come())

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()
            if connection := client.socket():
                connection.close()
