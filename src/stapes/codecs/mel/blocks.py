"""The transform: a picture as blocks of 4 to 64 frames, each a two-dimensional DCT."""

from functools import cache

import numpy as np

from stapes.util.arrays import Floats, Ints

LARGEST = 6
SPAN = 1 << LARGEST
UNITS_PER_DB = 1024
ORIGIN_DB = -60.0
FAINT_DB = 1.0
"""What stays this near the floor is not sent."""
SIZE, SILENT, STEP = range(3)
"""The columns of a table of blocks, which has a row for each frame."""

_SMALLEST = 2
_TELLING_COLUMNS = 12  # The coarse shape of the spectrum is enough to choose a tiling.
_BLOCK_COST = 10.0
_KNEE = 0.44
_MEAN_WEIGHT = 1.2  # A mean is predicted from a quantised one, and so costs more than its difference shows.


@cache
def dct(length: int) -> Floats:
    """The orthonormal DCT-II, a basis vector in each row."""
    basis = np.cos(np.pi / length * np.outer(np.arange(length), np.arange(length) + 0.5))
    basis[0] /= np.sqrt(2)
    scaled: Floats = (basis * np.sqrt(2 / length)).astype(np.float32)
    return scaled


class Transform:
    """A picture on its way to blocks."""

    def __init__(self, db: Floats, floor: float) -> None:
        bands, self._frames = db.shape
        padded = np.empty((-(-self._frames // SPAN) * SPAN, bands), np.float32)
        padded[: self._frames] = db.T
        padded[self._frames :] = db[:, -4:].mean(axis=1)
        self._sounding = np.asarray((padded > floor + FAINT_DB).any(axis=1))
        self._cepstra = (padded - ORIGIN_DB) @ dct(bands).T

    def magnitudes(self, least: float) -> Floats:
        """The coefficients above `least` when every block is a whole span, in rising order."""
        magnitudes = np.abs(_residuals(self._cepstra, LARGEST)).ravel()
        return np.sort(magnitudes[magnitudes > least])

    def tiled(self, step_db: float) -> tuple[Ints, Ints]:
        """The table of blocks that suits a quantiser's step, and the values of those blocks."""
        rows, bands = self._cepstra.shape
        blocks = np.zeros((rows, 3), np.uint8)
        telling = self._cepstra[:, :_TELLING_COLUMNS] * np.float32(1 / (_KNEE * step_db))
        best = np.full(2 * rows >> _SMALLEST, np.inf)
        for size in range(_SMALLEST, LARGEST + 1):
            length = 1 << size
            silent = self._sounding.reshape(-1, length).sum(axis=1) == 0
            whole = np.where(silent, 1, _costs(telling, size))
            whole[-(-self._frames // length) :] = 0
            halves = best[::2] + best[1::2]
            if size > _SMALLEST and 0 < self._frames % length <= length // 2:
                whole[self._frames // length] = np.inf  # Half of it reaches the end, so it is not allowed.
            merged = whole <= halves
            best = np.minimum(whole, halves)
            table = blocks.reshape(-1, length, 3)
            table[merged, :, SIZE] = size
            table[merged, :, SILENT] = silent[merged, None]
        values = np.empty((rows, bands), np.int32)
        for size in range(_SMALLEST, LARGEST + 1):
            chosen = blocks[:, SIZE] == size
            basis = dct(1 << size) * (UNITS_PER_DB / 2 ** (size / 2))
            values[chosen] = (basis @ self._cepstra[chosen].reshape(-1, 1 << size, bands)).reshape(-1, bands)
        return blocks, values


def _residuals(cepstra: Floats, size: int) -> Floats:
    """The coefficients of blocks of one size, with each block's mean less the one before."""
    coefficients = dct(1 << size) @ cepstra.reshape(-1, 1 << size, cepstra.shape[1])
    coefficients[1:, 0] -= coefficients[:-1, 0].copy()
    return coefficients


def _costs(scaled: Floats, size: int) -> Floats:
    """An estimate of each block's bits and error together."""
    residuals = _residuals(scaled, size)
    residuals[0, 0] = 0  # The first mean must be sent whatever the size.
    residuals[:, 0] *= _MEAN_WEIGHT
    costs: Floats = np.log(1 + np.square(residuals)).reshape(len(residuals), -1).sum(axis=1) + _BLOCK_COST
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
