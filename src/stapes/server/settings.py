"""What `stapes serve` is told. Fields that may hold a secret stay out of its `repr`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from stapes.errors import SettingError
from stapes.util.urls import Address

DEFAULT_DATA = Path("stapes-data")
DEFAULT_PORT = 8000


class Tiles(NamedTuple):
    """A tile server, from which viewers' browsers fetch the map's background."""

    template: str
    site: str
    credit: str

    @classmethod
    def checked(cls, template: str, credit: str) -> Self:
        if sorted(re.findall(r"\{.*?\}", template)) != ["{x}", "{y}", "{z}"]:
            raise SettingError("--tiles names one host, and holds {z}, {x} and {y} but no other placeholder")
        address = Address.parse(template, "--tiles", ("https", "http"))
        if address.user:
            raise SettingError("--tiles cannot hold a password, since every viewer's browser gets it")
        if not credit.strip():
            raise SettingError("--tiles needs --tiles-credit, the attribution that its owner asks for")
        return cls(template.strip(), address.site, credit.strip())


@dataclass(frozen=True)
class Settings:
    data: Path = DEFAULT_DATA
    database: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    certificate: Path | None = None
    key: Path | None = None
    public_url: str | None = None
    """The address by which others reach the server, without a slash at its end."""
    proxies: tuple[str, ...] = ("127.0.0.1", "::1")
    """Whose X-Forwarded-For and X-Forwarded-Proto are believed."""
    notify: tuple[str, ...] = field(default=(), repr=False)
    """The addresses of channels, beside those that the database keeps."""
    mqtt: str | None = field(default=None, repr=False)
    chirpstack: str | None = field(default=None, repr=False)
    things_stack: tuple[str, ...] = field(default=(), repr=False)
    mqtt_ca: Path | None = None
    mqtt_cert: Path | None = None
    mqtt_key: Path | None = None
    enrol_fport: int | None = None
    """A LoRaWAN device that sends a packet to this port becomes a sensor."""
    tiles: Tiles | None = field(default=None, repr=False)
    first_password: str | None = field(default=None, repr=False)
