"""Reading a recording as a stream of clips."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np

from stapes.errors import AudioError, SettingError
from stapes.signal.folders import opened
from stapes.signal.rungs import MAX_CLIP_SECONDS, MIN_CLIP_SECONDS, Waveform

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a"}
)
DEFAULT_CLIP_SECONDS = 10.0
LONGEST_CLIP_SECONDS = MAX_CLIP_SECONDS / 1.5
"""The last clip, with the remainder that joins it, must stay within `MAX_CLIP_SECONDS`."""


@dataclass(frozen=True, eq=False)
class Clip:
    start: float
    """Seconds from the start of the recording."""
    sound: Waveform
    index: int = 0
    """The clip's number in the recording. A lost clip keeps its number."""


def check_clip_seconds(seconds: float) -> float:
    if not isinstance(seconds, Real) or not MIN_CLIP_SECONDS <= seconds <= LONGEST_CLIP_SECONDS:
        raise SettingError(
            f"the clip length must be from {MIN_CLIP_SECONDS:g} to {LONGEST_CLIP_SECONDS:g} s, not {seconds!r}"
        )
    return float(seconds)


def read_clips(path: Path, clip_seconds: float = DEFAULT_CLIP_SECONDS) -> Iterator[Clip]:
    return _clips(path, check_clip_seconds(clip_seconds))


def read_whole(path: Path) -> Waveform:
    return next(_clips(path, MAX_CLIP_SECONDS)).sound


def _clips(path: Path, seconds: float) -> Iterator[Clip]:
    from stapes.signal.decoding import blocks

    with opened(path) as file:
        try:
            held, count, done, rate = [], 0, 0, 0
            for samples, rate in blocks(file):
                held.append(samples)
                count += len(samples)
                size = round(seconds * rate)
                while count >= 1.5 * size:
                    joined = np.concatenate(held)
                    yield Clip(done / rate, Waveform.from_samples(joined[:size], rate), done // size)
                    held, count, done = [joined[size:]], count - size, done + size
            if not count:
                raise AudioError("it holds no sound")
            yield Clip(done / rate, Waveform.from_samples(np.concatenate(held), rate), done // size)
        except AudioError as error:
            raise AudioError(f"{path}: {error}") from error
