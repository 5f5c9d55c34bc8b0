"""A folder that a recorder fills, as a source of clips. Its files are only ever read."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from threading import Event

from stapes.codecs.container import Record, triggered_stream
from stapes.edge.clock import EARLIEST, moment
from stapes.edge.encoder import ClipEncoder
from stapes.edge.health import Health
from stapes.edge.outbox.database import DiskFullError
from stapes.edge.outbox.queue import Outbox, QueuedClip
from stapes.edge.sources.folder_progress import FileProgress, FileStamp, FolderProgress, recorder_of
from stapes.edge.sources.folder_scan import FolderScanner
from stapes.edge.sources.segmenter import Loudness
from stapes.errors import AudioError, OutputError, PacketError, RungError, SettingError
from stapes.signal.reading import DEFAULT_OPTIONS, Clip, ReadOptions, read_clips
from stapes.signal.reading.decoding import true_seconds
from stapes.signal.reading.folders import opened
from stapes.util.units import duration

_CLIPS_A_COMMIT = 100
_RETRY_SECONDS = 60
_LONGEST_RETRY_SECONDS = 6 * 3600
_SKEW_SECONDS = 300
_SAME_CLOCK_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """Which of a recording's clips are sent."""

    seconds: float
    every: float | None = None
    loudness: Loudness | None = None
    reading: ReadOptions = DEFAULT_OPTIONS


class FolderSource:
    def __init__(
        self, folder: Path, choice: Choice, encoder: ClipEncoder, outbox: Outbox, settle: float, stall: float
    ) -> None:
        self.name = str(folder)
        self.health = Health(self.name, stall)
        self.failures = 0
        self._folder, self._choice, self._encoder, self._outbox = folder, choice, encoder, outbox
        self._settle, self._stall = settle, stall
        self._folder_progress = FolderProgress(outbox.store, folder)
        self._scanner = FolderScanner(folder, self._folder_progress, settle, self._complain)
        self._slot: int | None = None
        self._reached = 0.0
        self._retries: dict[str, float] = {}
        """How long each file waits that failed through no fault of its content."""
        self._successors: dict[str, FileStamp] = {}

    def run(self, stop: Event, once: bool) -> None:
        """`once` takes the recordings that are there and complete, and ends."""
        if self._scanner.finished:
            taken = f"{len(self._scanner.finished):,}"
            log.info("%s recordings were taken before; a new --outbox would send them again", taken)
        missing, first = False, True
        while not stop.is_set():
            try:
                self._outbox.clock.watch()
                changed = self._scanner.scan()
                if first and not (self._scanner.pending or self._scanner.finished):
                    log.info("%s holds no audio recordings yet", self.name)
                first = False
                if once and self._scanner.pending:
                    stop.wait(self._settle + 0.01)
                self._take_complete(stop)
                if changed or missing:
                    self.health.works()
                missing = False
            except (OSError, DiskFullError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                if once:
                    raise AudioError(f"{self.name}: {cause}") from error
                self.health.fails(cause)
                missing = True
                stop.wait(min(self._settle, _RETRY_SECONDS))
            if once:
                for name in self._scanner.pending.keys() - self._retries if not stop.is_set() else ():
                    log.info("%s is still being written, and is left for the next run", self._folder / name)
                return
            if self.health.overdue and not missing:
                self.health.fails(f"no new sound for {duration(self._stall)}")
            stop.wait(self._scanner.rest)

    def _take_complete(self, stop: Event) -> None:
        for count, (name, stamp) in enumerate(self._scanner.complete()):
            if stop.is_set():
                return
            if not count:
                self._successors = _successors(
                    {key: seen for key, (seen, _) in self._scanner.pending.items()}
                )
            try:
                if self._take(name, stamp, self._folder_progress.progress(name, stamp), stop):
                    self._scanner.finish(name)
                self._retries.pop(name, None)
            except OutputError:
                raise
            except Exception as error:  # Not the content's fault: the file is kept, and the others go on.
                if name not in self._retries:
                    cause = error if isinstance(error, AudioError) else f"{self._folder / name}: {error!r}"
                    self._complain(f"{cause}; it will be tried again")
                # A disk may be back soon. A fault in the program would only burn time.
                longer = 0 if isinstance(error, AudioError) else 2 * self._retries.get(name, 0)
                self._retries[name] = min(max(_RETRY_SECONDS, longer), _LONGEST_RETRY_SECONDS)
                self._scanner.postpone(name, self._retries[name])

    def _take(self, name: str, stamp: FileStamp, progress: FileProgress, stop: Event) -> bool:
        """Whether it is finished. Its clips and the note of how far they reach are stored together."""
        self._slot, self._reached = self._outbox.store.recall("schedule", (None, 0))
        entries: list[QueuedClip] = []
        problems: list[str] = []
        for clip, entry in () if progress.done else self._entries(name, progress, problems):
            # If the file grows after all, its last clip is cut otherwise, but must not be taken again.
            end = clip.start + clip.sound.seconds
            progress = replace(progress, resume=max(clip.start + 1e-3, end - self._choice.seconds / 2))
            entries += [entry] if entry else []
            if stop.is_set():
                return False
            if len(entries) >= _CLIPS_A_COMMIT or sum(each.size for each in entries) > self._outbox.limit / 8:
                if not self._commit(name, stamp, progress, entries, stop):
                    return False
                entries = []
        if not self._commit(name, stamp, replace(progress, done=True), entries, stop):
            return False
        if problems:
            self._complain(problems[0])
            self._outbox.count_lost(len(problems))
        return True

    def _commit(
        self, name: str, stamp: FileStamp, progress: FileProgress, entries: list[QueuedClip], stop: Event
    ) -> bool:
        def note_progress() -> None:
            self._folder_progress.save(name, progress)
            if self._choice.every:
                outbox.store.note("schedule", (self._slot, self._reached))

        outbox, size = self._outbox, sum(entry.size for entry in entries)
        # The recordings stay where they are, so a full outbox is a reason to wait and not to drop.
        while outbox.ready and outbox.tally.size + size > outbox.limit:
            self.health.works()
            if stop.wait(0.2):
                return False
        if not stamp.is_at(self._folder / name):
            return False
        outbox.add(entries, note_progress)
        self.health.works()
        return True

    def _entries(
        self, name: str, taken: FileProgress, problems: list[str]
    ) -> Iterator[tuple[Clip, QueuedClip | None]]:
        """Faults of the content go to `problems`. Any other is raised."""
        path, codec, choice = self._folder / name, self._encoder.codec, self._choice
        settings = f"{codec.spec} {codec.weights and codec.weights.fingerprint.hex()} {choice.seconds}"
        if choice.reading.channel:
            settings += f" channel {choice.reading.channel}"
        stream = int.from_bytes(hashlib.sha256(taken.origin + settings.encode()).digest()[:8])
        try:
            length, ended = _length(path), taken.modified / 1e9
            was_live = cache(lambda: not self._was_copied(name, taken, length))
            for clip in read_clips(path, choice.seconds, choice.reading):
                if clip.start < taken.resume:
                    continue
                entry, before_end = None, max(length - clip.start, clip.sound.seconds)
                stamp = clip.time if clip.time is not None else ended - before_end if was_live() else None
                if self._is_chosen(clip, stamp):
                    marked = triggered_stream(stream) if choice.loudness or clip.triggered else stream
                    blank = Record(b"", marked, clip.index, None, clip.start, clip.sound.seconds)
                    try:
                        record = self._encoder.encode(clip.sound, blank)
                    except (AudioError, PacketError, RungError, SettingError) as error:
                        problems.append(f"{path}: the clip at {clip.start:g} s: {error}")
                    else:
                        entry = self._dated(record, stamp, ended, before_end, clip.time is not None)
                yield clip, entry
        except AudioError as error:
            if isinstance(error.__cause__, OSError):
                raise
            problems.append(str(error))

    def _was_copied(self, name: str, taken: FileProgress, seconds: float) -> bool:
        following = self._successors.get(name)
        if (
            following
            and (following.modified - taken.modified) / 1e9 < seconds * following.size / taken.size / 2
        ):
            return True
        return self._folder_progress.was_copied(name, taken, seconds)

    def _is_chosen(self, clip: Clip, stamp: float | None) -> bool:
        """A clip without a stamp is taken to follow the one before."""
        choice, stamp = self._choice, self._reached if stamp is None else stamp
        self._reached = stamp + clip.sound.seconds
        if choice.loudness and not choice.loudness.hears(clip.sound.samples, clip.sound.rate):
            return False
        if choice.every:
            last, self._slot = self._slot, int(stamp // choice.every)
            return self._slot != last
        return True

    def _dated(
        self, record: Record, stamp: float | None, ended: float, before_end: float, told: bool
    ) -> QueuedClip:
        """A stamp is `told` by the recorder, or else counted back from when the file was last written.

        If this computer's clock gave it, and that clock was wrong, it is corrected.
        """
        if stamp is None:
            return QueuedClip(record)
        clock = self._outbox.clock
        if (
            abs(ended - before_end - stamp) < _SAME_CLOCK_SECONDS
            and (end := clock.moment_of(ended)) is not None
        ):
            return QueuedClip(record, end - (ended - stamp))
        offset = clock.offset()
        in_future = offset is not None and (stamp if told else ended) > moment() + offset + _SKEW_SECONDS
        if in_future or (ended < EARLIEST and not told):
            return QueuedClip(record)
        return QueuedClip(replace(record, time=stamp))

    def _complain(self, problem: object) -> None:
        self.failures += 1
        log.warning("%s", problem)


def _successors(stamps: dict[str, FileStamp]) -> dict[str, FileStamp]:
    """For each file, the one that its recorder finished next."""
    ordered = sorted((recorder_of(name), stamp.modified, name) for name, stamp in stamps.items())
    return {this[2]: stamps[following[2]] for this, following in pairwise(ordered) if this[0] == following[0]}


def _length(path: Path) -> float:
    with opened(path) as file:
        try:
            return true_seconds(file)
        except AudioError as error:
            raise AudioError(f"{path}: {error}") from error
