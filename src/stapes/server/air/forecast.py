"""Whether sound improves a forecast of a pollutant's mean over the next hours.

Two linear models forecast the departure from the weekly cycle. One knows the pollutant's past, and the other
also the sound's. Each day is forecast by models that were fitted on earlier days alone.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.server.air.association import WEEK, Estimate, compressed, expanded, least_squares, weekly_means
from stapes.util.arrays import Floats, Ints

AHEAD = 3
TRAINING_DAYS, LEAST_HELD_OUT_DAYS = 14, 7
_MOST_FITS = 12
_LEAST_ROWS = 150
_TRUSTED_WEEKS = 5  # As many as there are working days to lean on.


class Forecast(NamedTuple):
    days: int
    """Those that were held out."""
    error_without: float
    error_with: float
    """These two are mean absolute errors, in the pollutant's unit."""
    gain: Estimate
    """The share of the error that sound takes away."""


def forecast_gain(
    air: Floats, sounds: Sequence[Floats], of_week: Ints, confidence: float = 0.95
) -> Forecast | None:
    """None if too few days have both."""
    if not sounds:
        return None
    usable = np.isfinite(air + _ahead(air) + sum(sounds))
    day = np.cumsum(of_week % 24 == 0)
    held_out = np.unique(day[usable])[TRAINING_DAYS:]
    if len(held_out) < LEAST_HELD_OUT_DAYS:
        return None
    errors, truth, air = np.full((2, len(air)), np.nan), _ahead(air), compressed(air)
    for days in np.array_split(held_out, min(len(held_out), _MOST_FITS)):
        cut, end = np.searchsorted(day, [days[0], days[-1] + 1]).tolist()
        known = slice(end + AHEAD)  # Later hours play no part in this fit.
        own, *heard = (
            each[known] - _cycle(each[:cut], of_week[:cut])[of_week[known]] for each in (air, *sounds)
        )
        usual = compressed(_ahead(expanded(air[known] - own)))
        target = compressed(truth[known]) - usual
        rows = np.flatnonzero(usable[:end] & np.isfinite(target[:end]))
        training, testing = rows[rows < cut - AHEAD], rows[rows >= cut]
        if len(training) < _LEAST_ROWS:
            continue
        latest = _latest(own, 24)
        past = [np.ones(len(own)), *latest[:3], latest.mean(0)]
        inputs = np.array(past + [lagged for each in heard for lagged in _latest(each, 2)])
        learned = inputs[:, training]
        for model, used in enumerate((len(past), len(inputs))):
            weights = least_squares(learned[:used], target[training])
            told = np.clip(usual[testing] + weights @ inputs[:used, testing], -2, np.nanmax(air[:cut]) + 1)
            errors[model, testing] = np.abs(expanded(told) - truth[testing])
    tested = np.isfinite(errors[0])
    _, day_index = np.unique(day[tested], return_inverse=True)
    without, with_sound = (np.bincount(day_index, each[tested]) for each in errors)
    if len(without) < LEAST_HELD_OUT_DAYS or without.mean() < 1e-6:
        return None
    gain = _mean_of((without - with_sound) / without.mean(), confidence)
    return Forecast(len(without), float(errors[0, tested].mean()), float(errors[1, tested].mean()), gain)


def _cycle(values: Floats, of_week: Ints) -> Floats:
    """For each hour of the week. While the weeks are few, it leans on the like hours of other days."""
    hours = np.arange(WEEK)
    kind = hours % 24 + 24 * (hours >= 5 * 24)
    like, own = weekly_means(values, kind[of_week])[kind], weekly_means(values, of_week)
    weeks = np.bincount(of_week[np.isfinite(values)], minlength=WEEK)
    cycle: Floats = like + np.nan_to_num(own - like) * weeks / (weeks + _TRUSTED_WEEKS)
    return cycle


def _ahead(values: Floats) -> Floats:
    padded = np.append(values, np.full(AHEAD, np.nan))
    means: Floats = np.mean([padded[lag : lag + len(values)] for lag in range(1, AHEAD + 1)], 0)
    return means


def _latest(departures: Floats, hours: int) -> Floats:
    """A row for each lag, from none. A missing hour counts as a usual one."""
    padded = np.append(np.zeros(hours - 1), np.where(np.isnan(departures), 0, departures))
    return sliding_window_view(padded, len(departures))[::-1]


def _mean_of(daily: Floats, confidence: float) -> Estimate:
    """Student's interval, with fewer effective days where one day resembles the next."""
    mean, rest = float(daily.mean()), daily - daily.mean()
    alike = np.clip(rest[1:] @ rest[:-1] / max(rest @ rest, 1e-30), 0, 0.9)
    count = max(len(daily) * (1 - alike) / (1 + alike), 4)
    z, freedom = NormalDist().inv_cdf((1 + confidence) / 2), count - 1
    # The Cornish-Fisher series for Student's quantile.
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    reach = float(t * daily.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, mean - reach, min(mean + reach, 1))
