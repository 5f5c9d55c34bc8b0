"""How two hourly series move together, beyond the cycles that they share.

Each loses its mean for every hour of the week, and its drift over weeks. What is left is correlated. The
interval uses the effective sample size of Clifford, Richardson and Hémon (Biometrics 45, 1989).
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stapes.util.arrays import Floats, Ints

WEEK = 168
LEAST_HOURS = 2 * WEEK
_DRIFT_HOURS = 2 * WEEK
_LEAST_EFFECTIVE = 6


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def compressed(pollutant: Floats) -> Floats:
    """Like a logarithm above 10 µg/m³, so that a few peaks do not decide. It takes zero and less too."""
    return np.arcsinh(pollutant / 10)


def expanded(values: Floats) -> Floats:
    return 10 * np.sinh(values)


def weekly_means(values: Floats, of_week: Ints) -> Floats:
    """For each hour of the week. NaN where it has no value."""
    known = np.isfinite(values)
    counts = np.bincount(of_week[known], minlength=WEEK)
    means: Floats = np.bincount(of_week[known], values[known], WEEK) / np.where(counts, counts, np.nan)
    return means


def least_squares(inputs: Floats, targets: Floats) -> Floats:
    """The inputs' weights. Both have a column for each hour, and the hours far outnumber the inputs."""
    weights: Floats = np.linalg.lstsq(inputs @ inputs.T, inputs @ targets.T, rcond=1e-12)[0]
    return weights


def correlation(first: Floats, second: Floats, of_week: Ints, confidence: float = 0.95) -> Estimate | None:
    """None if they share too few hours, or if one of them does not vary."""
    shared = np.isfinite(first) & np.isfinite(second)
    shared &= np.bincount(of_week[shared], minlength=WEEK)[of_week] > 1
    if len(at := np.flatnonzero(shared)) < LEAST_HOURS:
        return None
    week = of_week[at]
    knots = np.linspace(at[0], at[-1], 2 + (at[-1] - at[0]) // _DRIFT_HOURS)
    ramps = np.clip(at, knots[:-1, None], knots[1:, None]) / WEEK
    rows, counts = np.vstack([first[at], second[at], ramps]), np.maximum(np.bincount(week), 1)
    for row in rows:
        row -= (np.bincount(week, row) / counts)[week]
    pair, drifts = rows[:2], rows[2:]
    rest = (pair - least_squares(drifts, pair).T @ drifts).T
    if (rest.std(0) < 1e-9).any():
        return None
    # Both vary more by day than by night, which would let a few hours of each day decide.
    spread = np.column_stack([np.sqrt(weekly_means(each**2, week % 24)[week % 24]) for each in rest.T])
    rest /= np.maximum(spread, rest.std(0) / 10)
    rest /= np.linalg.norm(rest, axis=0)

    series = np.zeros((3, at[-1] - at[0] + 1))
    series[:, at - at[0]] = *rest.T, np.ones(len(at))
    length = 2_048 * (series.shape[1] // 1_024 + 1)  # At least twice as long, and quick to transform.
    own, other, pairs = np.fft.irfft(np.abs(np.fft.rfft(series, length)) ** 2)
    variance = np.sum((own * other)[pairs > 0.5] / pairs[pairs > 0.5])
    freedom = len(at) - len(np.unique(week)) - len(ramps)
    effective = max(1 / max(variance, 1 / freedom) + 1, _LEAST_EFFECTIVE)
    r = float(np.clip(rest[:, 0] @ rest[:, 1], -0.999999, 0.999999))
    reach = NormalDist().inv_cdf((1 + confidence) / 2) / math.sqrt(effective - 3)
    return Estimate(r, math.tanh(math.atanh(r) - reach), math.tanh(math.atanh(r) + reach))
