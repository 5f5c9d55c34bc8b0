"""Recordings as a bench knows them: a file is one clip, identified by its sound."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from stapes.errors import AudioError
from stapes.lab.harness.runner import Failure, run_jobs
from stapes.signal.reading import read_whole
from stapes.signal.rungs import Waveform, decibels

_FILES_A_JOB = 32


@dataclass(frozen=True)
class Recording:
    path: Path
    key: str
    """Stands for the samples and their rate, whatever the file's name or format."""
    seconds: float
    level: float
    """The power of the whole clip, in dB."""
    channel: int | None
    """The one channel that is heard, or None for the mix."""

    def read(self) -> Waveform:
        sound = read_whole(self.path, self.channel)
        if _key(sound) != self.key:
            raise AudioError("the file changed during the run")
        return sound


def survey(
    paths: Iterable[Path], channel: int | None, jobs: int | None, fail: Callable[[str], None]
) -> dict[Path, Recording]:
    """Read every file once. Returns the usable ones, and names each of the others to `fail`."""
    listed = list(dict.fromkeys(paths))
    batches = {at: listed[at : at + _FILES_A_JOB] for at in range(0, len(listed), _FILES_A_JOB)}
    outcomes = run_jobs(
        {at: partial(_survey, batch, channel) for at, batch in batches.items()}, "Reading", jobs
    )
    recordings = {}
    for at, batch in batches.items():
        outcome = outcomes[at]
        for index, path in enumerate(batch):
            found = outcome if isinstance(outcome, Failure) else outcome[index]
            if isinstance(found, Failure):
                fail(f"{path} is left out: {found.message.removeprefix(f'{path}: ')}")
            else:
                recordings[path] = found
    return recordings


def _survey(paths: list[Path], channel: int | None) -> list[Recording | Failure]:
    found: list[Recording | Failure] = []
    for path in paths:
        try:
            sound = read_whole(path, channel)
        except AudioError as error:
            found.append(Failure.of(error))
        else:
            level = float(decibels(np.var(sound.samples, dtype=np.float64)))
            found.append(Recording(path, _key(sound), sound.seconds, level, channel))
    return found


def _key(sound: Waveform) -> str:
    return hashlib.sha256(f"{sound.rate}:".encode() + sound.samples.tobytes()).hexdigest()[:32]
