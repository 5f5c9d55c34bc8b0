"""Tokens: made once, kept only as one-way derivations, and revocable."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from stapes.errors import SettingError
from stapes.protocol import ProtocolError, Token
from stapes.server.access import logbook
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, Scope, sensors, tokens
from stapes.server.db.sets import among
from stapes.server.errors import ForbiddenError, NotFoundError, UnknownCallerError
from stapes.server.text import checked_name, printable

UNKNOWN_TOKEN = "the token is unknown or revoked"
_PROOF = select(*tokens.c["id", "name", "scope", "sensor_id", "hash", "public_key"])
_LIVE = Prepared(lambda dialect: _PROOF.where(among(dialect, tokens.c.id), tokens.c.revoked_at.is_(None)))


class Caller(NamedTuple):
    """Who has proven to be asking."""

    name: str
    scope: Scope
    sensor_id: int | None = None
    """The sensor for which a `sensor` or `phone` token writes."""
    token_id: str | None = None
    csrf: str = ""
    """What a logged-in user's forms must send back."""

    def require(self, *scopes: Scope) -> None:
        if self.scope not in scopes:
            raise ForbiddenError(f"this needs the scope {' or '.join(scopes)}, not {self.scope}")


def add_token(connection: Connection, name: str, scope: Scope, sensor_id: int | None = None) -> str:
    """The new token's text, which nothing keeps."""
    if (scope in ("sensor", "phone")) != (sensor_id is not None):
        raise SettingError("tokens of the scopes sensor and phone, and no others, belong to a sensor")
    token = Token.new()
    connection.execute(
        insert(tokens).values(
            id=token.id,
            name=checked_name(name),
            scope=scope,
            sensor_id=sensor_id,
            hash=token.hash,
            public_key=token.public_key,
            created_at=time.time(),
        )
    )
    return token.text


def revoke_token(connection: Connection, token_id: str) -> None:
    """Takes a token's id, or the whole token."""
    token_id = printable(token_id.strip().removeprefix("stp_").partition("_")[0], 12)
    revoking = update(tokens).values(revoked_at=func.coalesce(tokens.c.revoked_at, time.time()))
    if not connection.execute(revoking.where(tokens.c.id == token_id)).rowcount:
        raise NotFoundError(f"no token has the id {token_id}")
    if sensor_id := connection.scalar(select(tokens.c.sensor_id).where(tokens.c.id == token_id)):
        logbook.write(connection, sensor_id, "token", f"revoked its token {token_id}")


def list_tokens(connection: Connection) -> Sequence[AnyRow]:
    shown = tokens.c["id", "name", "scope", "sensor_id", "created_at", "revoked_at"]
    listing = select(*shown, sensors.c.name.label("sensor")).outerjoin(sensors)
    return connection.execute(listing.order_by(tokens.c.created_at)).all()


def live_tokens(connection: Connection, token_ids: Collection[str]) -> dict[str, AnyRow]:
    """By id, those of them that exist and are not revoked."""
    return {row.id: row for row in _LIVE.all(connection, {"ids": list(token_ids)})} if token_ids else {}


def claimed_token(text: str) -> Token:
    try:
        return Token(text.strip())
    except ProtocolError as error:
        raise UnknownCallerError(UNKNOWN_TOKEN) from error


def proven_caller(token: Token, row: "AnyRow | None") -> Caller:
    """`row` is what `live_tokens` has for the token's id."""
    if row is None or not token.matches(row.hash):
        raise UnknownCallerError(UNKNOWN_TOKEN)
    return Caller(row.name, row.scope, row.sensor_id, row.id)


def token_caller(connection: Connection, text: str) -> Caller:
    token = claimed_token(text)
    return proven_caller(token, live_tokens(connection, [token.id]).get(token.id))
