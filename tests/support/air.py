"""Simulated pairs of sound and air. Both follow the same day, week and season, whether linked or not."""

import numpy as np
from scipy.signal import lfilter


def wandering(random, hours, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=hours + 500))[500:]


def simulated_pair(seed, days, link=0.0, memory=0.9, missing=0.05):
    """Gives LAeq, NO2 and the hour of the week. With a link, unusual traffic raises NO2 for some hours."""
    random, at = np.random.default_rng(seed), np.arange(24 * days)
    of_week, of_day = at % 168, at % 24
    rush = sum(np.exp(-(((of_day - peak) / 2.5) ** 2)) for peak in (8, 17)) * np.where(of_week < 120, 1, 0.3)
    usual = rush + 0.6 * ((of_week > 116) & (of_week < 123)) + 0.4 * np.sin(at * 2 * np.pi / 8760)
    traffic, weather = (wandering(random, len(at), memory) * (0.6 + rush) for _ in range(2))
    emitted = lfilter([0.2, 0.4, 0.3, 0.1], [1], traffic)
    laeq = 55 + 10 * usual + 2 * traffic + random.normal(0, 0.5, len(at))
    no2 = 25 * np.exp(0.7 * usual + 0.25 * (link * emitted + weather) + random.normal(0, 0.05, len(at)))
    for each in (laeq, no2):
        each[random.random(len(at)) < missing] = np.nan
    return laeq, no2, of_week
