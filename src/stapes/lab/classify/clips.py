"""The bench's clips: cut and sifted as `stapes train` does it, but once for all codecs."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from stapes.codecs.files.records import holds_packets
from stapes.errors import AudioError, SettingError
from stapes.lab.harness.recordings import Recording
from stapes.lab.harness.runner import Failure, run_jobs
from stapes.signal.reading import ReadOptions, read_clips
from stapes.signal.rungs import Waveform, decibels
from stapes.tasks.classify.datasets.discovery import Entry, Report
from stapes.tasks.classify.training_clips import MAX_HOURS, Gathered
from stapes.util.atomic_write import replacing

_FILES_A_JOB = 32


@dataclass(frozen=True)
class BenchClip(Recording):
    start: float
    rate: int
    samples_file: Path | None
    """Where the samples are kept, unless the clip is its file's first and so is quick to read again."""

    def read(self) -> Waveform:
        if self.samples_file is None:
            sound = next(read_clips(self.path, options=ReadOptions(self.channel, pad=True))).sound
        else:
            sound = Waveform(np.load(self.samples_file), self.rate)
        if _key(sound) != self.key:
            raise AudioError("the file changed during the run")
        return sound


def usable_clips(
    entries: Sequence[Entry], cache: Path, jobs: int | None, fail: Report, notice: Report
) -> list[tuple[Entry, BenchClip]]:
    """Without silence, pauses and copies. A file that cannot be read goes to `fail`; intact clips stay."""
    for entry in entries:
        with suppress(AudioError):  # Reading it will name the cause.
            if holds_packets(entry.path):
                raise SettingError(
                    f"{entry.path} holds packets, and the bench must code the sound itself: give recordings"
                )
    gathered = Gathered[BenchClip]()
    for entry, clips in _each_file(entries, cache, jobs, fail):
        gathered.add(entry, clips, fail)
    for count, what in (
        (gathered.silent, "silent or far below the rest of the file"),
        (gathered.copies, "copies of another"),
    ):
        if count:
            notice(f"clips left out as {what}: {count}")
    if sum(clip.seconds for clip in gathered.clips) > MAX_HOURS * 3600:
        raise SettingError(f"the recordings last over {MAX_HOURS} hours, the limit of one training")
    return [(gathered.entry_of[clip.key], clip) for clip in gathered.clips]


def _each_file(
    entries: Sequence[Entry], cache: Path, jobs: int | None, fail: Report
) -> Iterator[tuple[Entry, list[BenchClip]]]:
    batches = {at: entries[at : at + _FILES_A_JOB] for at in range(0, len(entries), _FILES_A_JOB)}
    outcomes = run_jobs(
        {at: partial(_cut_all, batch, cache) for at, batch in batches.items()}, "Reading", jobs
    )
    for at, batch in batches.items():
        outcome = outcomes[at]
        for index, entry in enumerate(batch):
            clips, failure = ([], outcome) if isinstance(outcome, Failure) else outcome[index]
            if failure:
                fail(f"{entry.path}: {failure.message.removeprefix(f'{entry.path}: ')}")
            yield entry, clips


def _cut_all(entries: Sequence[Entry], cache: Path) -> list[tuple[list[BenchClip], Failure | None]]:
    return [_cut(entry.path, entry.channel, cache) for entry in entries]


def _cut(path: Path, channel: int | None, cache: Path) -> tuple[list[BenchClip], Failure | None]:
    clips: list[BenchClip] = []
    try:
        for clip in read_clips(path, options=ReadOptions(channel, pad=True)):
            sound, key = clip.sound, _key(clip.sound)
            samples_file = cache / "clips" / f"{key}.npy" if clips else None
            if samples_file:
                with replacing(samples_file) as file:
                    np.save(file, sound.samples)
            level = float(decibels(np.var(sound.samples, dtype=np.float64)))
            clips.append(
                BenchClip(path, key, sound.seconds, level, channel, clip.start, sound.rate, samples_file)
            )
    except AudioError as error:
        return clips, Failure.of(error)
    return clips, None


def _key(sound: Waveform) -> str:
    return hashlib.sha256(sound.rate.to_bytes(4) + sound.samples.tobytes()).hexdigest()[:32]
