"""The power of each band's loudest moments, from frames short enough to catch a click."""

from functools import cache

import numpy as np

from stapes.signal.grid import Edges, bin_weights
from stapes.signal.spectrum import band_blocks
from stapes.util.arrays import Floats

BANDS_PER_GROUP = 4
"""Transients are measured in groups of bands, since short frames resolve no more."""

_HOP = 64
_WINDOW = 2 * _HOP
_STRIDE = 8  # A frame is so many interleaved combs
_TEETH = _WINDOW // _STRIDE  # of so many samples.
_BATCH = 528  # Hops. Rows of a power of two would collide in the cache.
_FLOOR = 1e-9


def loudest_moments(power: Floats) -> Floats:
    """The fourth-power mean of bands by frames: close to the maximum, but no higher in a longer clip."""
    mean = float(power.sum()) / power.size + 1e-30
    # Against the mean, and above a floor, fourth powers stay within single precision.
    squared = power * (1 / mean)
    squared += _FLOOR
    squared *= squared
    loudest: Floats = mean * (np.vecdot(squared, squared) / power.shape[1]) ** 0.25
    return loudest


def short_frames(samples: Floats, rate: int, edges: Edges) -> Floats:
    """The power of every whole Hann frame in each group of bands: groups by frames.

    This is the encoder's largest cost. At this size an FFT whose two stages are matrix products, with a
    frame in each column, is faster than NumPy's.
    """
    of_combs, across_combs, blocks = _tables(rate, edges)
    hops = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    power = np.empty(((len(edges) - 2) // BANDS_PER_GROUP, len(hops) - 1), np.float32)
    room = np.empty(2 * _WINDOW * min(_BATCH, len(hops)), np.float32)
    for first in range(0, power.shape[1], _BATCH - 1):
        batch = hops[first : first + _BATCH]
        count = len(batch)
        frames, combs = room[: 2 * _WINDOW * count].reshape(2, _WINDOW, count)
        frames[:_HOP] = batch.T
        # A frame's second half is the next one's first. The last column is no frame, but keeps rows adjacent.
        room[batch.size : 2 * batch.size - 1] = room[1 : batch.size]
        frames[-1, -1] = 0
        np.matmul(of_combs, _dealt(frames, _STRIDE), out=_dealt(combs, _STRIDE))
        np.matmul(across_combs, combs.reshape(_TEETH // 2, -1, count), out=_dealt(frames, _TEETH // 2))
        real, imaginary = np.square(frames, out=frames).reshape(2, _HOP, count)
        real += imaginary
        for bins, groups, weights in blocks:
            np.matmul(weights.T, real[bins, :-1], out=power[groups, first : first + count - 1])
    return power


def _dealt(rows: Floats, hands: int) -> Floats:
    """A view in which matrix `i` holds every row whose index leaves the remainder `i`."""
    return rows.reshape(-1, hands, rows.shape[1]).swapaxes(0, 1)


@cache
def _tables(rate: int, edges: Edges) -> tuple[Floats, Floats, list[tuple[slice, slice, Floats]]]:
    """The two stages, and each bin's weight in each group.

    The first stage is each comb's windowed real DFT, in pairs of rows: bins 0 and 8, then the cosine and sine
    of bins 1 to 7. The second makes eight of the frame's bins from one pair of each comb.
    """
    time = np.arange(_WINDOW).reshape(_TEETH, _STRIDE)
    window = np.sin(np.pi * time / _WINDOW) ** 2
    turns = 2 * np.pi * np.outer(np.arange(_TEETH // 2), np.arange(_TEETH)) / _TEETH
    basis = np.stack([np.cos(turns), np.sin(turns)], axis=1).reshape(_TEETH, _TEETH)
    basis[1] = (-1) ** np.arange(_TEETH)
    every = np.arange(_HOP)  # The highest bin lies above all bands.
    pairs = np.minimum(every % _TEETH, -every % _TEETH) % (_TEETH // 2)
    bins = np.array([every[pairs == pair] for pair in range(_TEETH // 2)])
    phases = 2 * np.pi * bins[:, :, None, None] * time / _WINDOW
    wanted = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
    inverse = np.linalg.inv(basis).reshape(_TEETH, -1, 2)
    second = np.einsum("pbtc,tph->pbhc", wanted, inverse).reshape(len(bins), 2 * _STRIDE, -1)
    groups = bin_weights(edges, rate, _WINDOW).reshape(_HOP + 1, -1, BANDS_PER_GROUP).mean(axis=2)
    scale = 2 / (_WINDOW * np.sum(window**2))  # So that bins sum to the mean square.
    first = np.ascontiguousarray(basis * window.T[:, None], np.float32)
    return first, np.ascontiguousarray(second, np.float32), band_blocks(scale * groups[bins.T.ravel()])
