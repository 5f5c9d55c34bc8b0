"""How far the median of some clips may lie from healthy sound with nothing changed."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.tasks.detect.operating_states import OperatingStates
from stapes.tasks.detect.spectra import MAD, grouped
from stapes.util.arrays import Floats, median

_DRIFT_DEVIATIONS = 0.3
_STANDARD_ERRORS = 2.0
_LEAST_DOUBT_DB = 0.25
_ERRATIC_DEVIATIONS = 2.5
_FITFUL_DB = 4.0
_USUAL_SCATTER_RATIO = 1.5
_TRIMMED_DEVIATION = 1.55  # A normal distribution's standard deviation, in such means.


class Doubt(NamedTuple):
    """In dB, for each value of a row of `spectra`, or for each of its groups."""

    lowest: Floats
    highest: Floats
    """Chance gives a change from the one to the other."""
    extra: Floats
    """The scatter that healthy clips do not have."""

    def beyond(self, change: Floats) -> Floats:
        excess: Floats = change - np.minimum(np.maximum(change, self.lowest), self.highest)
        return excess

    def erratic(self) -> Floats:
        """The rise that a noise with the extra scatter may bring."""
        # Where it drowns all else, its scatter is the same however far it stands above a quiet room.
        # Many reviews of a few clips each will once find it too low, so half of it will do in other bands.
        rise = _ERRATIC_DEVIATIONS * self.extra
        if self.extra.max() >= _FITFUL_DB:
            rise[np.convolve(self.extra >= _FITFUL_DB / 2, [1, 1, 1], "same") > 0] = np.inf
        return rise

    def under_noise(self, gain: float) -> "Doubt":
        return Doubt(self.lowest - gain, self.highest + self.erratic(), self.extra)


class Summary(NamedTuple):
    """Of some clips of one operating state."""

    median: Floats
    weights: Floats
    """How much each of its values counts in a fit."""
    deviations: Floats
    """Their groups' standard deviations."""
    fine: Doubt
    coarse: Doubt
    """The same for groups."""


class HealthyScatter:
    """Of one operating state. Each array holds a row's values and then its groups, to take both at once."""

    def __init__(self, states: OperatingStates, state: int) -> None:
        fine, coarse = states.deviations[state], states.group_deviations[state]
        precision = np.repeat([states.precision, states.precision / 2], [len(fine), len(coarse)])
        self._deviations = np.concatenate([fine, coarse])
        self._least_doubt = np.maximum(_LEAST_DOUBT_DB, precision / 2)
        self._usual_variance = (_USUAL_SCATTER_RATIO * self._deviations) ** 2 + precision**2

    def summary(self, rows: Floats, excuse_erratic: bool) -> Summary:
        count, fine, coarse = len(rows), slice(rows.shape[1]), slice(rows.shape[1], None)
        both = np.concatenate([rows, grouped(rows)], axis=1)
        middle = median(both)
        apart = np.abs(both - middle)
        apart.sort(axis=0)
        estimates = _estimators(count).dot(apart)
        spread = np.maximum(estimates[0], estimates[1])
        extra = np.sqrt(np.maximum(spread**2 - self._usual_variance, 0.0))
        chance = (_DRIFT_DEVIATIONS + _STANDARD_ERRORS / math.sqrt(count)) * self._deviations
        chance += self._least_doubt
        # Another source can only add sound, so only a rise is excused by it.
        lowest, highest = -chance, chance + _ERRATIC_DEVIATIONS * extra if excuse_erratic else chance
        return Summary(
            middle[fine],
            1.0 / (np.maximum(self._deviations[fine], spread[fine]) ** 2 + 1.0),
            spread[coarse],
            Doubt(lowest[fine], highest[fine], extra[fine]),
            Doubt(lowest[coarse], highest[coarse], extra[coarse]),
        )


@cache
def _estimators(count: int) -> Floats:
    """Two rows of weights, each of which makes a standard deviation of sorted distances from a median.

    The first takes their median. Of a few clips, half may be alike by chance, so the second takes the mean
    of all but the oddest eighth.
    """
    ranks, kept = np.arange(count), count - count // 8
    middle = np.abs(ranks - (count - 1) / 2) < 1
    return np.array([MAD * middle / middle.sum(), _TRIMMED_DEVIATION * (ranks < kept) / kept])
