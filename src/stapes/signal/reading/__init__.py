"""Reading a recording as a stream of clips, as docs/reference/audio.md describes it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stapes.errors import AudioError, SettingError
from stapes.signal.reading.folders import opened
from stapes.signal.reading.timestamps import recording_start
from stapes.signal.rungs import MAX_CHANNELS, MAX_CLIP_SECONDS, MIN_CLIP_SECONDS, Waveform
from stapes.util.arrays import Floats
from stapes.util.progress import track

if TYPE_CHECKING:
    from stapes.signal.reading.decoding import Block

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".flac"}
    | {".ogg", ".oga", ".opus", ".mp3", ".aac", ".amr", ".awb"}
    | {".m4a", ".mp4", ".mov", ".3gp", ".3gpp", ".3g2", ".3ga", ".webm", ".weba", ".mka", ".mkv"}
)
DEFAULT_CLIP_SECONDS = 10.0
LONGEST_CLIP_SECONDS = MAX_CLIP_SECONDS / 1.5
"""The last clip, with the remainder that joins it, must stay within `MAX_CLIP_SECONDS`."""

_CLIPS_WORTH_A_BAR = 10
_NAMED_LOSSES = 20


@dataclass(frozen=True, eq=False)
class Clip:
    start: float
    """Seconds from the start of the recording."""
    sound: Waveform
    index: int = 0
    """The clip's number in the recording. A lost clip keeps its number."""
    time: float | None = None
    """When the clip began, in Unix seconds, if its recorder wrote that down."""
    triggered: bool = False
    """Whether its recorder kept only the moments that set off its trigger."""


@dataclass(frozen=True)
class ReadOptions:
    channel: int | None = None
    """The one channel to read, counted from 1. By default all are mixed."""
    zone: tzinfo | None = None
    """The zone of a time that states none. By default it is this machine's."""
    pad: bool = False
    """Whether sound that is too short for a clip is filled up with silence, and not refused."""
    notify: Callable[[str], None] | None = None
    """Is told what was assumed about a recording's time."""

    def __post_init__(self) -> None:
        channel = self.channel
        if channel is not None and not (isinstance(channel, Integral) and 1 <= channel <= MAX_CHANNELS):
            raise SettingError(f"a channel is a number from 1 to {MAX_CHANNELS}, not {channel!r}")


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class _Cut:
    start: float
    samples: Floats
    rate: int
    flaw: str | None

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate

    def padded(self) -> "_Cut":
        lacking = _fewest_samples(self.rate) - len(self.samples)
        return replace(self, samples=np.pad(self.samples, (0, lacking))) if lacking > 0 else self

    def sound(self) -> Waveform:
        if self.flaw:
            raise AudioError(self.flaw)
        return Waveform.from_samples(self.samples, self.rate)


def check_clip_seconds(seconds: float) -> float:
    if not isinstance(seconds, Real) or not MIN_CLIP_SECONDS <= seconds <= LONGEST_CLIP_SECONDS:
        raise SettingError(
            f"a clip's length must be from {MIN_CLIP_SECONDS:g} to {LONGEST_CLIP_SECONDS:g} s, not {seconds}"
        )
    return float(seconds)


def read_clips(
    path: Path, clip_seconds: float = DEFAULT_CLIP_SECONDS, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Clip]:
    """Every intact clip, at its true start; then, if any sound was lost, an `AudioError` that names it."""
    return _clips(path, check_clip_seconds(clip_seconds), options)


def read_whole(path: Path, channel: int | None = None) -> Waveform:
    """A recording of up to `MAX_CLIP_SECONDS`, as one clip."""
    from stapes.signal.reading.audiomoth import with_skips
    from stapes.signal.reading.decoding import decoding

    with opened(path) as file:
        try:
            with decoding(file, channel) as recording:
                blocks, seconds = [], 0.0
                for block in with_skips(recording.blocks, recording.tags, Path(path).name):
                    blocks.append(block)
                    seconds += len(block.samples) / block.rate
                    if round(seconds, 7) > MAX_CLIP_SECONDS:
                        raise AudioError(f"it lasts over {MAX_CLIP_SECONDS:g} s, the limit of one clip")
            cuts = list(_cuts(blocks, MAX_CLIP_SECONDS))
            if len(cuts) != 1:
                raise AudioError(
                    "it pauses, or its sample rate changes on the way" if cuts else "it holds no sound"
                )
            return cuts[0].sound()
        except AudioError as error:
            raise AudioError(f"{path}: {error}") from error


def _clips(path: Path, clip_seconds: float, options: ReadOptions) -> Iterator[Clip]:
    from stapes.signal.reading.audiomoth import has_trigger, with_skips
    from stapes.signal.reading.decoding import decoding

    losses: list[tuple[float, float, str]] = []
    endings: list[str] = []
    reached, intact = 0.0, 0
    with opened(path) as file:
        try:
            with decoding(file, options.channel) as recording:
                name, tags, modified = Path(path).name, recording.tags, os.fstat(file.fileno()).st_mtime
                began = recording_start(tags, name, recording.estimated_seconds, modified, options.zone)
                if began and began.assumption and options.notify:
                    options.notify(began.assumption)
                triggered = has_trigger(tags, name)
                cuts = _cuts(with_skips(_until_failure(recording.blocks, endings), tags, name), clip_seconds)
                if (total := round(recording.estimated_seconds / clip_seconds)) >= _CLIPS_WORTH_A_BAR:
                    cuts = track(cuts, "Clips", total)
                for index, cut in enumerate(cuts):
                    try:
                        sound = (cut.padded() if options.pad else cut).sound()
                    except AudioError as error:
                        runs_on = losses and losses[-1][1:] == (reached, str(error))
                        losses.append((losses.pop()[0] if runs_on else cut.start, cut.end, str(error)))
                    else:
                        intact += 1
                        time = began.time + cut.start if began else None
                        yield Clip(cut.start, sound, index, time, triggered)
                    reached = cut.end
        except AudioError as error:
            raise AudioError(f"{path}: {error}") from error

    problems = [f"left out {_span(start)} to {_span(end)} s: {cause}" for start, end, cause in losses]
    if len(losses) == 1 and not intact:
        problems = [losses[0][2]]
    if len(problems) > _NAMED_LOSSES:
        problems[_NAMED_LOSSES:] = [f"and {len(problems) - _NAMED_LOSSES} more stretches"]
    problems += [f"read only to {_span(reached)} s: {cause}" if reached else cause for cause in endings]
    if problems or not intact:
        raise AudioError(f"{path}: {'; '.join(problems) or 'it holds no sound'}")


def _span(seconds: float) -> str:
    return f"{round(seconds, 3):.10g}"


def _until_failure(blocks: Iterator["Block"], causes: list[str]) -> Iterator["Block"]:
    """End quietly at a failure, so that the sound before it is still cut into clips."""
    try:
        yield from blocks
    except AudioError as error:
        causes.append(str(error))


def _cuts(blocks: Iterable["Block"], clip_seconds: float) -> Iterator[_Cut]:
    """Cutting starts afresh after a skip or a change of sample rate: no clip is spliced or resampled."""
    origin = 0.0
    for (rate, skips), run in groupby(blocks, lambda block: (block.rate, block.skipped > 0)):
        if skips:
            origin += sum(block.skipped for block in run) / rate
            continue
        shortest = _fewest_samples(rate)
        size = max(round(clip_seconds * rate), shortest)
        enough = size + max(size / 2, shortest)  # Only with this much in hand is a clip not the last.
        held: list[Block] = []
        count = done = 0
        for block in run:
            held.append(block)
            count += len(block.samples)
            while count >= enough:
                yield _take(held, size, origin + done / rate)
                count, done = count - size, done + size
        yield _take(held, count, origin + done / rate)
        origin += (done + count) / rate


def _fewest_samples(rate: int) -> int:
    return math.ceil(round(MIN_CLIP_SECONDS * rate, 6))


def _take(held: list["Block"], count: int, start: float) -> _Cut:
    """Remove the first `count` samples from `held`."""
    taken = []
    while count:
        block = held.pop(0)
        if len(block.samples) > count:
            held.insert(0, block._replace(samples=block.samples[count:]))
        taken.append(block._replace(samples=block.samples[:count]))
        count -= len(taken[-1].samples)
    flaw = next((block.flaw for block in taken if block.flaw), None)
    return _Cut(start, np.concatenate([block.samples for block in taken]), taken[0].rate, flaw)
