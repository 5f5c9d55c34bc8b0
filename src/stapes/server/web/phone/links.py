"""A link is the page's address with a token in its fragment, which browsers send to nobody."""

import ipaddress
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import segno
from sqlalchemy import Connection, insert, select, update

from stapes.errors import SettingError
from stapes.protocol import ProtocolError, Token
from stapes.server.access import logbook
from stapes.server.access.tokens import UNKNOWN_TOKEN, add_token
from stapes.server.admin import manage
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import AnyRow, phone_links, sensors, tokens
from stapes.server.errors import ConflictError, NotFoundError, UnknownCallerError
from stapes.server.fleet.sensor import Sensor, find_sensor, get_sensor
from stapes.server.text import checked_name, printable, tidy
from stapes.server.web.phone import tagger_files

PAGE = "/phone/"
QR_SCALE = 12
_LIVE = (tokens.c.scope == "phone") & tokens.c.revoked_at.is_(None)
_LINKS = (
    select(
        *tokens.c["id", "sensor_id", "created_at", "revoked_at"],
        *sensors.c["name", "calibration"],
        *phone_links.c["takes_sound", "note", "used_at"],
    )
    .select_from(tokens.join(sensors).outerjoin(phone_links))
    .where(tokens.c.scope == "phone")
)


def make_link(
    database: Database,
    name: str,
    site: str,
    *,
    sound: bool = False,
    note: str = "",
    tagger: str | None = None,
) -> str:
    """A new link to the phones' sensor of this name, which is added if there is none.

    Whether it takes `sound` never changes, since its volunteers have been told.
    """
    _check_site(site)
    name, note = checked_name(name), tidy(note) and checked_name(note)
    with database.read() as connection, suppress(NotFoundError):
        _phones(connection, name)  # Refuses another kind of sensor before the downloads.
    tagger_files.install(database, tagger)
    with database.write() as connection:
        try:
            sensor = _phones(connection, name)
        except NotFoundError:
            sensor = manage.create(connection, name, "phone")
        token = Token(add_token(connection, sensor.name, "phone", sensor.id))
        connection.execute(insert(phone_links).values(token_id=token.id, takes_sound=sound, note=note))
        logbook.write(connection, sensor.id, "token", f"made the link {token.id}")
    return f"{site}{PAGE}#{token.text}"


def revoke_links(database: Database, name: str) -> int:
    """Every link to the sensor of this name. Gives how many still worked."""
    with database.write() as connection:
        sensor_id = _phones(connection, name).id
        logbook.write(connection, sensor_id, "token", "revoked all its links")
        its = tokens.c.sensor_id == sensor_id
        return connection.execute(update(tokens).where(_LIVE, its).values(revoked_at=time.time())).rowcount


def live_links(connection: Connection) -> Sequence[AnyRow]:
    return connection.execute(_LINKS.where(_LIVE).order_by(sensors.c.name, tokens.c.created_at)).all()


def get_link(connection: Connection, token_id: str) -> AnyRow:
    """Revoked or not."""
    token_id = printable(token_id, 12)
    if (link := connection.execute(_LINKS.where(tokens.c.id == token_id)).first()) is None:
        raise NotFoundError(f"no link has the id {token_id}")
    return link


def proven_link(database: Database, text: str) -> AnyRow:
    """The link whose token this is, revoked or not."""
    with suppress(ProtocolError), database.read() as connection:
        token = Token(text.strip())
        link = connection.execute(_LINKS.add_columns(tokens.c.hash).where(tokens.c.id == token.id)).first()
        if link and token.matches(link.hash):
            return link
    raise UnknownCallerError(UNKNOWN_TOKEN)


def note_use(connection: Connection, token_id: str) -> None:
    used = {"used_at": time.time()}
    adding = upsert(connection, phone_links).values(token_id=token_id, takes_sound=False, note="", **used)
    connection.execute(adding.on_conflict_do_update(index_elements=["token_id"], set_=used))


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
    """People type a survey's name in any case. An exact match comes first."""
    phones = connection.scalars(
        select(sensors.c.name).where(sensors.c.kind == "phone").order_by(sensors.c.id)
    )
    alike = [each for each in phones if each.casefold() == tidy(name).casefold()]
    if alike and tidy(name) not in alike:
        name = alike[0]
    sensor = get_sensor(connection, find_sensor(connection, name))
    if sensor.kind != "phone":
        raise ConflictError(f"{sensor.name} is a sensor of another kind, and takes no phones")
    return sensor
