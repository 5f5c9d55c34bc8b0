"""From a spectrogram back to sound that one can listen to.

A spectrogram lacks the phases and all detail within a band. Both are found by fast Griffin-Lim
iteration: starting from noise, each round scales every band of every frame to its wanted power and
adds the frames up again, with momentum between rounds.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.signal.grid import bin_weights
from stapes.signal.rungs import FLOOR_DB, Spectrogram, Waveform
from stapes.signal.spectrum import frame_squares, taper
from stapes.util.arrays import Floats

_OVERLAP = 4
_ROUNDS = 16
_MOMENTUM = 0.9
_PIECE_SAMPLES = 1 << 16
_LOUDEST_DB = 120.0  # Keeps single precision finite whatever a packet claims.
_TINY = 1e-20


def audible(spectrogram: Spectrogram) -> Waveform:
    """Sound at the grid's rate with the spectrogram's duration and level; the same on every call."""
    grid = spectrogram.grid
    hop = -(-grid.window // _OVERLAP)
    window = _OVERLAP * hop
    weights = bin_weights(grid.edges, grid.rate, window).copy()
    weights[np.arange(len(weights)) * grid.rate / window > spectrogram.bandwidth] = 0
    coverage = weights.sum(axis=1).repeat(2)
    db = np.minimum(spectrogram.db.T, _LOUDEST_DB, dtype=np.float32)
    power = 10 ** (db / 10) * ((db > FLOOR_DB + 0.01) & weights.any(axis=0))

    samples = np.zeros(round(spectrogram.seconds * grid.rate), np.float32)
    noise = np.random.default_rng(0)
    stride = hop * max(2 * _OVERLAP, _PIECE_SAMPLES // hop)
    lead = np.zeros(0, np.float32)
    asked = reached = 0.0
    for start in range(0, len(samples), stride):
        # A piece reaches a window past each end of what is kept, and begins with the last one's end.
        kept = min(stride, len(samples) - start)
        centres = np.arange(start - window // 2, start + kept + window // 2 + hop, hop)
        guess = noise.standard_normal((len(centres) - 1) * hop + window, np.float32)
        wanted = _frames_at(power, centres / grid.hop)
        piece = _settled(guess, lead, wanted, weights, hop)
        samples[start : start + kept] = piece[window : window + kept]
        asked += float(wanted[2:-2].sum(dtype=float))
        squares = frame_squares(piece[2 * hop : -2 * hop], window, hop)
        reached += sum(float(batch.sum(axis=0) @ coverage) for batch in squares)
        lead = piece[kept : kept + window]
    if reached:
        samples *= np.sqrt(asked / reached)  # Frames that disagree in phase lose a little power.
    return Waveform(samples, grid.rate)


def _frames_at(power: Floats, positions: Floats) -> Floats:
    positions = np.clip(positions, 0, len(power) - 1)
    before = positions.astype(int)
    share = (positions - before).astype(np.float32)[:, None]
    between: Floats = power[before] * (1 - share) + power[np.minimum(before + 1, len(power) - 1)] * share
    return between


def _settled(guess: Floats, lead: Floats, wanted: Floats, weights: Floats, hop: int) -> Floats:
    """Samples that begin with `lead` and whose frames come near the wanted band powers."""
    shape = taper("hann", _OVERLAP * hop)
    back = shape * (hop / np.square(shape).sum())
    spread = (weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY)).T
    previous = None
    for _ in range(_ROUNDS):
        spectrum = np.fft.rfft(sliding_window_view(guess, len(shape))[::hop] * shape, norm="ortho")
        present = (np.square(spectrum.real) + np.square(spectrum.imag)) @ weights
        spectrum *= (np.sqrt(wanted) / np.sqrt(present + _TINY)) @ spread
        frames = (np.fft.irfft(spectrum, norm="ortho") * back).reshape(len(wanted), _OVERLAP, hop)
        summed = np.zeros((len(wanted) + _OVERLAP - 1, hop), np.float32)
        for part in range(_OVERLAP):
            summed[part : part + len(wanted)] += frames[:, part]
        current = summed.ravel()
        current[: len(lead)] = lead
        guess = current if previous is None else current + _MOMENTUM * (current - previous)
        previous = current
    return current
