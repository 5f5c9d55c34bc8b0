"""Crops of a waveform, for the networks that learn from samples."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes.signal.spectrum import frame_squares
from stapes.util.arrays import Floats

Samples = NDArray[np.int16]
"""Scaled so that the clip's peak is `_PEAK`."""

SCORED_CROPS = 10

_PEAK = 32_767
_FAINT = 10 ** (-30 / 20)  # A crop whose peak is this far below the clip's is a pause.
_GUESSES = 1_000
_SPEED = 1.25
_GAIN_DB = 6.0
_LOUDNESS_SECONDS = 0.1


def samples_of(part: Floats) -> Samples:
    samples: Samples = np.rint(part * (_PEAK / max(float(np.abs(part).max()), 1e-9))).astype(np.int16)
    return samples


def even_crops(samples: Samples, length: int) -> Floats:
    """Their centres are spread from the clip's start to its end. Pauses are left out."""
    padded = np.pad(samples / np.float32(_PEAK), (length // 2, length - length // 2))
    starts = np.linspace(0, len(samples), SCORED_CROPS).astype(int)
    crops = np.stack([padded[start : start + length] for start in starts])
    peaks = np.abs(crops).max(axis=1)
    sounding: Floats = crops[peaks >= _FAINT * peaks.max()]
    return sounding


def random_crop(samples: Samples, length: int, rng: np.random.Generator) -> Floats:
    """A stretch that holds sound, at another speed and gain."""
    speed = _SPEED ** rng.uniform(-1, 1)
    start = _loud_place(samples, rng) - round(rng.uniform(0.25, 0.75) * length * speed)
    stretch = np.zeros(math.ceil(length * speed) + 1, np.float32)
    within = samples[max(start, 0) : start + len(stretch)]
    stretch[max(-start, 0) :][: len(within)] = within
    moments = np.arange(length) * speed
    before = moments.astype(np.intp)
    crop = stretch[before] + np.diff(stretch)[before] * (moments - before).astype(np.float32)
    scaled: Floats = crop * np.float32(10 ** (rng.uniform(-_GAIN_DB, _GAIN_DB) / 20) / _PEAK)
    return scaled


def _loud_place(samples: Samples, rng: np.random.Generator) -> int:
    """Guessing is quicker than a pass through the whole clip."""
    guesses = rng.integers(len(samples), size=_GUESSES)
    loud = guesses[np.abs(samples[guesses]) >= _FAINT * _PEAK]
    return int(loud[0] if len(loud) else np.abs(samples).argmax())


def mixed(first: Floats, second: Floats, share: float, rate: int) -> Floats:
    """Between-class learning (Tokozume et al., 2018): `share` of the mixture's loudness is the first's."""
    weights = np.array([share / _loudness(first, rate), (1 - share) / _loudness(second, rate)])
    one, other = weights / np.linalg.norm(weights)
    mixture: Floats = (one * first + other * second).astype(np.float32)
    return mixture


def _loudness(crop: Floats, rate: int) -> float:
    """The A-weighted amplitude of the loudest frame."""
    window = 2 * round(_LOUDNESS_SECONDS * rate / 2)
    weights = _a_weights(rate, window).repeat(2)
    loudest = max((squares @ weights).max() for squares in frame_squares(crop, window, window // 2))
    return float(np.sqrt(max(loudest, 1e-12)))


@cache
def _a_weights(rate: int, window: int) -> Floats:
    """IEC 61672's curve for each bin's power, up to a factor."""
    squares = np.fft.rfftfreq(window, 1 / rate) ** 2
    poles = np.array([20.6, 20.6, 107.7, 737.9, 12_194, 12_194])[:, None]
    weights: Floats = 12_194.0**4 * squares**4 / np.prod(squares + poles**2, axis=0)
    return weights
