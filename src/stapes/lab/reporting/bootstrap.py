"""Bootstrap intervals. A resample is a row of weights, so one array expression measures them all.

Measure two systems with the same weights and subtract, and the difference's interval is a paired one.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from stapes.util.arrays import Floats

RESAMPLES = 2000
CONFIDENCE = 0.95


def resample_weights(strata: Sequence[Hashable], rng: np.random.Generator) -> Floats:
    """How often each clip counts (`1 + RESAMPLES` by clips). Row 0 is the sample itself: all ones.

    Clips are drawn within their stratum, such as their label, so each stratum keeps its size.
    """
    members: dict[Hashable, list[int]] = {}
    for index, stratum in enumerate(strata):
        members.setdefault(stratum, []).append(index)
    weights = np.ones((1 + RESAMPLES, len(strata)), np.float32)
    for clips in members.values():
        weights[1:, clips] = rng.multinomial(len(clips), np.full(len(clips), 1 / len(clips)), RESAMPLES)
    return weights


def with_interval(name: str, measured: Floats) -> dict[str, float]:
    """The columns `name`, `name_low` and `name_high`, from a measure of each row of `resample_weights`."""
    low, high = np.quantile(measured[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return {name: float(measured[0]), f"{name}_low": float(low), f"{name}_high": float(high)}
