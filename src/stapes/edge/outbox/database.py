"""The sensor's SQLite file. One process has it at a time, and its threads take turns."""

import fcntl
import json
import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stapes.errors import OutputError

_VERSION = 1
# Clips have no index, so that storing one mostly writes a single page to the card.
_SCHEMA = f"""
BEGIN;
CREATE TABLE clips (
    id INTEGER PRIMARY KEY, held INTEGER NOT NULL, boot INTEGER, moment REAL, time REAL,
    stream BLOB NOT NULL, sequence INTEGER NOT NULL, start REAL NOT NULL, seconds REAL NOT NULL,
    packet BLOB NOT NULL
);
CREATE TABLE files (
    name BLOB PRIMARY KEY, size INTEGER NOT NULL, modified INTEGER NOT NULL, content BLOB NOT NULL,
    origin BLOB NOT NULL, resume REAL NOT NULL, done INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX files_by_time ON files (modified, content);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA wal_autocheckpoint = 250;
PRAGMA journal_size_limit = 2000000;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

log = logging.getLogger(__name__)


class DiskFullError(OutputError):
    """Nothing was changed, and the same may succeed later."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "outbox.sqlite"
        self.lock = threading.RLock()
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._claim = (folder / "lock").open("ab")
        except OSError as error:
            raise OutputError(f"cannot keep an outbox in {folder}: {error.strerror}") from error
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self._open():
                self._set_aside()
                self._open()
        except (OSError, sqlite3.Error, OutputError) as error:
            self._claim.close()
            cause = "another `stapes sense` is using it" if isinstance(error, BlockingIOError) else error
            raise OutputError(f"cannot open the outbox in {folder}: {cause}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk when the outermost block ends."""
        with self.lock:
            if self._database.in_transaction:
                yield self._database
                return
            try:
                with self._database:
                    self._database.execute("BEGIN")
                    yield self._database
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                    raise OutputError(f"cannot use {self.path}: {error}") from error
                with suppress(sqlite3.Error):  # The log's own space can then be written again.
                    self._database.execute("PRAGMA wal_checkpoint(RESTART)")
                raise DiskFullError(f"the disk of {self.path} is full") from error

    def recall(self, name: str, default: Any = None) -> Any:
        with self.transaction() as database:
            row = database.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def note(self, name: str, value: object) -> None:
        with self.transaction() as database:
            database.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    def close(self) -> None:
        with self.lock:
            self._database.close()
            self._claim.close()

    def _open(self) -> bool:
        """Whether the file is sound."""
        self.path.touch(0o600)
        self._database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        try:
            self._database.executescript(_SETTINGS)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                self._database.close()
                raise OutputError("it is from a later release of Stapes")
            if not version:
                self._database.executescript(_SCHEMA)
            return bool(self._database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in _DAMAGE:
                return False
            raise

    def _set_aside(self) -> None:
        """A worn card must not end the sensor's work for good."""
        self._database.close()
        kept = self.path.replace(self.path.with_name("damaged.sqlite"))
        with suppress(FileNotFoundError):
            Path(f"{self.path}-wal").replace(f"{kept}-wal")
        log.warning("the outbox is damaged: it is kept as %s, and a new one begins", kept)
