"""A threshold from the scores of held-out healthy clips, and the false-alarm rates that they support.

A new healthy clip is as likely to take any rank among n held-out ones, so it exceeds the k-th highest
with probability k / (n + 1). No threshold taken from n scores can promise less than 1 / (n + 1).
"""

import math

import numpy as np

from stapes.util.arrays import Floats

LOWEST_RATE, HIGHEST_RATE = 0.001, 0.5
LOWEST_DEFAULT_RATE = 0.01
_ROUNDING = 1e-9


def default_rate(scores: int) -> float:
    """The lowest false-alarm rate, down to 1%, that this many held-out scores support."""
    return max(LOWEST_DEFAULT_RATE, 1 / (scores + 1))


def scores_needed(rate: float) -> int:
    return math.ceil(1 / rate - 1 - _ROUNDING)


def threshold(held_out: Floats, rate: float) -> float:
    """Scores above this are anomalies. `rate` must be one that `held_out` supports."""
    rank = math.floor(rate * (len(held_out) + 1) + _ROUNDING)
    return float(np.sort(held_out)[-max(rank, 1)])
