"""The way to a server over HTTP."""

import http.client
from contextlib import suppress

from stapes import protocol
from stapes.edge.transports.base import Link, LinkError, error_for_status
from stapes.protocol import Kind, ProtocolError, Reply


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
            raise error_for_status(413, "too large")
        raise LinkError(f"the answer (status {response.status}) is not from a Stapes server")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
