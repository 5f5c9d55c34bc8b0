"""What `stapes serve` is told. Fields that may hold a secret stay out of its `repr`."""

from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_DATA = Path("stapes-data")
DEFAULT_PORT = 8000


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
    first_password: str | None = field(default=None, repr=False)
