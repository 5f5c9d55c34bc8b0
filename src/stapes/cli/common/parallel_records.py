"""The records of many files, in order. Once the job proves long, other processes encode the files ahead."""

import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from tempfile import SpooledTemporaryFile
from typing import IO, Self

from stapes.codecs.base import Codec
from stapes.codecs.container import SUFFIX, Record
from stapes.codecs.files.records import records_of
from stapes.errors import AudioError, StapesError
from stapes.signal.reading import ReadOptions
from stapes.util.child_process import ChildProcess, module_command, parent_connection

SECONDS_A_WORKER = 1.0
"""A worker is started for each so much CPU time that is left, since its start costs a third of that."""
_TRIAL_SECONDS = 0.1
_AHEAD = 4
"""Files for each worker whose records may wait. Beyond `_SPOOL_BYTES`, a file's wait on the disk."""
_SPOOL_BYTES = 1 << 20
_COMMAND = module_command("stapes.cli.common.parallel_records")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

File = tuple[Path, str]
"""The `path` and the `name` that `records_of` takes."""


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return 1 if sys.platform == "win32" else os.cpu_count() or 1


class ParallelRecords:
    """In a `with` block, it gives for each file in turn just what `records_of` would."""

    def __init__(
        self, files: Sequence[File], codec: Codec, clip_seconds: float, reading: ReadOptions
    ) -> None:
        self._files, self._codec, self._clip_seconds, self._reading = files, codec, clip_seconds, reading
        self._sizes = [_recording_size(path) for path, _ in files]
        self._waiting = deque(at for at, size in enumerate(self._sizes) if size)
        self._bytes_begun, self._bytes_left, self._seconds = 0, sum(self._sizes), 0.0
        self._is_warm = False
        self._unused_codec = copy(codec)  # Without the network that its first clip may load.
        self._workers: list[_Worker] = []
        self._idle = SimpleQueue[_Worker]()
        self._ahead: dict[int, Future[IO[bytes]]] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[Iterator[Record]]:
        for at, file in enumerate(self._files):
            if at in self._ahead:
                spool = self._ahead.pop(at).result()
                self._submit()
                with spool:
                    yield self._replayed(spool)
            elif self._sizes[at]:
                self._bytes_begun += self._sizes[self._waiting.popleft()]
                self._bytes_left -= self._sizes[at]
                yield self._timed(self._here(file))
            else:
                yield self._here(file)

    def _here(self, file: File) -> Iterator[Record]:
        return records_of(file[0], self._codec, self._clip_seconds, file[1], self._reading)

    def _timed(self, records: Iterator[Record]) -> Iterator[Record]:
        """The very first clip does not count, since it loads libraries."""
        began = time.process_time()
        for record in records:
            self._seconds += (time.process_time() - began) * self._is_warm
            self._is_warm = True
            if not self._workers and self._seconds >= _TRIAL_SECONDS:
                left = self._seconds * self._bytes_left / self._bytes_begun
                count = min(cores(), len(self._waiting), int(left / SECONDS_A_WORKER))
                if count > 1:
                    self._start(count)
            yield record
            began = time.process_time()

    def _start(self, count: int) -> None:
        settings = pickle.dumps((self._unused_codec, self._clip_seconds, replace(self._reading, notify=None)))
        self._threads = ThreadPoolExecutor(count)
        self._stack.callback(self._stop)
        self._workers = [_Worker(settings) for _ in range(count)]
        for worker in self._workers:
            self._idle.put(worker)
        self._submit()

    def _stop(self) -> None:
        """A connection is closed only once no thread can be using it."""
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _submit(self) -> None:
        while self._waiting and len(self._ahead) < _AHEAD * len(self._workers):
            at = self._waiting.popleft()
            self._ahead[at] = self._threads.submit(self._encode, self._files[at])

    def _encode(self, file: File) -> IO[bytes]:
        worker = self._idle.get()
        try:
            return worker.encode(file)
        finally:
            self._idle.put(worker)

    def _replayed(self, spool: IO[bytes]) -> Iterator[Record]:
        while (item := pickle.load(spool)) is not None:
            if isinstance(item, BaseException):
                raise item
            if isinstance(item, Record):
                yield item
            elif self._reading.notify:
                self._reading.notify(item)


class _Worker:
    """A process that is started anew if a file ends it."""

    def __init__(self, settings: bytes) -> None:
        self._settings = settings
        self._child: ChildProcess | None = None
        self._is_stopped = False

    def encode(self, file: File) -> IO[bytes]:
        """Pickles: records and notices, and last an error or None."""
        spool = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        if self._child is None:
            self._child = ChildProcess(_COMMAND, defaults=_ONE_THREAD)
            with suppress(ConnectionError):
                self._child.connection.send_bytes(self._settings)
        try:
            self._child.connection.send(file)
            while not self._is_stopped and (item := self._child.connection.recv_bytes()):
                spool.write(item)
            pickle.dump(None, spool)
        except (EOFError, ConnectionError):
            status, self._child = self._child.kill(), None
            pickle.dump(AudioError(f"the process that encoded it ended with status {status}"), spool)
        spool.seek(0)
        return spool

    def interrupt(self) -> None:
        self._is_stopped = True
        if child := self._child:
            child.interrupt()

    def close(self) -> None:
        if self._child:
            self._child.kill()


def _recording_size(path: Path) -> int:
    """Zero for what is read in this process: packets, a pipe, or a file that cannot be opened."""
    try:
        is_shared = path.suffix.lower() != SUFFIX and not path.is_relative_to("/dev") and path.is_file()
        return path.stat().st_size if is_shared else 0
    except (OSError, ValueError):
        return 0


def _serve() -> None:
    parent = parent_connection()
    codec, clip_seconds, reading = parent.recv()
    reading = replace(reading, notify=parent.send)
    while True:
        path, name = parent.recv()
        try:
            for record in records_of(path, codec, clip_seconds, name, reading):
                parent.send(record)
        except (StapesError, MemoryError) as error:
            parent.send(error)
        parent.send_bytes(b"")


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The parent has ended.
        _serve()
