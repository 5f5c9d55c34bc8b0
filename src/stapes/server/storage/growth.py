"""How large the database is, how fast it grows, and when the disk will be full."""

from dataclasses import dataclass

from sqlalchemy import Connection, text

from stapes.server.db.database import Database
from stapes.server.health.disk import disk_space
from stapes.server.storage.stored_facts import read_fact, write_fact
from stapes.util.units import DAY, HOUR

_FACT = "sizes"
"""An hourly time and size, for a week."""
_SAMPLES = 7 * 24
_SHRUNK = 0.9
_SQLITE = text(
    "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_POSTGRESQL = text(
    "SELECT sum(pg_total_relation_size(quote_ident(tablename)))::bigint, 0 "
    "FROM pg_tables WHERE schemaname = current_schema()"
)


@dataclass(frozen=True)
class Growth:
    used_bytes: int
    reusable_bytes: int
    """Room in SQLite's file that deleting has freed."""
    free_bytes: int | None
    """On the disk. None for PostgreSQL."""
    bytes_a_day: float | None
    """Over up to a week. None until a server has run for an hour."""
    days_left: float | None
    """Until the disk is full. None if that is unknown, or the database does not grow."""

    @property
    def outlook(self) -> str:
        if self.bytes_a_day is None:
            return "Its growth is known once a server has run for an hour."
        if self.bytes_a_day <= 0:
            return "It is not growing."
        if self.days_left is None:
            return "This server cannot see how much room PostgreSQL has."
        if self.days_left > 3_650:
            return "At this rate, the disk lasts for over ten years."
        days = int(self.days_left)
        return f"At this rate, the disk is full {f'in {days:,} days' if days > 1 else 'within two days'}."


def growth_of(database: Database, now: float) -> Growth:
    with database.read() as connection:
        used, reusable = _size(connection)
        samples = read_fact(connection, _FACT)
    rate = None
    if samples and now - samples[0][0] >= HOUR:
        rate = (used - samples[0][1]) * DAY / (now - samples[0][0])
    space = disk_space(database)
    left = (space.free + reusable) / rate if space and rate and rate > 0 else None
    return Growth(used, reusable, space.free if space else None, rate, left)


def note_size(database: Database, now: float) -> None:
    """After a large deletion it begins anew, or else that would hide a week's growth."""
    with database.write() as connection:
        samples, (used, _) = read_fact(connection, _FACT) or [], _size(connection)
        samples = [(at, size) for at, size in samples if at <= now and used >= _SHRUNK * size]
        if not samples or now - samples[-1][0] >= HOUR:
            samples.append((now, used))
        write_fact(connection, _FACT, samples[-_SAMPLES:])


def _size(connection: Connection) -> tuple[int, int]:
    used, reusable = connection.execute(_SQLITE if connection.dialect.name == "sqlite" else _POSTGRESQL).one()
    return used, reusable
