"""One commit for many messages, by whichever link they came. One that is at fault harms no other."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stapes.protocol import Reply
from stapes.server.db.database import Database

DATABASE_AWAY = OperationalError, PoolTimeoutError
MOST_MESSAGES = 100
SMALL_BYTES = 16 << 10
"""Other writers wait for the whole of a commit. So it takes that many, and a larger message goes alone."""


class Write(NamedTuple):
    """The storing of a message that has passed its checks."""

    order: tuple[int, str]
    """The sensor's id comes first. Servers that lock in one order cannot deadlock."""
    run: Callable[[Connection], Reply]


Check = Callable[[Connection], Write | Reply]
"""Proves a message's sender and reads it, while no lock is held. With a reply, nothing is to be stored."""
Outcome = Reply | Exception


def commit_together(database: Database, checks: Sequence[Check]) -> list[Outcome]:
    """Each message's reply once it is durable, or its error."""
    outcomes: dict[int, Outcome] = {}
    writes: dict[int, Write] = {}

    def commit(places: list[int]) -> None:
        try:
            with database.writing(connection):
                replies = {at: writes[at].run(connection) for at in places}
            outcomes.update(replies)
        except DATABASE_AWAY:
            raise
        except Exception as error:
            if half := len(places) // 2:
                commit(places[:half])
                commit(places[half:])
            else:
                outcomes[places[0]] = error

    try:
        with database.read() as connection:
            for at, check in enumerate(checks):
                if isinstance(checked := _checked(connection, check), Write):
                    writes[at] = checked
                else:
                    outcomes[at] = checked
            if writes:
                commit(sorted(writes, key=lambda at: writes[at].order))
    except Exception as error:
        return [outcomes.get(at, error) for at in range(len(checks))]
    return [outcomes[at] for at in range(len(checks))]


def commit_alone(database: Database, check: Check) -> Reply:
    (outcome,) = commit_together(database, [check])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _checked(connection: Connection, check: Check) -> Write | Outcome:
    try:
        return check(connection)
    except DATABASE_AWAY:
        raise
    except Exception as error:
        connection.rollback()  # PostgreSQL runs no statement after one that failed.
        return error
