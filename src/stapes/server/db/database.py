"""The data folder and the database, which is SQLite in that folder or PostgreSQL."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, inspect, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from stapes.errors import SettingError
from stapes.server.db.prepared import executed
from stapes.server.db.schema import REVISION, facts
from stapes.server.errors import ServerError

SQLITE_FILE = "stapes.db"
FULL_BYTES = 1_000_000
"""With less than this free, a disk counts as full."""
_ELSEWHERE_FILE = "database.txt"
_MIGRATION_LOCK = 0x53545053
_BUSY_SECONDS = 30
_POOL: dict[str, Any] = {"pool_size": 8, "max_overflow": 16, "hide_parameters": True}


class Database:
    """On both kinds, each statement sees what was committed before it began."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        self.folder = folder.absolute()
        self.engine = engine
        self.is_sqlite = engine.dialect.name == "sqlite"
        self.has_failed_to_write = False
        """Set here, and cleared by whoever finds that writing works again."""
        self._writer = threading.Lock()

    @classmethod
    def open(cls, folder: Path, url: str | None = None, *, create: bool = True, durable: bool = True) -> Self:
        """Open the database and bring its schema up to date.

        Without `durable`, a power cut may undo the latest commits to SQLite, each as a whole.
        """
        address = _address(folder, url, create)
        database = cls(folder, _engine(address, durable))
        try:
            database._start_log()
            database._migrate()
        except DBAPIError as error:
            database.close()
            is_full = not url and shutil.disk_usage(folder).free < FULL_BYTES
            cause = "its disk is full" if is_full else cause_of(error)
            raise ServerError(f"cannot open the database {_shown(address)}: {cause}") from None
        if url and create:
            database.claim_folder()
        return database

    @classmethod
    def unopened(cls, folder: Path, url: str) -> Self:
        """PostgreSQL as it is, with or without tables."""
        return cls(folder, _engine(_postgresql(url), durable=True))

    def claim_folder(self) -> None:
        """Note in the folder that its data is in this PostgreSQL, so that nobody uses SQLite there."""
        (self.folder / _ELSEWHERE_FILE).write_text(_shown(self.engine.url), encoding="utf-8")

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self) -> Connection:
        """A connection for a `with` block."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, committed if the block ends well. On SQLite it excludes all other writers."""
        with self.read() as connection, self.writing(connection):
            yield connection

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        """`write` on a connection that has been reading. Its row locks hold until the block ends."""
        with self._in_turn():
            try:
                if self.is_sqlite:
                    executed(connection, "BEGIN IMMEDIATE", [()])
                yield
                connection.commit()
            except BaseException as error:
                self.has_failed_to_write |= isinstance(error, OperationalError)
                connection.rollback()
                raise

    def empty_log(self) -> bool:
        """Leave nothing that was deleted in SQLite's files. False if a long reader is in the way."""
        if not self.is_sqlite:
            return True
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")  # Most of it, holding up nobody.
            try:
                connection.exec_driver_sql("PRAGMA busy_timeout = 50")
                with self._in_turn():
                    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1_000 * _BUSY_SECONDS}")

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """SQLite's writers queue here, since its own wait is a coarse poll in which one can starve."""
        with ExitStack() as held:
            if self.is_sqlite:
                held.enter_context(self._writer)
            if self.is_sqlite and sys.platform != "win32":
                import fcntl

                folder = os.open(self.folder, os.O_RDONLY)
                held.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    @cached_property
    def identity(self) -> str:
        """Tells this installation from others, as on a broker or in a browser."""
        with self.read() as connection:
            return str(connection.scalar(select(facts.c.value).where(facts.c.name == "identity")))

    def _start_log(self) -> None:
        """A new file's first connection turns on the write-ahead log. For that, SQLite waits for no lock."""
        if self.is_sqlite and not (self.folder / SQLITE_FILE).stat().st_size:
            with self._in_turn():
                self.read().close()

    def _migrate(self) -> None:
        with self.read() as connection:
            if (
                inspect(connection).has_table("alembic_version")
                and connection.scalar(text("SELECT version_num FROM alembic_version")) == REVISION
            ):
                return
        with self.write() as connection:
            migrate(connection)


@contextmanager
def snapshot(beside: Connection) -> Iterator[Connection]:
    """Another connection, on which all statements see the database as the first one does."""
    is_sqlite = beside.dialect.name == "sqlite"
    with beside.engine.connect() as connection:
        connection.exec_driver_sql(
            "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
        yield connection


def migrate(connection: Connection, revision: str = "head") -> None:
    """Within the connection's transaction."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    if connection.dialect.name != "sqlite":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "stapes.server.db:migrations")
    try:
        command.upgrade(config, revision)
    except CommandError:
        raise ServerError("the database is of a later release, or not of Stapes at all") from None


def sqlite_file(folder: Path) -> Path:
    """Of a folder that holds its own database."""
    _address(folder, None, create=False)
    return folder / SQLITE_FILE


def holds_data(folder: Path) -> bool:
    """Whether it is a server's data folder, which this user can look into."""
    return any(os.access(folder / name, os.F_OK) for name in (SQLITE_FILE, _ELSEWHERE_FILE))


def upsert(connection: Connection | str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can say what to do on a conflict, for a connection or a dialect's name."""
    dialect = connection if isinstance(connection, str) else connection.dialect.name
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def cause_of(error: DBAPIError) -> str:
    return " ".join(str(error.orig).split())


def _shown(address: URL) -> str:
    return address.set(query={}).render_as_string(hide_password=True)


def _address(folder: Path, url: str | None, create: bool) -> URL:
    """Where the database is. With `create`, the folder is made too, for its owner alone."""
    address = _postgresql(url) if url else None
    file = folder / SQLITE_FILE
    try:
        if not address and (folder / _ELSEWHERE_FILE).exists():
            where = (folder / _ELSEWHERE_FILE).read_text(encoding="utf-8")
            raise SettingError(
                f"{folder} belongs to {where}: give --database or set STAPES_DATABASE. "
                f"To use SQLite instead, delete {folder / _ELSEWHERE_FILE}"
            )
        if not create and not address and not file.exists():
            raise SettingError(f"there is no Stapes server's data in {folder}: give its folder with --data")
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                folder.chmod(0o700)
            if not address and not file.exists():
                file.touch(mode=0o600)  # SQLite gives its other files the same mode.
    except OSError as error:
        raise ServerError(f"cannot use {folder} as the data folder: {error.strerror}") from None
    return address or URL.create("sqlite", database=str(file.resolve()))


def _postgresql(url: str) -> URL:
    try:
        address = make_url(url.strip())
    except (ArgumentError, ValueError):
        address = None
    if not address or address.get_backend_name() not in ("postgresql", "postgres"):
        raise SettingError("--database takes an address such as postgresql://USER:PASSWORD@HOST/NAME")
    if "@" in (address.host or ""):
        raise SettingError("write an @ in the database's password as %40")
    return address.set(drivername="postgresql+psycopg")


def _engine(address: URL, durable: bool) -> Engine:
    if address.get_backend_name() != "sqlite":
        # Keepalives end the locks of a server that has lost its power or its network.
        options = "-c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=3"
        defaults = {"connect_timeout": "10", "options": options, "client_encoding": "utf8"}
        return create_engine(address.set(query={**defaults, **address.query}), pool_pre_ping=True, **_POOL)
    engine = create_engine(address, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None}, **_POOL)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        connection.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {'FULL' if durable else 'NORMAL'};"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 67108864;"
            "PRAGMA wal_autocheckpoint = 8000;"  # A page that many commits change is then copied only once.
            "PRAGMA cache_size = -16000;"  # In kB. A commit whose pages do not fit writes some of them twice.
        )

    return engine
