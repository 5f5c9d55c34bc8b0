"""The two ways to a server: HTTP, and an MQTT broker. A connection lasts for one round of messages."""

import http.client
import logging
import secrets
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from stapes import protocol
from stapes.edge.clock import moment
from stapes.errors import StapesError
from stapes.protocol import Envelope, Kind, ProtocolError, Reply, Token
from stapes.util.urls import Address

if TYPE_CHECKING:
    from paho.mqtt.client import Client

_SLOWEST_BYTES_A_SECOND = 5_000
_OUT_OF_DATE = (9, 10)  # OpenSSL's codes for a certificate that is not yet or no longer valid.

log = logging.getLogger(__name__)


class LinkError(StapesError):
    """A message may not have arrived. Later, the same one may."""


class RefusedError(LinkError):
    """This message will not be taken as it is."""


class ClosedError(LinkError):
    """The server takes no message for now, so this one is not to blame."""


class Link(ABC):
    def __init__(self, address: Address, token: Token, tls: ssl.SSLContext | None, timeout: float) -> None:
        self.address, self._token, self._tls, self._timeout = address, token, tls, timeout

    def send(self, kind: Kind, body: bytes) -> Reply:
        """The server's reply, if it has taken the message."""
        try:
            reply = self._exchange(kind, body, self._timeout + len(body) / _SLOWEST_BYTES_A_SECOND)
        except ssl.SSLCertVerificationError as error:
            self.close()
            today = f"{datetime.now(UTC):%Y-%m-%d}"
            hint = f"this clock says {today}" if error.verify_code in _OUT_OF_DATE else "see --ca"
            raise LinkError(f"its certificate is not trusted: {error.verify_message} ({hint})") from error
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise LinkError(getattr(error, "strerror", None) or str(error)[:100] or "no answer") from error
        if reply.status != 200:
            raise _failure(reply.status, reply.error)
        return reply

    @abstractmethod
    def _exchange(self, kind: Kind, body: bytes, seconds: float) -> Reply: ...

    @abstractmethod
    def close(self) -> None: ...


def _failure(status: int, cause: str) -> LinkError:
    if status in (401, 403):
        return ClosedError(f"the token is refused ({cause}); `stapes sensor token NAME` makes a new one")
    kinds = {400: RefusedError, 413: RefusedError, 429: ClosedError, 503: ClosedError}
    return kinds.get(status, LinkError)(f"status {status}: {cause}")


class HttpLink(Link):
    """`http.client` follows no redirect and uses no proxy, so the token goes to the named host alone."""

    _connection: http.client.HTTPConnection | None = None

    def _exchange(self, kind: Kind, body: bytes, seconds: float) -> Reply:
        host, port = self.address.host, self.address.port
        connection = self._connection = self._connection or (
            http.client.HTTPSConnection(host, port, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port)
        )
        connection.timeout = seconds
        if connection.sock:
            connection.sock.settimeout(seconds)
        base = self.address.path.rstrip("/").removesuffix(protocol.PATHS["packets"])
        headers = {"Authorization": f"Bearer {self._token.text}", "Content-Type": "application/octet-stream"}
        connection.request("POST", base + protocol.PATHS[kind], body, headers)
        response = connection.getresponse()
        answer = response.read(protocol.MAX_REPLY_BYTES + 1)
        if response.status != 200 or not response.isclosed():
            self.close()
        if 300 <= response.status < 400:
            target = response.getheader("Location", "").partition("?")[0][: protocol.MAX_TEXT]
            raise LinkError(f"it redirects to {target!r}, and the token follows no redirect")
        with suppress(ProtocolError):
            if (reply := Reply.parse(answer)).status == response.status:
                return reply
        if response.status == 413:  # From a proxy, whose limit may be lower than the server's.
            raise _failure(413, "too large")
        raise LinkError(f"the answer (status {response.status}) is not from a Stapes server")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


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
            raise _failure(401, "the server does not know it")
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
