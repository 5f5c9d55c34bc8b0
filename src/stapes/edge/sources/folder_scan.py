"""Finds the recordings in a folder that are new and complete, without reading any."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from stapes.edge.clock import moment
from stapes.edge.sources.folder_progress import FileStamp, FolderProgress
from stapes.signal.reading import AUDIO_SUFFIXES
from stapes.signal.reading.folders import natural_order, walk

# Listing names may take a thirtieth of the time, and examining finished files again a hundredth.
_LISTING_REST, _EXAMINING_REST = 30, 100
_LONGEST_REST = 60


class FolderScanner:
    def __init__(
        self, folder: Path, folder_progress: FolderProgress, settle: float, complain: Callable[[str], None]
    ) -> None:
        self.finished = folder_progress.finished()
        self.pending: dict[str, tuple[FileStamp, float]] = {}
        """Files not yet taken: how they last looked, and from which moment they count as complete."""
        self.rest = 0.0
        """The seconds to wait before the next scan."""
        self._folder, self._folder_progress, self._settle, self._complain = (
            folder,
            folder_progress,
            settle,
            complain,
        )
        self._examine_at = 0.0
        self._unlistable: set[str] = set()

    def scan(self) -> bool:
        """Whether anything is new or has grown. Raises `OSError` if the folder itself cannot be listed."""
        began, thorough = time.thread_time(), moment() >= self._examine_at
        pending, present, changed = {}, set(), False
        for name in walk(self._folder, AUDIO_SUFFIXES, self._cannot_list):
            present.add(name)
            if name in self.finished and name not in self.pending and not thorough:
                continue
            try:
                stamp = FileStamp.at(f"{self._folder}/{name}")
            except OSError:  # A broken link, or deleted since it was listed.
                continue
            if name in self.pending and self.pending[name][0] == stamp:
                pending[name] = self.pending[name]
            elif self.finished.get(name) != hash(stamp):
                pending[name], changed = (stamp, moment() + self._settle), True
        self.pending = pending
        for name in self._folder_progress.prune(present, len(self.finished)):
            self.finished.pop(name, None)
        cost = time.thread_time() - began
        if thorough:
            self._examine_at = moment() + _EXAMINING_REST * cost
        self.rest = max(0.1, min(self._settle / 2, 1), min(_LISTING_REST * cost, _LONGEST_REST))
        return changed

    def complete(self) -> Iterator[tuple[str, FileStamp]]:
        """In natural order, the files that have stopped changing and that no visible process is writing."""
        now = moment()
        names = sorted((name for name, (_, due) in self.pending.items() if due <= now), key=natural_order)
        being_written = _open_for_writing() if names else set()
        for name in names:
            path, stamp = self._folder / name, self.pending[name][0]
            if os.path.realpath(path) in being_written:
                self.postpone(name, self._settle)
            elif stamp.is_at(path):
                yield name, stamp

    def finish(self, name: str) -> None:
        self.finished[name] = hash(self.pending.pop(name)[0])

    def postpone(self, name: str, seconds: float) -> None:
        self.pending[name] = (self.pending[name][0], moment() + seconds)

    def _cannot_list(self, inside: str, error: OSError) -> None:
        if not inside:
            raise error
        if inside not in self._unlistable and inside != "lost+found/":
            self._unlistable.add(inside)
            self._complain(f"{self._folder / inside}: cannot list the folder: {error.strerror}")


def _open_for_writing() -> set[str]:
    """Linux shows this for the user's own processes, and to root for all."""
    paths = set()
    with suppress(OSError):
        for process in Path("/proc").iterdir():
            with suppress(OSError):
                for link in (process / "fd").iterdir() if process.name.isdecimal() else ():
                    with suppress(OSError):
                        if link.lstat().st_mode & stat.S_IWUSR:
                            paths.add(str(link.readlink()))
    return paths
