"""The sizes of the autoencoder, and the level at which it hears a clip."""

import math

import numpy as np

from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats

RATE = 22_050
KERNEL = 7
ENCODER_WIDTHS = (1, 32, 64, 96)
DECODER_WIDTHS = (1, 64, 32, 1)
STRIDE = 8
"""Samples for each value of the latent."""
OVERHANG = 42
"""What the unpadded convolutions consume: `STRIDE * n + OVERHANG` samples give n values."""
LEAD = 40
"""The decoder's first samples depend on values before the first, so they are not used."""

GAIN_STEPS_PER_OCTAVE = 4
GAINS = range(-128, 48)
RMS = 1 / 32
"""The level at which the network hears a clip, and so the one that the quantiser's step is set against."""
_HIGHEST_PEAK = 0.5  # The last tanh cannot reach full scale.
_HARMLESS_OFFSET = 0.25  # Of the swing around it. It takes at most 2 dB of the range.


def latent_length(samples: int) -> int:
    return -(-(LEAD + samples) // STRIDE)


def centred(sound: Waveform) -> tuple[Waveform, float]:
    """The clip without a large offset, which would crowd out a faint sound; and what was taken off."""
    offset = float(np.float32(sound.samples.mean(dtype=np.float64)))
    swing = sound.samples - offset
    if abs(offset) <= _HARMLESS_OFFSET * np.abs(swing).max():
        return sound, 0.0
    return Waveform(swing, sound.rate), offset


def normalised(samples: Floats) -> tuple[Floats, int]:
    """The clip just under `RMS`, or lower if its peak needs the room; and the gain that restores it."""
    rms = math.sqrt(np.square(samples).mean(dtype=np.float64))
    needed = max(rms / RMS, float(np.abs(samples).max()) / _HIGHEST_PEAK, amplitude(GAINS[0]))
    gain = min(math.ceil(GAIN_STEPS_PER_OCTAVE * math.log2(needed)), GAINS[-1])
    return samples / amplitude(gain), gain


def amplitude(gain: int) -> float:
    return float(2 ** (gain / GAIN_STEPS_PER_OCTAVE))
