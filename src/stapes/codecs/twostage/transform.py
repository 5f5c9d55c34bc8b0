"""The latent as blocks of DCT coefficients, and back.

Blocks last about a second. They overlap a little and are cross-faded, since the DCT's quantisation
errors gather at a block's ends, where they would click.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.codecs.twostage.lossless import MAX_VALUE
from stapes.util.arrays import Floats, Ints

_BLOCK = 2_751
_OVERLAP = 64
_FADE_IN = np.sin(np.pi / 2 * (np.arange(_OVERLAP) + 0.5) / _OVERLAP) ** 2


def block_shape(length: int) -> tuple[int, int]:
    """How many equal blocks cover a latent of this length, and their size."""
    hops = length - _OVERLAP
    count = max((hops + _BLOCK // 2) // _BLOCK, 1)
    return count, -(-hops // count) + _OVERLAP


def to_coefficients(latent: Floats) -> Floats:
    """Each block's orthonormal DCT of type II."""
    count, size = block_shape(len(latent))
    filled = np.pad(latent.astype(np.float64), (0, count - 1), "edge")
    blocks = sliding_window_view(filled, size)[:: size - _OVERLAP][:count]
    coefficients: Floats = (np.fft.rfft(blocks, 2 * size)[:, :size] * _twiddles(size).conj()).real
    return coefficients


def quantised(coefficients: Floats, level: int, floor: bool = False) -> Ints:
    rounded = (np.floor if floor else np.rint)(coefficients * 2**level)
    values: Ints = rounded.clip(-MAX_VALUE, MAX_VALUE).astype(np.int32)
    return values


def to_latent(coefficients: Floats, length: int) -> Floats:
    size = coefficients.shape[1]
    blocks = np.fft.ifft(coefficients * _twiddles(size), 2 * size, norm="forward")[:, :size].real
    blocks[1:, :_OVERLAP] = blocks[1:, :_OVERLAP] * _FADE_IN + blocks[:-1, -_OVERLAP:] * _FADE_IN[::-1]
    return np.append(blocks[:, :-_OVERLAP], blocks[-1, -_OVERLAP:])[:length].astype(np.float32)


def _twiddles(size: int) -> np.ndarray:
    """What turns a Fourier transform of twice the size into the DCT."""
    index = np.arange(size)
    twiddles: np.ndarray = np.exp(0.5j * np.pi * index / size) * np.sqrt(np.where(index, 2, 1) / size)
    return twiddles
