"""Users, their passwords and their sessions."""

import hashlib
import hmac
import secrets
import threading
import time
import unicodedata
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Delete, Update, delete, func, insert, select, update
from sqlalchemy.exc import OperationalError

from stapes.errors import SettingError
from stapes.server.access import unsaved_logins
from stapes.server.access.tokens import Caller
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import AnyRow, login_attempts, sessions, users
from stapes.server.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    TooOftenError,
    UnknownCallerError,
)
from stapes.server.text import MAX_NAME, checked_name, printable, tidy
from stapes.util.units import DAY

FIRST_USER = "admin"
FIRST_PASSWORD_FILE = "first-password.txt"
SESSION_SECONDS = 14 * DAY
SHORTEST_PASSWORD = 10
ATTEMPT_SECONDS = 15 * 60
ATTEMPTS_BY_ADDRESS, ATTEMPTS_BY_USER = 10, 100

UserScope = Literal["read", "admin"]

_ADMINS = select(users.c.id).where(users.c.scope == "admin").order_by(users.c.id)
_SCRYPT = (1 << 15, 8, 3)  # N, r and p: one of OWASP's settings, at 32 MiB.
_hashing = threading.Semaphore(2)


def new_password() -> str:
    return secrets.token_hex(10)


def list_users(connection: Connection) -> Sequence[AnyRow]:
    return connection.execute(
        select(*users.c["id", "name", "scope", "created_at"]).order_by(users.c.name)
    ).all()


def name_of(database: Database, user_id: int) -> str:
    with database.read() as connection:
        if (name := connection.scalar(select(users.c.name).where(users.c.id == user_id))) is None:
            raise NotFoundError("that user has been removed")
    return str(name)


def scope_of(database: Database, name: str) -> UserScope | None:
    """None if there is no such user."""
    with database.read() as connection:
        scope: UserScope | None = connection.scalar(select(users.c.scope).where(users.c.name == _key(name)))
    return scope


def add_user(database: Database, name: str, password: str, scope: UserScope) -> str:
    """Gives the name as it is stored."""
    user = {"name": checked_name(name).lower(), "scope": scope, "password": _hashed(password)}
    with database.write() as connection:
        adding = upsert(connection, users).values(**user, created_at=time.time()).on_conflict_do_nothing()
        if not connection.scalar(adding.returning(users.c.id)):
            raise ConflictError(f"there is already a user called {user['name']}")
    return user["name"]


def set_password(
    database: Database,
    name: str,
    password: str,
    scope: UserScope | None = None,
    *,
    may_add: bool = True,
    kept: str = "",
) -> None:
    """End every session but the one whose secret is `kept`. A new user is an admin unless told."""
    if may_add and scope_of(database, name) is None:
        add_user(database, name, password, scope or "admin")
        return
    changing = update(users).values({"password": _hashed(password)} | ({"scope": scope} if scope else {}))
    with database.write() as connection:
        user_id = _change(connection, name, changing)
        connection.execute(
            delete(sessions).where(sessions.c.user_id == user_id, sessions.c.hash != derived(kept))
        )
    _drop_first_password(database, name)


def set_scope(database: Database, name: str, scope: UserScope) -> None:
    with database.write() as connection:
        _change(connection, name, update(users).values(scope=scope))


def remove_user(database: Database, name: str) -> None:
    with database.write() as connection:
        _change(connection, name, delete(users))
    _drop_first_password(database, name)


def _change(connection: Connection, name: str, statement: Update | Delete) -> int:
    """Gives the user's id. The lock keeps two admins from removing each other."""
    had_admin = connection.execute(_ADMINS.with_for_update()).all()
    user_id = connection.scalar(statement.where(users.c.name == _key(name)).returning(users.c.id))
    if user_id is None:
        raise NotFoundError(f"no user is called {_key(name)}")
    if had_admin and not connection.execute(_ADMINS).all():
        raise ConflictError(f"{_key(name)} is the last admin: make another one first")
    return int(user_id)


def _drop_first_password(database: Database, name: str) -> None:
    if _key(name) == FIRST_USER:
        (database.folder / FIRST_PASSWORD_FILE).unlink(missing_ok=True)


def ensure_first_user(database: Database, password: str | None = None) -> str | None:
    """Where there is no admin, add `admin`. A password drawn here is returned, and left in the folder.

    A reader of that name gets the new password too, so that whoever knew the old one gains nothing.
    """
    with database.read() as connection:
        if connection.execute(_ADMINS).all():
            return None
    drawn = new_password()
    user = {"name": FIRST_USER, "scope": "admin", "password": _hashed(password or drawn)}
    with database.write() as connection:
        connection.execute(delete(users).where(users.c.name == FIRST_USER, users.c.scope != "admin"))
        adding = upsert(connection, users).values(**user, created_at=time.time()).on_conflict_do_nothing()
        if not connection.scalar(adding.returning(users.c.id)) or password:
            return None
        file = database.folder / FIRST_PASSWORD_FILE
        file.touch(mode=0o600)
        file.write_text(drawn + "\n", encoding="utf-8")
    return drawn


def check_password(database: Database, name: str, password: str, address: str) -> None:
    """A wrong one counts as a failed login."""
    try:
        log_out(database, log_in(database, name, password, address))
    except UnknownCallerError:
        raise ForbiddenError("the present password is wrong") from None


def log_in(database: Database, name: str, password: str, address: str) -> str:
    """A new session's secret."""
    name, address, now = _key(name), printable(address, MAX_NAME), time.time()
    _count_attempt(database, name, address, now)
    with database.read() as connection:
        user = connection.execute(select(users).where(users.c.name == name)).first()
    if not _matches(password, user.password if user else None) or user is None:
        raise UnknownCallerError("the name or the password is wrong")
    secret, expires_at = secrets.token_urlsafe(32), now + SESSION_SECONDS
    unsaved_logins.forget_attempts(address, name)
    try:
        with database.write() as connection:
            tried = login_attempts.c
            connection.execute(
                delete(login_attempts).where(tried.address == address, tried.user_name == name)
            )
            connection.execute(delete(sessions).where(sessions.c.expires_at < now))
            connection.execute(
                insert(sessions).values(hash=derived(secret), user_id=user.id, expires_at=expires_at)
            )
    except OperationalError:
        unsaved_logins.add_session(
            derived(secret), unsaved_logins.Session(user.id, user.password, expires_at)
        )
    return secret


def _count_attempt(database: Database, name: str, address: str, now: float) -> None:
    """An attempt counts as failed until it has succeeded, so that many at once gain nothing."""
    tried, since = login_attempts.c, now - ATTEMPT_SECONDS
    counts = select(
        func.count().filter(tried.address == address), func.count().filter(tried.user_name == name)
    ).where(tried.time >= since)

    def check(connection: Connection) -> None:
        saved, unsaved = connection.execute(counts).one(), unsaved_logins.count_attempts(address, name, since)
        if saved[0] + unsaved[0] >= ATTEMPTS_BY_ADDRESS or saved[1] + unsaved[1] >= ATTEMPTS_BY_USER:
            raise TooOftenError(f"too many failed logins: try again in {ATTEMPT_SECONDS // 60} minutes")

    try:
        with database.write() as connection:
            check(connection)
            connection.execute(delete(login_attempts).where(tried.time < since))
            connection.execute(insert(login_attempts).values(address=address, user_name=name, time=now))
    except OperationalError:
        with unsaved_logins.lock, database.read() as connection:
            check(connection)
            unsaved_logins.add_attempt(address, name)


def log_out(database: Database, secret: str) -> None:
    if not unsaved_logins.sessions.pop(derived(secret), None):
        with database.write() as connection:
            connection.execute(delete(sessions).where(sessions.c.hash == derived(secret)))


def session_caller(connection: Connection, secret: str) -> Caller:
    live = (sessions.c.hash == derived(secret)) & (sessions.c.expires_at > time.time())
    its_user: ColumnElement[bool] = users.c.id.in_(select(sessions.c.user_id).where(live))
    if (unsaved := unsaved_logins.sessions.get(derived(secret))) and unsaved.expires_at > time.time():
        its_user = (users.c.id == unsaved.user_id) & (users.c.password == unsaved.password)
    user = connection.execute(select(users.c.name, users.c.scope).where(its_user)).first()
    if user is None:
        raise UnknownCallerError("log in, or send a token")
    return Caller(user.name, user.scope, csrf=derived(secret, b"csrf").hex())


def _key(name: str) -> str:
    return printable(tidy(name), MAX_NAME).lower()


def derived(secret: str, purpose: bytes = b"session") -> bytes:
    return hmac.digest(secret.encode(errors="replace"), purpose, "sha256")


def _scrypt(password: str, salt: bytes, n: int, r: int, p: int) -> str:
    typed = unicodedata.normalize("NFKC", password.strip()).encode(errors="replace")
    with _hashing:
        digest = hashlib.scrypt(typed, salt=salt, n=n, r=r, p=p, maxmem=256 * n * r, dklen=32)
    return f"scrypt${n}${r}${p}${salt.hex()}${digest.hex()}"


def _hashed(password: str) -> str:
    if len(password.strip()) < SHORTEST_PASSWORD:
        raise SettingError(f"a password has at least {SHORTEST_PASSWORD} characters")
    return _scrypt(password, secrets.token_bytes(16), *_SCRYPT)


def _matches(password: str, stored: str | None) -> bool:
    if stored is None:
        _scrypt(password, bytes(16), *_SCRYPT)  # An unknown name takes as long as a known one.
        return False
    _, n, r, p, salt, _ = stored.split("$")
    return hmac.compare_digest(_scrypt(password, bytes.fromhex(salt), int(n), int(r), int(p)), stored)
