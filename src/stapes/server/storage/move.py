"""The move from SQLite to PostgreSQL.

One transaction makes the tables as of the source's own revision, fills and checks them, and only then brings
them up to date. So the source is only read, and a failure leaves the target empty.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from sqlalchemy import JSON, Connection, MetaData, Table, Text, cast, func, inspect, select
from sqlalchemy.exc import DBAPIError

from stapes.server.db.database import Database, cause_of, migrate, sqlite_file
from stapes.server.db.schema import clip_blocks
from stapes.server.errors import ConflictError, ServerError
from stapes.util.progress import track

_REVISIONS = "alembic_version"
_WAIT_SECONDS = 1


class Moved(NamedTuple):
    rows: int
    sensors: int
    clips: int


def move_to_postgresql(folder: Path, url: str) -> Moved:
    """From then on, commands on this folder ask for the new database."""
    with _alone(sqlite_file(folder)) as source, Database.unopened(folder, url) as target:
        try:
            with target.write() as connection:
                counts = _move(source, connection)
                packed = connection.scalar(select(func.sum(clip_blocks.c.clips))) or 0
        except (DBAPIError, psycopg.Error) as error:
            cause = cause_of(error) if isinstance(error, DBAPIError) else error.diag.message_primary or error
            raise ServerError(f"nothing was moved, since PostgreSQL failed: {cause}") from None
        target.claim_folder()
    return Moved(sum(counts.values()), counts["sensors"], counts["clips"] + packed)


@contextmanager
def _alone(file: Path) -> Iterator[sqlite3.Connection]:
    """With a write-ahead log, this lock is refused while another has the file open, and keeps all out."""
    try:
        with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None)) as source:
            source.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
            yield source
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise ConflictError(f"a server or another program has {file} open: stop it first") from None
        raise ServerError(f"nothing was moved, since {file} cannot be read: {error}") from None


def _move(source: sqlite3.Connection, target: Connection) -> dict[str, int]:
    if present := inspect(target).get_table_names():
        raise ConflictError(f"the target already has tables, such as {min(present)}: give an empty database")
    migrate(target, source.execute(f"SELECT version_num FROM {_REVISIONS}").fetchone()[0])
    metadata = MetaData()
    metadata.reflect(target)
    tables = [table for table in metadata.sorted_tables if table.name != _REVISIONS]
    for table in reversed(tables):
        target.execute(table.delete())  # Such as the identity that a new database draws.
    counts = {table.name: _copy(source, target, table) for table in tables}
    for name, last in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0").fetchall():
        if name in counts:  # The ids of deleted rows stay used.
            target.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last)))
    migrate(target)
    for name in inspect(target).get_table_names():
        target.exec_driver_sql(f'ANALYZE "{name}"')
    return counts


def _copy(source: sqlite3.Connection, target: Connection, table: Table) -> int:
    """Row by row, and then read back. Python hashes equal values alike, such as 1 and True."""
    names = ", ".join(f'"{column.name}"' for column in table.c)
    values = (cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c)
    query = str(select(*values).compile(target))
    total = source.execute(f'SELECT count(*) FROM "{table.name}"').fetchone()[0]
    driver: Any = target.connection.driver_connection
    difference = found = 0
    with driver.cursor() as cursor:
        with cursor.copy(f'COPY "{table.name}" ({names}) FROM STDIN') as copy:
            for row in track(source.execute(query), f"Copying {table.name}", total):
                copy.write_row(row)
                difference += hash(row)
        with closing(cursor.stream(query, binary=True)) as copied:  # It holds the connection until closed.
            for row in track(copied, f"Checking {table.name}", total):
                difference, found = difference - hash(row), found + 1
    if difference or found != total:
        raise ServerError(f"nothing was moved, since the copy of the table {table.name} differs from it")
    return found
