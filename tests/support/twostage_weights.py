"""Twostage weights that really work, fitted in a few seconds on simulated sound."""

from dataclasses import replace
from functools import cache

import numpy as np

from stapes.codecs.twostage.geometry import OVERHANG, RATE, STRIDE, normalised
from stapes.papers.two_stage.codec_training.presets import PRESETS

QUICK = PRESETS["quick"]
TINY_PRESET = replace(
    QUICK, window=16 * STRIDE + OVERHANG, batch_size=6, steps=150, recipe=replace(QUICK.recipe, epochs=1)
)


def rumble(seconds, rate=RATE, seed=0):
    """Noise that lies mostly below 1 kHz, where the codec carries it."""
    count = round(seconds * rate)
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=count))
    samples = np.fft.irfft(spectrum / (1 + (np.fft.rfftfreq(count, 1 / rate) / 700) ** 4), count)
    return (0.1 * samples / samples.std()).astype(np.float32)


@cache
def tiny_weights(seed=0):
    """An `Archive`. Its `save(path)` makes a file for `--weights`."""
    from stapes.nn.training import Training
    from stapes.papers.two_stage.codec_training.fit import fit

    clips = [normalised(rumble(1, seed=number))[0] for number in range(3)]
    return fit(clips, TINY_PRESET, Training(device="cpu", seed=seed))
