"""Finding narrow lines in an averaged spectrum: tones in the sound's, impact rates in its envelope's."""

import math

import numpy as np

from stapes.signal.rungs import Lines
from stapes.signal.spectrum import frames_of
from stapes.util.arrays import Floats

LEAST_PROMINENCE_DB = 3.0
SMOOTH_FRAMES = 3
"""The mean of so many spectra is smooth enough for a few bins to show a peak's surroundings."""

_NEAR, _WIDE = 9, 36  # How many bins on either side of a peak, from the second on, are its surroundings.
_LOWEST_BIN = 3
_UNUSED_TOP_BINS = 11
_SIGMAS = 6.0


def find_lines(power: Floats, hertz_per_bin: float, frames: int, highest_hz: float) -> Lines:
    """The peaks that chance cannot explain in the mean of `frames` independent spectra, lowest first."""
    db = 10 * np.log10(power + (1e-9 * power.max() + 1e-30))  # Rounding noise makes no lines.
    # The cube root of a mean of noise powers is close to normal, with a deviation of 1 / (3 sqrt(frames)).
    least = max(LEAST_PROMINENCE_DB, 30 * math.log10(1 + _SIGMAS / (3 * math.sqrt(frames))))
    last = min(len(db) - _UNUSED_TOP_BINS, int(highest_hz / hertz_per_bin))
    rises = db[_LOWEST_BIN : last + 1] > db[_LOWEST_BIN - 1 : last]
    peaks = (rises[:-1] > rises[1:]).nonzero()[0] + _LOWEST_BIN
    side = _NEAR if frames >= SMOOTH_FRAMES else _WIDE
    mirrored = np.concatenate([db[side + 1 : 0 : -1], db, db[-2 : -side - 3 : -1]])
    around = frames_of(mirrored, 2 * side + 3, 1)[peaks]

    # A parabola through three bins finds the true top, which lies between bins.
    below, top, above = around[:, side : side + 3].T
    slope = below - above
    shift = 0.5 * slope / ((below - top) + (above - top))
    top = top - 0.25 * slope * np.minimum(np.maximum(shift, -0.25), 0.25)

    # The top of a side's lowest third ignores neighbouring lines; the higher side ignores a slope.
    left, right = around[:, :side], around[:, -side:]
    left.sort()
    right.sort()
    prominence = top - np.maximum(left[:, side // 3 - 1], right[:, side // 3 - 1])
    kept = prominence > least
    return Lines((peaks + shift)[kept] * hertz_per_bin, prominence[kept], least)


def strongest(lines: Lines, count: int) -> Lines:
    order = (-lines.prominence).argsort(kind="stable")
    rest_below = float(lines.prominence[order[count]]) if len(order) > count else lines.rest_below
    return Lines(lines.hertz[order[:count]], lines.prominence[order[:count]], rest_below)
