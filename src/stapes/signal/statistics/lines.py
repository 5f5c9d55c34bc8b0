"""Finding narrow lines in an averaged spectrum: tones in the sound's, impact rates in its envelope's."""

import math

import numpy as np

from stapes.signal.rungs import Lines
from stapes.util.arrays import Floats

LEAST_PROMINENCE_DB = 3.0
SMOOTH_FRAMES = 3
"""The mean of so many spectra is smooth enough for a few bins to show a peak's surroundings."""

# The bins on either side of a peak that make up its surroundings.
_NEAR, _WIDE = (np.outer([-1, 1], np.arange(2, 2 + count)) for count in (9, 36))
_LOWEST_BIN = 3
_UNUSED_TOP_BINS = 11
_SIGMAS = 6.0


def find_lines(power: Floats, hertz_per_bin: float, frames: int, highest_hz: float) -> Lines:
    """The peaks that chance cannot explain in the mean of `frames` independent spectra, lowest first."""
    db = 10 * np.log10(power + (1e-9 * power.max() + 1e-30))  # Rounding noise makes no lines.
    # The cube root of a mean of noise powers is close to normal, with a deviation of 1 / (3 sqrt(frames)).
    least = max(LEAST_PROMINENCE_DB, 30 * math.log10(1 + _SIGMAS / (3 * math.sqrt(frames))))
    last = min(len(db) - _UNUSED_TOP_BINS, int(highest_hz / hertz_per_bin))
    inner = db[_LOWEST_BIN:last]
    is_peak = (inner > db[_LOWEST_BIN - 1 : last - 1]) & (inner >= db[_LOWEST_BIN + 1 : last + 1])
    peaks = is_peak.nonzero()[0] + _LOWEST_BIN

    # A parabola through three bins finds the true top, which lies between bins.
    below, top, above = db[peaks - 1], db[peaks], db[peaks + 1]
    shift = 0.5 * (below - above) / ((below - top) + (above - top))
    top -= 0.25 * (below - above) * shift.clip(-0.25, 0.25)

    # The top of a side's lowest third ignores neighbouring lines; the higher side ignores a slope.
    around = _NEAR if frames >= SMOOTH_FRAMES else _WIDE
    third = around.shape[1] // 3
    sides = np.concatenate([db, db[-2:0:-1]]).take(around.T[:, :, None] + peaks)  # Mirrored at both ends.
    kept = ((sides < top - least).sum(axis=0).min(axis=0) >= third).nonzero()[0]
    surroundings = np.sort(sides[:, :, kept], axis=0)[third - 1].max(axis=0)
    return Lines((peaks + shift)[kept] * hertz_per_bin, top[kept] - surroundings, least)


def strongest(lines: Lines, count: int) -> Lines:
    order = np.argsort(-lines.prominence, kind="stable")
    rest_below = float(lines.prominence[order[count]]) if len(order) > count else lines.rest_below
    return Lines(lines.hertz[order[:count]], lines.prominence[order[:count]], rest_below)
