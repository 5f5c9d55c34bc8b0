"""Changes that leave a machine as it was: of gain, of speed, and of the microphone."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.signal.rungs import Digest
from stapes.signal.statistics.digest import DIGEST_GRID
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.tasks.detect.spectra import bands_of
from stapes.util.arrays import Floats, Ints

MOST_GAIN_DB = 5.0
SIZEABLE_DB = 2.0
SIZEABLE_SPEED = 0.0125
"""A smaller change of gain or speed is neither named nor accepted as an excuse."""
SLIP = 0.06
"""Load and mains move a motor's speed by less than this. A larger change is another operating state."""

_SPEEDS = np.exp(np.unique(np.concatenate([np.arange(-12, 13) * 0.005, np.arange(-25, 26) * 0.01]).round(3)))
_SAME_SPEED = int(_SPEEDS.searchsorted(1))
# A change of speed must shrink the misfit to this share, since a free parameter always shrinks it a little.
_HANDICAPS = np.select([_SPEEDS == 1, np.abs(np.log(_SPEEDS)) <= SLIP], [1.0, 0.85], 0.3)
_PEAK_ERROR = 0.25  # Of the spectrum's curvature.
_COARSEST_DB = 1.2
_RESPONSE_TERMS = 10
_MOST_RESPONSE_DB = 6.0
_WIDEST_RESPONSE_DB = 5.0
_LEAST_SENSITIVITY_DB = 0.75


class Fit(NamedTuple):
    gain: float
    speed: float
    rest: Floats
    """The change that these two leave unexplained, in dB."""

    @property
    def is_sizeable(self) -> bool:
        return abs(self.gain) >= SIZEABLE_DB or abs(self.speed - 1) >= SIZEABLE_SPEED


def fit_gain_and_speed(heard: Floats, reference: Floats, weights: Floats, precision: float) -> Fit:
    """The arrays are rows of `spectra`. The smallest digests are too coarse to show a speed."""
    bands = bands_of(reference)
    below, share = _warps(bands)
    # Speeds by values: the reference as it would be at each.
    warped = (reference[1:] - reference[:-1]).take(below)
    warped *= share
    warped += reference.take(below)
    changes = heard - warped
    weights = weights / weights.sum()
    best = _SAME_SPEED
    if precision <= _COARSEST_DB:
        shares = weights / weights[:bands].sum()
        shares[bands:] = 0  # Only the steady spectrum is fine enough to show a speed.
        misfits = np.square(changes, out=warped).dot(shares) - changes.dot(shares) ** 2
        best = int(((misfits + 1e-3) / _HANDICAPS).argmin())
    change = changes[best]
    order = change.argsort()
    middle = change.item(order[weights[order].cumsum().searchsorted(0.5)])
    gain = min(max(middle, -MOST_GAIN_DB), MOST_GAIN_DB)
    rest = change - gain
    if best != _SAME_SPEED:  # Where a tone lies within its band is not known, so peaks move inexactly.
        steady = heard[:bands] - change[:bands]
        edged = np.concatenate([steady[:1], steady, steady[-1:]])
        error = _PEAK_ERROR * np.abs(edged[2:] + edged[:-2] - 2 * steady)
        rest[:bands] -= rest[:bands].clip(-error, error)
    return Fit(gain, _SPEEDS.item(best), rest)


def microphone_response(fit: Fit, weights: Floats) -> Floats | None:
    """The nearest smooth filter, less the gain, if another microphone or mounting could have brought it.

    A filter moves both spectra alike. It moves most bands, where early damage rings in a few.
    """
    basis = _smooth(bands_of(fit.rest))
    weighted = basis.T * np.sqrt(weights)
    response: Floats = basis @ np.linalg.solve(weighted @ basis, weighted @ fit.rest)
    sizes = np.abs(response + fit.gain)
    is_small = sizes.max() <= _MOST_RESPONSE_DB and response.max() - response.min() <= _WIDEST_RESPONSE_DB
    return (
        response if is_small and 2 * np.count_nonzero(sizes >= _LEAST_SENSITIVITY_DB) > len(sizes) else None
    )


def undone(clip: Digest, fit: Fit, response: Floats | None) -> Digest:
    """The clip as it would have been without the fit's gain and speed, and the filter."""
    bands = bands_of(fit.rest)
    hertz = DIGEST_GRID.centres[:bands]
    gain = fit.gain if response is not None or abs(fit.gain) >= SIZEABLE_DB else 0
    steady, transient = clip.steady.copy(), clip.transient.copy()
    for levels in (steady, transient):
        unfiltered = levels[:bands] - gain - (0 if response is None else response[:bands])
        levels[:bands] = np.interp(hertz * fit.speed, hertz, unfiltered)
    tones, impacts = (replace(lines, hertz=lines.hertz / fit.speed) for lines in (clip.tones, clip.impacts))
    return replace(clip, steady=steady, transient=transient, tones=tones, impacts=impacts)


def _positions(bands: int) -> Ints:
    """The band at which each value of a row lies."""
    return np.concatenate([np.arange(bands), np.arange(2, bands, BANDS_PER_GROUP)])


@cache
def _smooth(bands: int) -> Floats:
    terms = np.arange(max(3, _RESPONSE_TERMS * bands // DIGEST_GRID.bands))
    basis: Floats = np.cos(np.pi * (_positions(bands)[:, None] + 0.5) * terms / bands)
    return basis


@cache
def _warps(bands: int) -> tuple[Ints, Floats]:
    """Speeds by values: between which two values of a row each one lay before, and how near the second."""
    hertz = DIGEST_GRID.centres[_positions(bands)]
    places = []
    for part in np.split(np.arange(len(hertz)), [bands]):
        place = np.interp(hertz[part] / _SPEEDS[:, None], hertz[part], part)
        places.append(np.minimum(place, part[-1] - 1e-9))
    below, share = np.divmod(np.hstack(places), 1)
    return below.astype(np.intp), share
