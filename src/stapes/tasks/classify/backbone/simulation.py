"""Simulated everyday sound, drawn straight onto the `mel` grid: noise, hum, impacts, voices and music.

Each function gives the power in every band and frame of one training crop, at an arbitrary level. A
waveform would cost far more, and a packet of a few hundred bit/s keeps little that this leaves out.
"""

from functools import cache

import numpy as np
from numpy.random import Generator

from stapes.codecs.mel.analysis import GRID
from stapes.signal.grid import bin_weights
from stapes.tasks.classify.backbone.inputs import CROP_FRAMES
from stapes.util.arrays import Floats

_FRAMES = np.arange(CROP_FRAMES)
_TIME = _FRAMES * GRID.hop_seconds
_HERTZ = GRID.centres[:, None]
_BIN_HZ = GRID.rate / GRID.window
_WEIGHTS = bin_weights(GRID.edges, GRID.rate, GRID.window)
_BINS = _WEIGHTS.sum(axis=0)[:, None]  # In each band, and so the picture of white noise.
_PITCHES = np.geomspace(40, 2560, 6 * 96 + 1)
_FORMANTS_HZ = ((250, 750), (850, 2300), (2300, 3100), (3300, 4000), (4300, 5000))


def power_of(db: Floats | float) -> Floats:
    power: Floats = np.exp(np.multiply(db, np.log(10) / 10))
    return power


def at_db(power: Floats, db: float = 0.0) -> Floats:
    """Scaled so that its mean frame has this level."""
    scaled: Floats = power * (power_of(db) / max(power.sum(axis=0).mean(), 1e-30))
    return scaled


def noise(rng: Generator) -> Floats:
    """Steady like hiss or a fan, or swelling like traffic."""
    swell = rng.choice([0, 1.5, 4]) * _wander(rng, rng.integers(2, 12))
    by_band = np.linspace(rng.uniform(0.3, 1.5), rng.uniform(0.3, 1.5), GRID.bands)[:, None]
    return _noisy(rng, _colour(rng) * power_of(swell * by_band))


def hum(rng: Generator) -> Floats:
    """A motor, whose speed may drift."""
    drift = rng.choice([0, 0.01, 0.06]) * _wander(rng, rng.integers(2, 12))
    pitch = _log_uniform(rng, 40, 1000) * np.exp(drift)
    return _harmonics(pitch) * _colour(rng) * power_of(rng.normal(0, 5, (GRID.bands, 1)))


def impacts(rng: Generator) -> Floats:
    """Knocks or a rattle, at a steady rate or at random."""
    regularity = rng.choice([1, 1000])
    gaps = rng.gamma(regularity, 1 / regularity, 200) / _log_uniform(rng, 1.5, 25)
    moments = np.cumsum(gaps) - rng.uniform(0, gaps[0])
    strengths = power_of(rng.normal(0, rng.uniform(0, 6), len(moments)))
    hits = np.histogram(moments, CROP_FRAMES, (0, _TIME[-1]), weights=strengths)[0]
    return _noisy(rng, _colour(rng) * _ringing(hits, _log_uniform(rng, 0.1, 1)))


def voice(rng: Generator, shouting: bool = False) -> Floats:
    """Syllables: a gliding pitch under moving formants, with fricatives between them and pauses."""
    rate = rng.uniform(1.5, 5) if shouting else rng.uniform(3, 6)
    starts = np.cumsum(rng.gamma(5, 1 / 5, 48)) / rate - 1
    position = np.interp(_TIME, starts, np.arange(len(starts)))
    syllable, phase = position.astype(int), position % 1

    def gliding(low: float, high: float) -> Floats:
        line: Floats = np.interp(
            position, np.arange(2 * len(starts)) / 2, rng.uniform(low, high, 2 * len(starts))
        )
        return line

    def stepping(low: float, high: float) -> Floats:
        steps: Floats = rng.uniform(low, high, len(starts))[syllable]
        return steps

    pitch = _log_uniform(rng, 150, 700) if shouting else _log_uniform(rng, 85, 300)
    size = (pitch / 110) ** 0.25  # A higher voice has a shorter tract.
    # The glottis gives a spectrum that falls, and falls less in a raised voice.
    tract = 1 / (1 + (_HERTZ / (500 if shouting else 200)) ** 2) ** rng.uniform(0.6, 1.8)
    for low, high in _FORMANTS_HZ:
        ratio = _HERTZ / (size * gliding(low, high))
        tract = tract / ((1 - ratio**2) ** 2 + (ratio * (80 / low + 0.03)) ** 2)
    tract += _log_uniform(rng, 1e-7, 1e-4)
    melody = rng.uniform(0.05, 0.25) * _wander(rng, 8) + gliding(-0.12, 0.12)
    vowels = _harmonics(pitch * np.exp(melody)) * tract * _BINS
    onset = stepping(0, 0.5)
    opening = np.sin(np.pi * np.clip((phase - onset) / (1 - onset), 0, 1)) ** rng.uniform(1, 4)
    opening += 0.01 * (stepping(0, 1) < 0.3)  # A voiced consonant.
    vowels *= opening * power_of(stepping(-18, 0)) / vowels.sum(axis=0)
    hiss = _noisy(rng, _BINS / (1 + (np.log2(_HERTZ / stepping(1500, 6500)) / stepping(0.2, 0.7)) ** 2) ** 3)
    hiss *= (phase < onset) * power_of(stepping(-50, -12)) / hiss.sum(axis=0)
    speaking = np.repeat(rng.random(len(starts)) > 0.2, 2)[syllable]
    speech: Floats = (vowels + hiss) * speaking * power_of(4 * _wander(rng, 12, GRID.bands))[:, None]
    # Phones and recorders suppress noise, which deepens the valleys of speech too.
    return _ringing(speech, _log_uniform(rng, 0.05, 0.6)) ** rng.uniform(1, 1.3)


def crowd(rng: Generator) -> Floats:
    """Raised voices, some way off."""
    voices = [at_db(voice(rng, shouting=True), rng.uniform(-10, 0)) for _ in range(rng.integers(1, 5))]
    return _ringing(np.sum(voices, axis=0), rng.uniform(0.3, 1.5))


def music(rng: Generator) -> Floats:
    """A few parts on one beat and one scale, often with drums."""
    beat, root = rng.uniform(0.12, 0.3), _log_uniform(rng, 50, 100)
    time = _TIME + rng.uniform(0, 2)
    scale = np.add.outer(12 * np.arange(5), [0, 2, 4, 5, 7, 9, 11]).ravel()

    def notes(seconds: float) -> tuple[Floats, Floats]:
        """A random number from 0 to 1 for the note in each frame, and that note's age."""
        index, age = np.divmod(time, seconds)
        return rng.random(int(index[-1]) + 1)[index.astype(int)], age

    parts = []
    for _ in range(rng.integers(2, 7)):
        draw, age = notes(beat * rng.choice([1, 2, 2, 4, 8]))
        pitch = root * 2 ** (scale[rng.integers(22) + (7 * draw).astype(int)] / 12)
        timbre = 1 / (1 + (_HERTZ / (pitch * rng.uniform(1, 6))) ** rng.uniform(3, 7))
        parts.append(_harmonics(pitch) * _BINS * timbre * power_of(-age * rng.uniform(0, 40)))
    for _ in range(rng.integers(3)):
        draw, age = notes(beat * rng.choice([1, 2, 4]))
        parts.append(_noisy(rng, _colour(rng) * power_of(-age * rng.uniform(60, 200) - 10 * draw)))
    band = np.sum([at_db(part, rng.uniform(-10, 0)) for part in parts], axis=0)
    return _ringing(band, rng.uniform(0.2, 1.5))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _wander(rng: Generator, knots: int | np.integer, length: int = CROP_FRAMES) -> Floats:
    """A line through normally distributed points."""
    return np.interp(np.linspace(0, knots - 1, length), np.arange(knots), rng.normal(size=knots))


def _colour(rng: Generator) -> Floats:
    """A spectrum: a slope from brown to blue, with a low cut, and humps of any height."""
    slope = rng.triangular(-10, -4, 3) * np.log2(_HERTZ)
    humps = rng.uniform(0, 7) * _wander(rng, rng.integers(3, 14), GRID.bands)[:, None]
    colour: Floats = _BINS * power_of(slope + humps) / (1 + (_log_uniform(rng, 10, 600) / _HERTZ) ** 4)
    return colour


def _noisy(rng: Generator, power: Floats) -> Floats:
    """With the flicker of Gaussian noise, which is less in a band of more bins."""
    freedom = 0.6 + 0.7 * _BINS
    flickering: Floats = power * rng.gamma(freedom, 1 / freedom, (GRID.bands, CROP_FRAMES))
    return flickering


def _ringing(power: Floats, seconds: float) -> Floats:
    """With a tail that falls by 60 dB in this time."""
    tail = power_of(-60 * _TIME / seconds)
    lags = _FRAMES - _FRAMES[:, None]
    ringing: Floats = power @ np.where(lags < 0, 0, tail[lags])
    return ringing


def _harmonics(pitch: Floats) -> Floats:
    """Equal harmonics of each frame's pitch, against white noise of the same power."""
    return _combs()[:, np.searchsorted(_PITCHES[:-1], pitch)]


@cache
def _combs() -> Floats:
    bins = np.arange(len(_WEIGHTS))[:, None] * _BIN_HZ
    nearest = np.maximum(np.rint(bins / _PITCHES), 1) * _PITCHES
    lines = np.exp(-1.4 * ((bins - nearest) / _BIN_HZ) ** 2) + 2e-4  # The Hann window's main lobe.
    combs: Floats = _WEIGHTS.T @ (lines / lines.mean(axis=0)) / _BINS
    return combs
