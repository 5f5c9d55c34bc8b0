"""Clips that wait to be sent: on disk, oldest first, and within a size."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from sqlite3 import Connection

from stapes.codecs.container import Record
from stapes.edge.clock import Clock, moment
from stapes.edge.outbox import ownership
from stapes.edge.outbox.database import DiskFullError, Store
from stapes.errors import OutputError

ROW_BYTES = 80
"""About what SQLite adds to a packet."""
_COLUMNS = "id, packet, stream, sequence, time, start, seconds"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class QueuedClip:
    record: Record
    moment: float | None = None
    """When the clip began by the boot's clock, which dates a record that has no time."""

    @property
    def size(self) -> int:
        return len(self.record.packet) + ROW_BYTES


@dataclass
class Tally:
    waiting: int
    held: int
    """Those waiting that were refused, and are passed over so that they block nothing."""
    size: int
    dropped: int


class Outbox:
    def __init__(self, store: Store, limit: int, clock: Clock, owner: str) -> None:
        """Only the clips of `owner` are counted, sent or dropped: see `ownership`."""
        self.store, self.limit, self.clock, self.owner = store, limit, clock, owner
        ownership.hand_over(store, owner)
        self._noted_dropped: int = store.recall("dropped", 0)
        self.tally = Tally(0, 0, 0, self._noted_dropped)
        with store.transaction() as database:
            _count(database, self.tally)
            (last,) = database.execute("SELECT max(id) FROM clips").fetchone()
        self._last_id = last or 0  # SQLite would reuse the id of a dropped clip that is still on its way.
        self._overflowing = False
        self._noted_offset: float | None = None
        boot, offset = store.recall("clock", (None, None))
        if boot == clock.boot and clock.offset() is None:
            clock.tell(moment() + offset)

    @property
    def ready(self) -> int:
        tally = self.tally
        return tally.waiting - tally.held

    def add(self, entries: Sequence[QueuedClip], along_with: Callable[[], None] = lambda: None) -> None:
        """Store clips, in one transaction with what `along_with` stores. The oldest make room."""
        with self._changing() as (database, tally):
            offset = self.clock.offset()
            for entry in entries:
                record, time = entry.record, entry.record.time
                if entry.moment is not None and offset is not None:
                    time = entry.moment + offset
                self._last_id += 1
                dating = (self._last_id, self.clock.boot, entry.moment, time)
                clip = (
                    record.stream.to_bytes(8),
                    record.sequence,
                    record.start,
                    record.seconds,
                    record.packet,
                )
                database.execute("INSERT INTO clips VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, ?)", dating + clip)
                tally.waiting, tally.size = tally.waiting + 1, tally.size + entry.size
            while tally.size > self.limit and tally.waiting > 1:
                _remove(database, tally, database.execute("SELECT min(id) FROM clips").fetchone()[0])
                tally.dropped += 1
                if not self._overflowing:
                    log.warning("the outbox is full, so the oldest clips are dropped")
                self._overflowing = True
            along_with()

    def adopt(self, owners: Collection[str]) -> None:
        """Take the clips parked for these owners as ours. No batch may be on its way."""
        with self._changing() as (database, tally):
            ownership.unpark(database, owners, self._last_id)
            _count(database, tally)

    def count_lost(self, clips: int = 1) -> None:
        """If the disk is the cause, the count reaches it with the next change."""
        with self.store.lock, suppress(OutputError):
            self.tally.dropped += clips
            self.add([])

    def date_clips(self) -> None:
        """Give this boot's undated clips their times, as soon as the clock allows."""
        with self.store.lock, suppress(DiskFullError):
            offset = self.clock.offset()
            if offset is None or (self._noted_offset is not None and abs(offset - self._noted_offset) < 2):
                return
            with self.store.transaction() as database:
                for table in ("clips", "parked"):
                    database.execute(
                        f"UPDATE {table} SET time = moment + ? WHERE time IS NULL AND boot = ?",
                        [offset, self.clock.boot],
                    )
                self.store.note("clock", (self.clock.boot, offset))
            self._noted_offset = offset

    def oldest(self, clips: int, size: int = 0) -> dict[int, Record]:
        """By id, up to so many clips and bytes, but at least one if any is ready."""
        return self._select(f"WHERE NOT held ORDER BY id LIMIT {clips:d}", size)

    def least_refused(self) -> dict[int, Record]:
        return self._select("WHERE held ORDER BY held, id LIMIT 1", 0)

    def forget(self, batch: dict[int, Record]) -> None:
        with self._changing() as (database, tally):
            for clip in batch:
                _remove(database, tally, clip)
            self._overflowing = False

    def hold(self, batch: dict[int, Record]) -> None:
        with self._changing() as (database, tally):
            for clip in batch:
                row = database.execute("SELECT held FROM clips WHERE id = ?", [clip]).fetchone()
                database.execute("UPDATE clips SET held = held + 1 WHERE id = ?", [clip])
                tally.held += row == (0,)

    def release(self) -> None:
        with self._changing() as (database, tally):
            database.execute("UPDATE clips SET held = 0 WHERE held")
            tally.held = 0

    def _select(self, which: str, size: int) -> dict[int, Record]:
        batch: dict[int, Record] = {}
        with self.store.transaction() as database:
            for clip, packet, stream, *rest in database.execute(f"SELECT {_COLUMNS} FROM clips {which}"):
                size -= len(packet) + ROW_BYTES
                if batch and size < 0:
                    break
                batch[clip] = Record(packet, int.from_bytes(stream), *rest)
        return batch

    @contextmanager
    def _changing(self) -> Iterator[tuple[Connection, Tally]]:
        """The tally changes only if the disk does."""
        with self.store.lock:
            tally = replace(self.tally)
            with self.store.transaction() as database:
                yield database, tally
                if tally.dropped != self._noted_dropped:
                    self.store.note("dropped", tally.dropped)
            self.tally, self._noted_dropped = tally, tally.dropped


def _count(database: Connection, tally: Tally) -> None:
    waiting, held, size = database.execute(
        "SELECT count(*), total(held > 0), total(length(packet)) FROM clips"
    ).fetchone()
    tally.waiting, tally.held, tally.size = waiting, int(held), int(size) + waiting * ROW_BYTES


def _remove(database: Connection, tally: Tally, clip: int) -> None:
    if row := database.execute("SELECT held, length(packet) FROM clips WHERE id = ?", [clip]).fetchone():
        database.execute("DELETE FROM clips WHERE id = ?", [clip])
        tally.waiting -= 1
        tally.held -= row[0] > 0
        tally.size -= row[1] + ROW_BYTES
