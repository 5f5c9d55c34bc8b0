"""URLs that may hold a password. Printing one shows only its scheme, host and port."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from stapes.errors import SettingError

_PORTS = {"http": 80, "https": 443, "mqtt": 1883, "mqtts": 8883, "rtsp": 554, "rtsps": 322}
_URL = re.compile(r"(\w+)://(?:([^:/?#[]*)(?::(.*))?@)?([^@/?#]+)([^#]*)(?:#.*)?", re.DOTALL)
# What passes for a password here could as well be a port or a host, with a path that holds an @.
_AMBIGUOUS = re.compile(r"^[0-9]+[/?#]|@.*[/?#]")


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    """With the query. Some cameras take their password here."""
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str, what: str, schemes: tuple[str, ...]) -> Self:
        found = _URL.fullmatch(text.strip())
        if not found or found[1].lower() not in schemes:
            starts = " or ".join(f"{scheme}://" for scheme in schemes)
            raise SettingError(f"{what} must be a URL that begins with {starts} and names a host")
        scheme, user, password, place, path = found.groups("")
        if _AMBIGUOUS.search(password):
            raise SettingError(f"{what} is ambiguous: within a password or path, write @ as %40 and / as %2F")
        try:
            parts = urlsplit(f"//{place}")
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            if not re.fullmatch(r"[\w.:%-]+", host) or port == 0:
                raise ValueError
        except ValueError:
            raise SettingError(f"{what} has no valid host and port") from None
        scheme, path = scheme.lower(), quote(path, safe="%/?&=:;,+@!$'()*[]", errors="surrogateescape")
        return cls(scheme, host, port or _PORTS[scheme], path, unquote(user), unquote(password))

    @property
    def is_encrypted(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def site(self) -> str:
        """As a browser writes it, without the usual port."""
        return str(self).removesuffix(f":{_PORTS[self.scheme]}")

    @property
    def has_path(self) -> bool:
        return bool(self.path.strip("/"))

    @property
    def with_secrets(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        return str(self).replace("://", f"://{login}") + self.path

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def tls_context(
    authority: Path | None, certificate: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    """A client's, which trusts this certificate authority alone, or else the system's.

    It shows `certificate` to a server that asks for one. The key may be in the same file.
    """
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise SettingError(f"{authority}: cannot read a PEM certificate: {error.strerror}") from error
    if certificate is None:
        if key is not None:
            raise SettingError(f"the key {key} needs its client certificate")
        return context
    try:
        context.load_cert_chain(certificate, key, "")
    except OSError as error:
        raise SettingError(
            f"cannot use {certificate} and its key (PEM, with no password): {error.strerror}"
        ) from None
    return context
