"""What impacts and tones share as evidence: the result, and what healthy clips had at a line's place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stapes.signal.digest_batch import DigestBatch, LineBatch
from stapes.signal.rungs import Digest
from stapes.util.arrays import Floats

SPEED_TOLERANCE = 0.04
"""How far load and slip together may move a line from where the given speed puts it."""

_HEALTHY_CLIPS = 40  # Of more, about so many are consulted, evenly spread.
_HEALTHY_QUANTILE = 0.9


@dataclass(frozen=True)
class Diagnosis:
    part: str
    """`outer race`, `inner race`, `ball`, `cage`, `gear tooth`, `unbalance`, `misalignment`, `vanes` or
    `gear mesh`."""
    evidence: str

    def __str__(self) -> str:
        return f"{self.part}: {self.evidence}"


class _Consulted(NamedTuple):
    steady: Floats
    tones: LineBatch
    impacts: LineBatch


class HealthyClips:
    """What a diagnosis compares with. Keep it: the clips are read once, when a line first fits a part."""

    def __init__(self, clips: Sequence[Digest]) -> None:
        self._clips = clips[:: math.ceil(len(clips) / _HEALTHY_CLIPS) or 1]

    def __len__(self) -> int:
        return len(self._clips)

    @cached_property
    def consulted(self) -> _Consulted:
        clips = DigestBatch.of(self._clips)
        return _Consulted(clips.steady.copy(), clips.tones, clips.impacts)

    @cached_property
    def typical(self) -> Floats:
        """Their median steady spectrum."""
        typical: Floats = np.median(self.consulted.steady, axis=0)
        return typical


def usual_most(values: Floats) -> float:
    """What nine in ten healthy clips stay within."""
    return float(np.sort(values)[math.ceil(_HEALTHY_QUANTILE * len(values)) - 1])


def healthy_prominence(healthy: LineBatch, hertz: float, within_hz: float) -> float:
    """How prominent a line near this place was or may have been. It is 0 where no healthy clip tells."""
    rates = healthy.hertz
    if healthy.reach is not None:
        rates = rates * np.rint(hertz / np.maximum(rates, 1.0)).clip(1.0, healthy.reach)
    near = healthy.listed & (np.abs(rates - hertz) <= within_hz)
    strongest = healthy.prominence.max(axis=1, where=near, initial=-1.0)
    known = np.where(strongest < 0, healthy.rest_below, strongest)[np.isfinite(healthy.rest_below)]
    return usual_most(known) if len(known) else 0.0
