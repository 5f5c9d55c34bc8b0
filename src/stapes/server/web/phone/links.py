"""A link is the page's address with a token in its fragment, which browsers send to nobody."""

import ipaddress
import time
from collections.abc import Sequence
from urllib.parse import urlsplit

import segno
from sqlalchemy import Connection, select, update

from stapes.errors import SettingError
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, sensors, tokens
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet.sensor import Sensor, find_sensor, get_sensor

PAGE = "/phone/"
QR_SCALE = 12
_LIVE = (tokens.c.scope == "phone") & tokens.c.revoked_at.is_(None)


def make_link(database: Database, name: str, site: str) -> str:
    """A new link to the phones' sensor of this name, which is added if there is none."""
    _check_site(site)
    with database.write() as connection:
        try:
            sensor = _phones(connection, name)
        except NotFoundError:
            sensor = manage.create(connection, name, "phone")
        return f"{site}{PAGE}#{add_token(connection, sensor.name, 'phone', sensor.id)}"


def revoke_links(database: Database, name: str) -> int:
    """Every link to the sensor of this name. Gives how many still worked."""
    with database.write() as connection:
        its = tokens.c.sensor_id == _phones(connection, name).id
        return connection.execute(update(tokens).where(_LIVE, its).values(revoked_at=time.time())).rowcount


def live_links(connection: Connection) -> Sequence[AnyRow]:
    listing = select(*tokens.c["id", "sensor_id", "created_at"], sensors.c.name).join(sensors).where(_LIVE)
    return connection.execute(listing.order_by(sensors.c.name, tokens.c.created_at)).all()


def qr_code(link: str) -> segno.QRCode:
    return segno.make_qr(link, error="m")


def _check_site(site: str) -> None:
    if not site.startswith("https://") and not is_local(site):
        raise SettingError(
            f"a phone gives its microphone only to a page on HTTPS, which {site} is not: "
            "serve over HTTPS, and give that address as --public-url"
        )


def is_local(site: str) -> bool:
    """Whether only the server's own machine reaches this address."""
    host = urlsplit(site).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host}".endswith(".localhost")


def _phones(connection: Connection, name: str) -> Sensor:
    sensor = get_sensor(connection, find_sensor(connection, name))
    if sensor.kind != "phone":
        raise ConflictError(f"{sensor.name} is a sensor of another kind, and takes no phones")
    return sensor
