"""Finding narrow lines in an averaged spectrum: tones in the sound's, impact rates in its envelope's."""

import numpy as np

from stapes.signal.rungs import Lines
from stapes.util.arrays import Floats

LEAST_PROMINENCE_DB = 3.0

_SIDE = np.arange(2, 11)  # The bins on either side of a peak that make up its surroundings.
_SIDES = np.outer(_SIDE, [-1, 1])[:, :, None]
_LOWEST_BIN = 3
_SIGMAS = 6.0
_FEWEST_FRAMES = 3  # With fewer, a peak's surroundings are too uncertain.


def find_lines(power: Floats, hertz_per_bin: float, frames: float, highest_hz: float) -> Lines:
    """The peaks that chance cannot explain in the mean of `frames` independent spectra, lowest first."""
    if frames < _FEWEST_FRAMES:
        return Lines.unknown()
    db = 10 * np.log10(power + (1e-9 * power.max() + 1e-30))  # Rounding noise makes no lines.
    # The cube root of a mean of noise powers is close to normal, with a deviation of 1 / (3 sqrt(frames)).
    least = max(LEAST_PROMINENCE_DB, 30 * float(np.log10(1 + _SIGMAS / (3 * np.sqrt(frames)))))
    last = min(len(db) - 1 - _SIDE[-1], int(highest_hz / hertz_per_bin))
    inner = db[_LOWEST_BIN:last]
    is_peak = (inner > db[_LOWEST_BIN - 1 : last - 1]) & (inner >= db[_LOWEST_BIN + 1 : last + 1])
    peaks = np.flatnonzero(is_peak) + _LOWEST_BIN

    # A parabola through three bins finds the true top, which lies between bins.
    below, top, above = db[peaks - 1], db[peaks], db[peaks + 1]
    shift = 0.5 * (below - above) / ((below - top) + (above - top))
    top -= 0.25 * (below - above) * shift.clip(-0.25, 0.25)

    # The third lowest bin of a side ignores neighbouring lines; the higher side ignores a slope.
    sides = db.take(np.abs(_SIDES + peaks))
    kept = np.flatnonzero((sides < top - least).sum(axis=0).min(axis=0) >= 3)
    surroundings = np.sort(sides[:, :, kept], axis=0)[2].max(axis=0)
    return Lines((peaks + shift)[kept] * hertz_per_bin, top[kept] - surroundings, least)


def fundamentals(lines: Lines, tolerance_hz: float) -> Lines:
    """One line for each harmonic series: its first member's rate, with its highest member's prominence."""
    rates: list[float] = []
    prominences: list[float] = []
    reached: list[int] = []
    for hertz, prominence in zip(lines.hertz.tolist(), lines.prominence.tolist(), strict=True):
        for series, rate in enumerate(rates):
            multiple = round(hertz / rate)
            # A series may skip two harmonics, as the weak ones come and go.
            if 0 < multiple - reached[series] <= 3 and abs(hertz - multiple * rate) <= tolerance_hz:
                rates[series], reached[series] = hertz / multiple, multiple
                prominences[series] = max(prominences[series], prominence)
                break
        else:
            rates.append(hertz)
            prominences.append(prominence)
            reached.append(1)
    return Lines(np.array(rates), np.array(prominences), lines.rest_below)


def strongest(lines: Lines, count: int) -> Lines:
    order = np.argsort(-lines.prominence, kind="stable")
    rest_below = float(lines.prominence[order[count]]) if len(order) > count else lines.rest_below
    return Lines(lines.hertz[order[:count]], lines.prominence[order[:count]], rest_below)
