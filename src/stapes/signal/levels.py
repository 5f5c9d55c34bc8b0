"""Sound levels as a meter gives them: IEC 61672-1 A and Fast weighting, and IEC 61260-1 third octaves.

Both filters work on spectra, so they have the standards' response at every sample rate, up to its limit.
"""

import math
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stapes.signal.grid import Edges, triangles
from stapes.signal.rungs import MIN_RATE, Digest, Spectrogram, Waveform, decibels
from stapes.util.arrays import Floats

FAST_SECONDS = 0.125
THIRD_OCTAVES: Floats = 1000 * 10 ** (np.arange(-15, 13) / 10)
"""The exact centres, in Hz, of the base-ten bands from 31.5 Hz to 16 kHz."""

_POLES_HZ = (20.598997, 107.65265, 737.86223, 12194.217)
_READINGS_A_SECOND = 200
_BATCH_SAMPLES = 1 << 17  # Blocks are transformed in batches that fit the processor's cache.
_LONGEST_SPECTRUM_SECONDS = 16
_BAND_EDGES = np.append(THIRD_OCTAVES / 10**0.05, THIRD_OCTAVES[-1] * 10**0.05)


class Levels(NamedTuple):
    """In dB against a mean square of 1."""

    laeq: float
    lafmax: float
    la90: float
    """The Fast level that is exceeded for 90% of the time."""


def a_weighting(hertz: ArrayLike) -> Floats:
    """The A filter's gain in power, which is 1 at 1 kHz."""

    def gain(squares: Floats) -> Floats:
        low, second, third, high = (squares + pole**2 for pole in _POLES_HZ)
        power: Floats = squares**4 / (low**2 * second * third * high**2)
        return power

    return gain(np.square(hertz, dtype=np.float64)) / gain(np.array(1e6))


def measure_levels(sound: Waveform) -> Levels:
    hop = round(sound.rate / _READINGS_A_SECOND)
    energies = _weighted_energies(sound, hop)
    laeq = float(decibels(energies.sum() / len(sound.samples)))
    decay = math.exp(-hop / sound.rate / FAST_SECONDS)
    inputs = (energies * ((1 - decay) / hop)).tolist()
    fast = np.array(list(accumulate(inputs, lambda held, new: held * decay + new)))
    # The detector starts from silence. That must not pass for a quiet moment, nor lower a short clip's peak.
    settled = np.sort(fast / (1 - decay ** np.arange(1, len(fast) + 1)))
    return Levels(laeq, max(laeq, float(decibels(fast.max()))), float(decibels(settled[len(fast) // 10])))


def _weighted_energies(sound: Waveform, hop: int) -> Floats:
    """The sum of the A-weighted squares in each `hop` samples. The filter is applied by overlap-save."""
    size = 1 << math.ceil(math.log2(sound.rate / 2))
    step = size * 7 // 8 // hop * hop
    margin, count = (size - step) // 2, len(sound.samples)
    # Odd reflection continues a rumble smoothly, where zeros would make a click of it.
    padded = np.zeros(-(-count // step) * step + size - step, np.float32)
    padded[margin : margin + count] = sound.samples
    reach = min(margin, count - 1)
    padded[margin - reach : margin] = 2 * sound.samples[0] - sound.samples[reach:0:-1]
    padded[margin + count : margin + count + reach] = 2 * sound.samples[-1] - sound.samples[-2::-1][:reach]
    blocks = np.lib.stride_tricks.sliding_window_view(padded, size)[::step]
    batch, energies = max(4, _BATCH_SAMPLES // size), []
    for first in range(0, len(blocks), batch):
        spectra = np.fft.rfft(blocks[first : first + batch], norm="ortho")
        spectra *= _amplitude_gains(sound.rate, size)
        weighted = np.fft.irfft(spectra, norm="ortho")[:, margin : margin + step]
        if first + batch >= len(blocks):
            weighted[-1, count - (len(blocks) - 1) * step :] = 0
        hops = weighted.reshape(len(weighted), -1, hop)
        energies.append(np.einsum("bhs,bhs->bh", hops, hops).ravel())
    return np.concatenate(energies, dtype=np.float64)[: -(-count // hop)]


@lru_cache(maxsize=8)
def _amplitude_gains(rate: int, size: int) -> Floats:
    return np.sqrt(a_weighting(np.fft.rfftfreq(size, 1 / rate))).astype(np.float32)


def third_octave_levels(sound: Waveform) -> Floats:
    """The unweighted level in each of `THIRD_OCTAVES`. NaN for a band that reaches past the bandwidth."""
    # The narrow bands need a slow fade to keep their neighbours out. The others can hear the clip's ends.
    narrow = _band_powers(sound.resampled(MIN_RATE), min(0.25, sound.seconds / 8))
    powers = np.where(THIRD_OCTAVES < 300, narrow, _band_powers(sound, 0.02))
    return np.where(_BAND_EDGES[1:] <= sound.bandwidth, decibels(powers), np.nan)


def _band_powers(sound: Waveform, fade_seconds: float) -> Floats:
    pieces = np.array_split(sound.samples, math.ceil(sound.seconds / _LONGEST_SPECTRUM_SECONDS))
    size = 1 << math.ceil(math.log2(max(len(pieces[0]), 4 * sound.rate)))
    fade = np.sin(np.linspace(0, np.pi / 2, round(fade_seconds * sound.rate), dtype=np.float32)) ** 2
    bins = np.minimum(np.ceil(_BAND_EDGES * size / sound.rate).astype(int), size // 2)
    energy = np.zeros(len(THIRD_OCTAVES))
    for piece in pieces:
        faded = piece - piece.mean()
        faded[: len(fade)] *= fade
        faded[-len(fade) :] *= fade[::-1]
        power = np.abs(np.fft.rfft(faded, size, norm="ortho")) ** 2
        energy += 2 * np.add.reduceat(power, bins, dtype=np.float64)[:-1]
    return energy / (len(sound.samples) - 2 * len(pieces) * float(np.sum(1 - fade**2)))


def estimate_laeq(heard: Digest | Spectrogram) -> float:
    """LAeq from coded bands. It is an estimate: it knows nothing of sound above `heard.bandwidth`."""
    weights = _band_weights(heard.grid.edges)
    if isinstance(heard, Spectrogram):
        return float(decibels(weights @ np.power(10, heard.db / 10, dtype=np.float64).mean(axis=1)))
    return float(decibels(weights @ 10 ** (heard.steady / 10)))


@lru_cache(maxsize=8)
def _band_weights(edges: Edges) -> Floats:
    hertz = np.linspace(edges[0], edges[-1], 8192)
    shapes = triangles(edges, hertz)
    weights: Floats = shapes @ a_weighting(hertz) / shapes.sum(axis=1)
    return weights
