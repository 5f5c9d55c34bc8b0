"""A way to a server. A connection lasts for one round of messages."""

import http.client
import ssl
from abc import ABC, abstractmethod
from datetime import UTC, datetime

from stapes.errors import StapesError
from stapes.protocol import Kind, Reply, Token
from stapes.util.urls import Address

_SLOWEST_BYTES_A_SECOND = 5_000
_OUT_OF_DATE = (9, 10)  # OpenSSL's codes for a certificate that is not yet or no longer valid.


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
            raise error_for_status(reply.status, reply.error)
        return reply

    @abstractmethod
    def _exchange(self, kind: Kind, body: bytes, seconds: float) -> Reply: ...

    @abstractmethod
    def close(self) -> None: ...


def error_for_status(status: int, cause: str) -> LinkError:
    if status in (401, 403):
        return ClosedError(f"the token is refused ({cause}); `stapes sensor token NAME` makes a new one")
    kinds = {400: RefusedError, 413: RefusedError, 429: ClosedError, 503: ClosedError}
    return kinds.get(status, LinkError)(f"status {status}: {cause}")
