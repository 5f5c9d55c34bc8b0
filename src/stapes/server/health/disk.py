"""The room that is left for the database."""

import shutil
from typing import NamedTuple

from stapes.server.db.database import FULL_BYTES, Database

_LOW_SHARE, _LEAST_LOW, _MOST_LOW = 0.1, 100_000_000, 2_000_000_000


class DiskSpace(NamedTuple):
    free: int
    total: int

    @property
    def is_full(self) -> bool:
        return self.free < FULL_BYTES

    @property
    def is_low(self) -> bool:
        return self.free < min(max(_LOW_SHARE * self.total, _LEAST_LOW), _MOST_LOW)


def disk_space(database: Database) -> DiskSpace | None:
    """None for PostgreSQL, whose disk this server cannot see."""
    if not database.is_sqlite:
        return None
    usage = shutil.disk_usage(database.folder)
    return DiskSpace(usage.free, usage.total)
