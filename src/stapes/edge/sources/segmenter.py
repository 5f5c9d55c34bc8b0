"""From live sound to clips: on a schedule, or when it gets loud. The sound itself is the clock."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stapes.edge.sources.losses import join
from stapes.signal.rungs import DEAD_DB, decibels
from stapes.util.arrays import Floats

BLOCK_SECONDS = 0.1
_BACKGROUND_BLOCKS = 600
_FEWEST_BLOCKS = 10
_LEAD_SECONDS = 1.0
_SPOILED_CLIPS = 2  # So much sound is given up in the hope of a whole clip, before losses are joined over.
_LONGEST_JOIN_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class AudioBlock:
    """Mono sound without a break."""

    samples: Floats
    rate: int
    moment: float
    """When it began."""
    after_gap: bool = False


class Loudness:
    """Sound is loud from `level` dBFS, and from `rise` dB above the last minute's median, where given."""

    def __init__(self, level: float | None, rise: float | None) -> None:
        self._level, self._rise = level, rise
        self._recent: deque[float] = deque(maxlen=_BACKGROUND_BLOCKS)

    def hears(self, samples: Floats, rate: int) -> bool:
        """Whether any tenth of a second is loud."""
        blocks = np.array_split(samples, max(1, round(len(samples) / rate / BLOCK_SECONDS)))
        # The variance, since many microphones add a constant offset.
        levels = decibels([block.var(dtype=np.float64) for block in blocks])
        self._recent.extend(levels)
        if self._level is not None and levels.max() < self._level:
            return False
        if self._rise is None:
            return True
        background = max(float(np.median(self._recent)), DEAD_DB)
        return len(self._recent) >= _FEWEST_BLOCKS and bool(levels.max() >= background + self._rise)


class Segmenter:
    """Clips begin `every` seconds apart; with a `loudness`, at least that and just before an onset."""

    def __init__(self, clip: float, every: float, loudness: Loudness | None = None) -> None:
        self._clip, self._loudness = clip, loudness
        self._lead = min(_LEAD_SECONDS, clip / 4) if loudness else 0
        self._pause = every - clip + self._lead if every > clip else 0
        self._pause_left = self._end = 0.0
        self._rate = 0
        self._held: list[Floats] = []
        self._count = 0
        self._began: float | None = None
        self._spoiled = 0.0
        """Seconds of sound that losses have cost since the last whole clip."""
        self._joined = self._warned = False

    @property
    def is_triggered(self) -> bool:
        return self._loudness is not None

    def feed(self, block: AudioBlock) -> Iterator[AudioBlock]:
        rate = block.rate
        rest = self._resume(block) if block.after_gap or rate != self._rate else block.samples
        self._end = block.moment + len(block.samples) / rate
        loud = self._loudness is None or self._loudness.hears(block.samples, rate)
        size = int(np.ceil(round(self._clip * rate, 6)))
        while len(rest):
            pause = round(self._pause_left * rate)
            if self._began is None and loud and not pause:
                self._began = self._end - (len(rest) + self._count) / rate
            piece, rest = np.split(rest, [pause or len(rest) if self._began is None else size - self._count])
            self._held.append(piece)
            self._count += len(piece)
            if self._began is None:
                self._pause_left = max(0, self._pause_left - len(piece) / rate)
                lead = np.concatenate(self._held)[max(0, self._count - round(self._lead * rate)) :]
                self._held, self._count = [lead], len(lead)
            elif self._count == size:
                clip = AudioBlock(np.concatenate(self._held), rate, self._began)
                self._pause_left = self._pause
                if not self._joined:
                    self._spoiled = 0
                self._clear()
                yield clip

    def _resume(self, block: AudioBlock) -> Floats:
        """The samples to go on with after a gap. A clip begins again, unless that might never give one."""
        lost = max(0, block.moment - self._end)
        if self._began is not None and block.rate == self._rate and lost < _LONGEST_JOIN_SECONDS:
            # A loud event will not come again.
            if self._loudness or self._spoiled >= _SPOILED_CLIPS * self._clip:
                if not self._warned:
                    log.warning("the source loses sound, so clips are joined from what arrives")
                kept, rest = join(np.concatenate(self._held), block.samples, block.rate)
                self._held, self._count, self._joined, self._warned = [kept], len(kept), True, True
                return rest
            self._spoiled += self._count / block.rate
        self._pause_left = max(0, self._pause_left - lost)
        self._rate = block.rate
        self._clear()
        return block.samples

    def _clear(self) -> None:
        self._held, self._count, self._began, self._joined = [], 0, None, False
