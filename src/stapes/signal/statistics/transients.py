"""The power of each band's loudest moments, from frames short enough to catch a click."""

import math
from functools import cache

import numpy as np

from stapes.signal.grid import Edges, bin_weights
from stapes.util.arrays import Floats

BANDS_PER_GROUP = 4
"""Transients are measured in groups of bands, since short frames resolve no more."""

_HOP = 64
_WINDOW = 2 * _HOP
_BATCH = 240
_CACHE_LINE = 64
_FLOOR = 1e-9


def loudest_moments(power: Floats) -> Floats:
    """The fourth-power mean over frames: close to the maximum, but no higher in a longer clip."""
    mean = float(np.einsum("tb->", power)) / power.size + 1e-30
    # Against the mean, and above a floor, fourth powers stay within single precision.
    squared = power * (1 / mean)
    squared += _FLOOR
    squared *= squared
    loudest: Floats = mean * (np.einsum("tb,tb->b", squared, squared) / len(power)) ** 0.25
    return loudest


def short_frames(samples: Floats, rate: int, edges: Edges) -> Floats:
    """The power of every whole Hann frame in each group of bands: frames by groups.

    This is the encoder's largest cost. A frame's even bins are the transform of the sum of its halves, and
    its odd bins that of their difference. At this size two matrix products are faster than NumPy's FFT.
    """
    rising, even_basis, odd_basis, weights = _tables(rate, edges)
    hops = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    power = np.empty((len(hops) - 1, weights.shape[1]), np.float32)
    work, spectra = _aligned(3, _BATCH + 1, _HOP), _aligned(_BATCH, _WINDOW)
    for first in range(0, len(power), _BATCH):
        batch = hops[first : first + _BATCH + 1]
        count = len(batch) - 1
        risen = np.multiply(batch, rising[: count + 1], out=work[0, : count + 1])
        late = np.subtract(batch[1:], risen[1:], out=work[1, :count])  # The window's halves sum to one.
        parts, folded = spectra[:count], work[2, :count]
        np.matmul(np.add(risen[:-1], late, out=folded), even_basis, out=parts[:, :_HOP])
        np.matmul(np.subtract(risen[:-1], late, out=folded), odd_basis, out=parts[:, _HOP:])
        np.matmul(np.square(parts, out=parts), weights, out=power[first : first + count])
    return power


@cache
def _tables(rate: int, edges: Edges) -> list[Floats]:
    """The window's first half, the bases of even and of odd bins, and each part's weight in each group."""
    time = np.arange(_HOP)
    rising = np.sin(np.pi * time / _WINDOW) ** 2
    bins = [np.tile(np.arange(first, _HOP, 2), 2) for first in (0, 1)]
    quarter_turns = np.repeat([0, np.pi / 2], _HOP // 2)  # Cosines, then sines.
    bases = [np.cos(2 * np.pi * np.outer(time, some) / _WINDOW + quarter_turns) for some in bins]
    groups = bin_weights(edges, rate, _WINDOW).reshape(_HOP + 1, -1, BANDS_PER_GROUP).mean(axis=2)
    scale = 2 / (_WINDOW * np.sum(rising**2 + (1 - rising) ** 2))  # So that bins sum to the mean square.
    tables = [np.tile(rising, (_BATCH + 1, 1)), *bases, scale * groups[np.concatenate(bins)]]
    return [np.positive(table, out=_aligned(*table.shape)) for table in tables]


def _aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line, so that no wide load straddles two."""
    size = math.prod(shape)
    room = np.empty(size + _CACHE_LINE, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size].reshape(shape)
