"""Which clips can be compared with a model's healthy ones: by length, bandwidth and level."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high, mode
from typing import Protocol, Self

import numpy as np

from stapes.errors import ModelError
from stapes.signal.rungs import DEAD_DB, Digest
from stapes.signal.statistics.digest import usable_bands

SILENT = "machine off or microphone dead"

_OFF_BELOW_LOUD_DB = 40.0
_OFF_BELOW_QUIETEST_DB = 20.0
_LENGTH_RATIO = 2.1  # A recording's last clip lasts 0.5 to 1.5 clips, and a digest's duration is coarse.


class Measured(Protocol):
    """A digest, or the judgement of one."""

    @property
    def level(self) -> float: ...
    @property
    def seconds(self) -> float: ...
    @property
    def bandwidth(self) -> float: ...


@dataclass(frozen=True)
class Conditions:
    seconds: float
    bandwidth: float
    silent_below: float
    """A level in dB."""

    @classmethod
    def of(cls, healthy: Sequence[Digest]) -> Self:
        """What most of these clips have in common."""
        sounding = [digest for digest in healthy if digest.level >= DEAD_DB]
        if not sounding:
            raise ModelError(f"every clip is silent (below {DEAD_DB:g} dB): {SILENT}")
        levels = np.array([digest.level for digest in sounding])
        off_below = max(DEAD_DB, float(np.quantile(levels, 0.9)) - _OFF_BELOW_LOUD_DB)
        running = [digest for digest in sounding if digest.level >= off_below]
        return cls(
            median_high(digest.seconds for digest in running),
            mode(digest.bandwidth for digest in running),
            max(off_below, min(digest.level for digest in running) - _OFF_BELOW_QUIETEST_DB),
        )

    def is_silent(self, clip: Measured) -> bool:
        return clip.level < self.silent_below

    def mismatch(self, clip: Measured) -> str | None:
        """Why this clip cannot be compared with the healthy ones, if it cannot."""
        if not self.seconds / _LENGTH_RATIO <= clip.seconds <= self.seconds * _LENGTH_RATIO:
            return (
                f"its length of {clip.seconds:.2g} s is not within half to twice the {self.seconds:.2g} s "
                "of the healthy clips"
            )
        if clip.bandwidth != self.bandwidth and usable_bands(clip.bandwidth) != usable_bands(self.bandwidth):
            return (
                f"its bandwidth of {clip.bandwidth:g} Hz is not the {self.bandwidth:g} Hz of the healthy "
                "clips: record both at one sample rate"
            )
        return None
