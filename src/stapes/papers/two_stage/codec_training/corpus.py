"""The paper's preparation: resample, slide a window along each clip, and drop the silent windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stapes.codecs.twostage.geometry import RATE, centred, normalised
from stapes.signal.rungs import DEAD_DB, Waveform, decibels
from stapes.util.arrays import Floats, Ints

HOP = RATE // 50
_QUIET_DB = 30  # A window this far below its clip's level counts as silent.


def training_sound(sound: Waveform) -> Floats | None:
    """A clip as the encoder would hear it, unless it is silent."""
    if decibels(sound.samples.var()) < DEAD_DB:
        return None
    return normalised(centred(sound)[0].resampled(RATE).samples)[0]


@dataclass(frozen=True, eq=False)
class Windows:
    samples: Floats
    """The clips, end to end."""
    starts: Ints
    length: int

    @classmethod
    def of(cls, clips: Sequence[Floats], length: int) -> Self:
        """A clip that is shorter than a window is filled with silence."""
        filled = [np.pad(clip, (0, max(length - len(clip), 0))) for clip in clips]
        offsets = np.cumsum([0, *map(len, filled[:-1])])
        starts = [offset + _sounding(clip, length) for offset, clip in zip(offsets, filled, strict=True)]
        return cls(np.concatenate(filled), np.concatenate(starts), length)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Ints) -> Floats:
        windows: Floats = self.samples[self.starts[chosen, None] + np.arange(self.length)]
        return windows


def _sounding(clip: Floats, length: int) -> Ints:
    energy = np.concatenate([[0], np.cumsum(np.square(clip, dtype=np.float64))])
    starts = np.arange(0, len(clip) - length + 1, HOP)
    levels = decibels((energy[starts + length] - energy[starts]) / length)
    quiet = min(decibels(energy[-1] / len(clip)), levels.max()) - _QUIET_DB
    return starts[levels > quiet]
