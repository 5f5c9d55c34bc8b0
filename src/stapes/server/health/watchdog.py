"""Watches the disk, the database and the scoring process, and tells people when one of them fails."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import delete, func, insert, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from stapes.server.db.database import FULL_BYTES, Database, cause_of
from stapes.server.db.schema import facts, sensors
from stapes.server.fleet import coverage
from stapes.server.fleet.events import server_message
from stapes.server.health.disk import disk_space
from stapes.server.text import printable
from stapes.tasks.monitor import Severity
from stapes.util.units import DAY

log = logging.getLogger(__name__)

SETTLING_SECONDS = 60
"""A trouble is over once it has stayed away so long, so that one that comes and goes is told once."""
REMINDER_SECONDS = DAY
LONG_BACKLOG_SECONDS = 900
_LOOK_SECONDS = 1
_SCORING = select(
    coverage.SCORED_AT, select(func.min(coverage.WAITING_SINCE)).select_from(sensors).label(None)
)

Announce = Callable[[dict[str, Any], Severity], None]


class Trouble(NamedTuple):
    kind: str
    cause: str
    advice: str
    is_outage: bool = True
    """Whether no machine is being watched."""

    @property
    def text(self) -> str:
        return f"{self.cause}{', so no machine is being watched' * self.is_outage}. {self.advice}"


_FULL = Trouble("disk_full", "the server's disk is full", "Free some space, and it goes on by itself.")
_STOPPED = Trouble("not_scoring", coverage.NOT_SCORING, "See its log, and start it again.")
TROUBLE_KINDS = ("disk_full", "database", "not_scoring", "disk_low", "backlog")


class Watchdog:
    def __init__(self, database: Database, announce: Announce = lambda *_: None) -> None:
        self.troubles: list[Trouble] = []
        """Worst first."""
        self._database, self._announce = database, announce
        self._listening_since = time.time()
        self._told: dict[str, tuple[Trouble, float]] = {}
        self._seen_at: dict[str, float] = {}

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.look(time.time())
            except Exception:
                log.exception("the server could not check itself")
            stopping.wait(_LOOK_SECONDS)
        coverage.outage.reason = ""

    def look(self, now: float) -> None:
        self.troubles = sorted(self._found(now), key=lambda trouble: not trouble.is_outage)
        reason = next((trouble.cause for trouble in self.troubles if trouble.is_outage), "")
        if not coverage.outage.reason:
            coverage.outage.since = now
        coverage.outage.reason = reason
        for trouble in self.troubles:
            self._seen_at[trouble.kind] = now
            if trouble.kind not in self._told or now - self._told[trouble.kind][1] > REMINDER_SECONDS:
                self._told[trouble.kind] = trouble, now
                self._tell("server_trouble", trouble, trouble.text)
        if not reason:
            self._tell_of_recovery(now)

    def _found(self, now: float) -> list[Trouble]:
        found = []
        try:
            space = disk_space(self._database)
            if space and space.is_full:
                self._listening_since = now
                return [_FULL]
            if space and space.is_low:
                cause = f"the server's disk has only {space.free / 1e6:,.0f} MB left"
                found.append(Trouble("disk_low", cause, "Free some space, or set a retention.", False))
            if self._database.has_failed_to_write:
                self._try_writing()
            with self._database.read() as connection:
                scored_at, waiting_since = connection.execute(_SCORING).one()
        except (SQLAlchemyError, OSError) as error:
            self._listening_since = now
            cause = cause_of(error) if isinstance(error, DBAPIError) else type(error).__name__
            advice = f"It says: {printable(cause, 200)}."
            return [Trouble("database", "the server's database has failed", advice)]
        if now - max(scored_at or 0, self._listening_since) > coverage.LAPSE_SECONDS:
            found.append(_STOPPED)
        elif waiting_since and now - max(waiting_since, self._listening_since) > LONG_BACKLOG_SECONDS:
            cause = f"some clips have waited {(now - waiting_since) / 60:,.0f} minutes to be scored"
            found.append(Trouble("backlog", cause, "Their sensors show no data meanwhile.", False))
        return found

    def _try_writing(self) -> None:
        """Enough that a quota, or a full disk under PostgreSQL, cannot hide in pages that are free."""
        probe = facts.c.name == "probe"
        with self._database.write() as connection:
            connection.execute(delete(facts).where(probe))
            connection.execute(insert(facts).values(name="probe", value=secrets.token_hex(FULL_BYTES // 2)))
        with self._database.write() as connection:
            connection.execute(delete(facts).where(probe))
        self._database.has_failed_to_write = False

    def _tell_of_recovery(self, now: float) -> None:
        over = [kind for kind in self._told if now - self._seen_at[kind] > SETTLING_SECONDS]
        if over:
            worst = max((self._told.pop(kind)[0] for kind in over), key=lambda trouble: trouble.is_outage)
            if worst.is_outage or not self.troubles:
                self._tell("server_recovered", worst, f"this is over: {worst.cause}")

    def _tell(self, event: str, trouble: Trouble, text: str) -> None:
        log.warning("%s", text)
        severity = Severity.DANGER if trouble.is_outage else Severity.WARNING
        self._announce(server_message(event, severity, text) | {"trouble": trouble.kind}, severity)
