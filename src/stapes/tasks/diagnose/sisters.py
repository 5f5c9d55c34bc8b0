"""Which of several like machines sounds unlike the others. docs/methods/sisters.md gives the method.

A microphone's gain and mounting filter the sound, and so add a smooth curve to every spectrum in dB. Three
things are free of that curve: a spectrum's fine shape, how far each band's loudest moments stand above its
mean, and how clearly impacts repeat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import Digest, decibels
from stapes.signal.statistics.digest import DIGEST_GRID, usable_bands
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.util.arrays import Floats, median

FEWEST = 4
"""With fewer machines, the others cannot show how much sisters usually differ."""

_SMOOTH_BANDS = 2
_ENOUGH = 100  # Others to compare with.
_TIMES_USUAL = 1.6
_SHAPE_DB, _BURSTS_DB = 0.3, 0.6  # About what chance leaves between twins.
_IMPACTS_DB, _TONE_DB = 10, 8
_TONE_BANDS = 3  # How far a sister's own speed may have moved the same tone.
_CALM = "it does not stand out"
_SPEEDS = np.exp(np.arange(-40, 41) * 0.0025)
_SPEED_MISFIT = 0.7  # Another speed must shrink the misfit to this share, beyond what chance does.


@dataclass(frozen=True)
class Profile:
    """The medians over some clips of one machine, so that a passing sound does not count."""

    shape: Floats
    bursts: Floats
    impacts: float
    """The prominence of its strongest impact rate, or what its digests may have left out. NaN if unknown."""
    impacts_hz: float

    @classmethod
    def of(cls, digests: Sequence[Digest]) -> Self:
        clips = DigestBatch.of(digests)
        bands, lines = usable_bands(float(clips.bandwidth.min())), clips.impacts
        steady = clips.steady[:, :bands]
        means = decibels((10 ** (steady / 10)).reshape(len(clips), -1, BANDS_PER_GROUP).mean(axis=2))
        bursts = median(clips.transient[:, :bands:BANDS_PER_GROUP] - means)
        strongest = sorted(
            (own[0], rates[0]) if count else (rest_below, 0)
            for count, rates, own, rest_below in zip(*(part.tolist() for part in lines[:4]), strict=True)
        )
        prominence, hertz = strongest[(len(strongest) - 1) // 2]
        shape = median(steady - steady @ _smoothing(bands))
        return cls(shape, bursts, prominence if prominence < np.inf else np.nan, hertz)


class Difference(NamedTuple):
    size: float
    """Above 1, the machine stands out."""
    text: str


def compare(profiles: Sequence[Profile]) -> list[Difference]:
    """For each of at least `FEWEST` machines, its greatest difference from the others."""
    shapes, bursts = (_table([getattr(each, part) for each in profiles]) for part in ("shape", "bursts"))
    impacts, differences = np.array([each.impacts for each in profiles]), []
    padded = np.pad(shapes, ((0, 0), (_TONE_BANDS, _TONE_BANDS)), mode="edge")
    peaks = sliding_window_view(padded, 2 * _TONE_BANDS + 1, axis=1).max(axis=2)
    for at, profile in enumerate(profiles):
        others = np.delete(np.arange(len(profiles)), at)[:: len(profiles) // _ENOUGH + 1]
        ratios = _apart(shapes[at], shapes[others], _SHAPE_DB), _apart(bursts[at], bursts[others], _BURSTS_DB)
        size = float(np.sqrt(np.mean(np.square(ratios)))) / _TIMES_USUAL
        found, calm = [Difference(size, "its peaks and knocks differ more than its sisters' do")], _CALM
        if size > 1 and (change := _speed(shapes[at], median(shapes[others])) - 1):
            pace = f"{100 * abs(change):.1f}% {'faster' if change > 0 else 'slower'}"
            found, calm = (
                [Difference(0.0, "")],
                f"it runs {pace} than its sisters: only tones and impacts are compared",
            )
        found.append(_tone(shapes[at], median(peaks[others])))
        known = impacts[others][np.isfinite(impacts[others])]
        if profile.impacts_hz and len(known) >= FEWEST - 1:
            excess = profile.impacts - float(median(known))
            text = f"impacts at {profile.impacts_hz:.3g} Hz stand {excess:.0f} dB higher than in its sisters"
            found.insert(0, Difference(excess / _IMPACTS_DB, text))
        reasons = "; ".join(each.text for each in found if each.size > 1)
        differences.append(Difference(max(found).size, reasons or calm))
    return differences


@cache
def _smoothing(bands: int) -> Floats:
    """The matrix that puts a spectrum under a Gaussian, with its end bands repeated."""
    reach = 4 * _SMOOTH_BANDS
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / _SMOOTH_BANDS) ** 2)
    padded = np.pad(np.eye(bands), ((0, 0), (reach, reach)), mode="edge")
    return np.asarray(sliding_window_view(padded, len(weights), axis=1) @ (weights / weights.sum()))


def _table(curves: Sequence[Floats]) -> Floats:
    """The bands that all have."""
    bands = min(map(len, curves))
    return np.array([curve[:bands] for curve in curves])


def _tone(shape: Floats, usual_peaks: Floats) -> Difference:
    """One band is lost in a mean over all, however loud it is."""
    band = int(np.argmax(excess := shape - usual_peaks))
    hertz = float(f"{DIGEST_GRID.centres[band]:.2g}")
    text = f"a tone near {hertz:,.0f} Hz stands {excess[band]:.0f} dB higher than in its sisters"
    return Difference(float(excess[band]) / _TONE_DB, text)


def _speed(shape: Floats, usual: Floats) -> float:
    """Its speed over its sisters', if that explains where its peaks are, and otherwise 1."""
    hertz = DIGEST_GRID.centres[: len(shape)]
    misfits = [np.mean((shape - np.interp(hertz / speed, hertz, usual)) ** 2) for speed in _SPEEDS]
    best = int(np.argmin(misfits))
    return float(_SPEEDS[best]) if misfits[best] < _SPEED_MISFIT * np.mean((shape - usual) ** 2) else 1


def _apart(own: Floats, others: Floats, chance: float) -> float:
    """Its median distance from the others over their RMS distance from each other, as a mean over bands."""
    usual = np.sqrt(2 * others.var(axis=0, ddof=1) + chance**2)
    return float(np.mean(median(np.abs(others - own)) / usual))
