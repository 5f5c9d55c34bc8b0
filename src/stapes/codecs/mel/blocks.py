"""The transform: a picture as blocks of 1 to 64 frames, each a two-dimensional DCT."""

from functools import cache

import numpy as np

from stapes.arrays import Bools, Floats, Ints

LARGEST = 6
SPAN = 1 << LARGEST
UNITS_PER_DB = 1024
ORIGIN_DB = -60.0
SIZE, SILENT, STEP = range(3)
"""The columns of a table of blocks, which has a row for each frame."""

_SMALLEST = 1
_BLOCK_COST = 3.0
_KNEE = 0.4


@cache
def dct(length: int) -> Floats:
    """The orthonormal DCT-II, a basis vector in each row."""
    basis = np.cos(np.pi / length * np.outer(np.arange(length), np.arange(length) + 0.5))
    basis[0] /= np.sqrt(2)
    scaled: Floats = (basis * np.sqrt(2 / length)).astype(np.float32)
    return scaled


class Candidates:
    """A picture transformed at every block size, from which the cheapest tiling is chosen."""

    def __init__(self, db: Floats, floor: float) -> None:
        self.bands, self.frames = db.shape
        padded = np.empty((-(-self.frames // SPAN) * SPAN, self.bands), np.float32)
        padded[: self.frames] = db.T
        padded[self.frames :] = db[:, -4:].mean(axis=1)
        self._sounding: Bools = padded.max(axis=1) > floor + 1
        cepstra = (padded - ORIGIN_DB) @ dct(self.bands).T
        self._coefficients = {
            size: dct(1 << size) @ cepstra.reshape(-1, 1 << size, self.bands)
            for size in range(_SMALLEST, LARGEST + 1)
        }

    def tiled(self, step_db: float) -> tuple[Ints, Ints]:
        """The table of blocks that suits a quantiser's step, and the values of those blocks."""
        rows = len(self._sounding)
        blocks = np.zeros((rows, 3), np.uint8)
        best = np.full(rows >> _SMALLEST << 1, np.inf)
        for size in self._coefficients:
            silent = ~self._sounding.reshape(-1, 1 << size).any(axis=1)
            whole = np.where(silent, 1, self._costs(size, step_db))
            starts = np.arange(0, rows, 1 << size)
            whole[starts >= self.frames] = 0
            if size > _SMALLEST:
                whole[starts + (1 << size - 1) >= self.frames] = np.inf
            halves = best[::2] + best[1::2]
            merged = whole <= halves
            best = np.minimum(whole, halves)
            table = blocks.reshape(-1, 1 << size, 3)
            table[merged, :, SIZE] = size
            table[merged, :, SILENT] = silent[merged, None]
        values = np.zeros((rows, self.bands), np.int32)
        for size, coefficients in self._coefficients.items():
            chosen = blocks[:, SIZE] == size
            values[chosen] = coefficients.reshape(rows, -1)[chosen] * (UNITS_PER_DB / 2 ** (size / 2))
        return blocks, values

    def _costs(self, size: int, step_db: float) -> Floats:
        """An estimate of each block's bits and error together."""
        scaled = self._coefficients[size] * np.float32(1 / (_KNEE * step_db))
        scaled[1:, 0] = np.diff(scaled[:, 0], axis=0)
        np.square(scaled, out=scaled)
        scaled += 1
        costs: Floats = np.log(scaled, out=scaled).reshape(len(scaled), -1).sum(axis=1) + _BLOCK_COST
        return costs


def restored(blocks: Ints, values: Ints, frames: int, floor: float) -> Floats:
    """The picture, bands by frames in dB, that decoded blocks stand for."""
    bands = values.shape[1]
    cepstra = values.astype(np.float32) / UNITS_PER_DB
    silent = np.zeros(len(values), bool)
    start = 0
    while start < frames:
        length = 1 << int(blocks[start, SIZE])
        rows = slice(start, start + length)
        cepstra[rows] = dct(length).T @ cepstra[rows] * length**0.5
        silent[rows] = blocks[start, SILENT]
        start += length
    db = cepstra @ dct(bands) + ORIGIN_DB
    db[silent] = floor
    return np.maximum(db[:frames].T, floor)
