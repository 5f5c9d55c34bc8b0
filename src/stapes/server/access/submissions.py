"""The forms that each session has sent, so that none takes effect twice, on whichever server it arrives.

An answer may show a new token. So it is encrypted with a key that only the session's cookie gives.
"""

import time
from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import Connection, delete, select, update

from stapes.server.access.users import SESSION_SECONDS, derived
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import submissions
from stapes.server.errors import GoneError
from stapes.util.units import HOUR

ANSWER_SECONDS = HOUR
NO_LONGER_SHOWN = "that form was sent and took effect. Its answer is shown for an hour, to that login alone"


def id_of(secret: str, content: bytes) -> str:
    """`content` may hold a password, which the id does not give away."""
    return derived(secret, b"submission " + content)[:16].hex()


def claim(database: Database, submission_id: str) -> bool:
    """Whether this caller is the one to carry it out. It must then `finish` or `release` it."""
    with database.write() as connection:
        row = {"id": submission_id, "time": time.time()}
        adding = upsert(connection, submissions).values(row).on_conflict_do_nothing()
        return connection.scalar(adding.returning(submissions.c.id)) is not None


def finish(database: Database, secret: str, submission_id: str, answer: bytes) -> None:
    done = update(submissions).values(answer=_cipher(secret).encrypt(answer), time=time.time())
    with database.write() as connection:
        connection.execute(done.where(submissions.c.id == submission_id))


def release(database: Database, submission_id: str) -> None:
    """It was refused, so it may be sent again."""
    with database.write() as connection:
        connection.execute(delete(submissions).where(submissions.c.id == submission_id))


def answer_to(database: Database, secret: str, submission_id: str) -> bytes | None:
    """None unless it has finished."""
    with database.read() as connection:
        sealed = connection.scalar(select(submissions.c.answer).where(submissions.c.id == submission_id))
    try:
        return None if sealed is None else _cipher(secret).decrypt(sealed, ANSWER_SECONDS)
    except InvalidToken:
        raise GoneError(NO_LONGER_SHOWN) from None


def forget_answers(connection: Connection, now: float) -> None:
    """A row stays for as long as its session can send the form again."""
    connection.execute(delete(submissions).where(submissions.c.time < now - SESSION_SECONDS))
    old = (submissions.c.time < now - ANSWER_SECONDS) & (submissions.c.answer != b"")
    connection.execute(update(submissions).where(old).values(answer=b""))


def _cipher(secret: str) -> Fernet:
    return Fernet(urlsafe_b64encode(derived(secret, b"answers")))
