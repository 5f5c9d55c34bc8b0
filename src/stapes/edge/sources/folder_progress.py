"""Which recordings of a folder have been taken, and how far."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

from stapes.edge.outbox.database import Store
from stapes.signal.reading.folders import opened

_HEADER_BYTES = 4096
_SPARE_ROWS = 10_000


class FileStamp(NamedTuple):
    """What shows that a file has changed."""

    size: int
    modified: int

    @classmethod
    def at(cls, path: str | Path) -> Self:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files would treble the time)
        return cls(status.st_size, min(max(status.st_mtime_ns, 0), (1 << 63) - 1))

    def is_at(self, path: Path) -> bool:
        try:
            return self.at(path) == self
        except OSError:
            return False


@dataclass(frozen=True)
class FileProgress:
    size: int
    modified: int
    content: bytes
    origin: bytes
    """Names the recording for good, even if it grows or is renamed."""
    resume: float = 0
    """Clips that start before this second have been taken."""
    done: bool = False


class FolderProgress:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder
        reader = [version("stapes"), version("av")]
        with store.transaction() as database:
            if store.recall("reader") != reader:  # A file that gave no clip may have met a fault of ours.
                database.execute("DELETE FROM files WHERE resume = 0")
                store.note("reader", reader)

    def finished(self) -> dict[str, int]:
        """The hash of each finished file's `FileStamp`, by name."""
        with self._store.transaction() as database:
            rows = database.execute("SELECT name, size, modified FROM files WHERE done")
            return {os.fsdecode(name): hash((size, modified)) for name, size, modified in rows}

    def progress(self, name: str, stamp: FileStamp) -> FileProgress:
        """Where to go on. A file that has only grown, or been touched or renamed, is the same recording."""
        path = self._folder / name
        content = _content(path, stamp.size)
        with self._store.transaction() as database:
            own = database.execute("SELECT * FROM files WHERE name = ?", [os.fsencode(name)]).fetchone()
            twins = database.execute(
                "SELECT * FROM files WHERE content = ? AND modified = ? LIMIT 8", [content, stamp.modified]
            ).fetchall()
        if own and (known := FileProgress(*own[1:])).resume and known.size <= stamp.size:
            if known.size == stamp.size and known.content == content:
                return replace(known, modified=stamp.modified)
            if known.size < stamp.size and known.content == _content(path, known.size):
                return FileProgress(*stamp, content, known.origin, known.resume)
        for other, *fields in twins:
            if not stamp.is_at(self._folder / os.fsdecode(other)):
                return FileProgress(*fields)
        return FileProgress(*stamp, content, hashlib.sha256(os.fsencode(name) + content).digest()[:16])

    def was_copied(self, name: str, progress: FileProgress, seconds: float) -> bool:
        """Whether another file of its recorder was finished too near this one for both to have been live."""
        reach = round(min(seconds, 1e6) * 1e9 / 2)
        with self._store.transaction() as database:
            near = database.execute(
                "SELECT name FROM files WHERE modified BETWEEN ? AND ? + ? AND origin != ? AND resume > 0",
                [progress.modified - reach, progress.modified, reach, progress.origin],
            )
            return any(recorder_of(os.fsdecode(other)) == recorder_of(name) for (other,) in near)

    def save(self, name: str, progress: FileProgress) -> None:
        with self._store.transaction() as database:
            database.execute(  # The row under its former name, if it was renamed.
                "DELETE FROM files WHERE content = ? AND modified = ? AND origin = ?",
                [progress.content, progress.modified, progress.origin],
            )
            row = [os.fsencode(name), *astuple(progress)]
            database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def prune(self, present: Collection[str], known: int) -> list[str]:
        """Forget deleted files once they are many. An empty folder may only be a disk that is unplugged."""
        if not present or known < 2 * len(present) + _SPARE_ROWS:
            return []
        with self._store.transaction() as database:
            gone = [
                row
                for row in database.execute("SELECT name FROM files")
                if os.fsdecode(row[0]) not in present
            ]
            database.executemany("DELETE FROM files WHERE name = ?", gone)
        return [os.fsdecode(name) for (name,) in gone]


def recorder_of(name: str) -> tuple[str, str]:
    """One recorder's files share a folder, and their names differ only in numbers, or have none."""
    folder, _, file = name.rpartition("/")
    pattern, numbers = re.subn("[0-9]+", "0", file.rpartition(".")[0])
    return folder, pattern if numbers else ""


def _content(path: Path, size: int) -> bytes:
    """A hash of the first `size` bytes, less the header, which a recorder rewrites when it finishes."""
    digest = hashlib.sha256()
    with opened(path) as file:
        for position in range(file.seek(min(_HEADER_BYTES, size // 16)), size, 1 << 20):
            digest.update(file.read(min(1 << 20, size - position)))
    return digest.digest()[:16]
