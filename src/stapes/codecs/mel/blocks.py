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

# A span may hold 31 blocks. They are numbered from the largest, so block i has the halves 2i + 1 and 2i + 2.
_SIZES = np.arange(LARGEST, _SMALLEST - 1, -1)
_HOLDING = ((SPAN + np.arange(SPAN)) >> _SIZES[:, None]) - 1  # For each size, the block that holds a frame.
_BLOCK_SIZES = _SIZES.repeat(SPAN >> _SIZES)
_MEMBERS = np.equal.outer(_HOLDING, np.arange(len(_BLOCK_SIZES))).astype(np.float32)
_COVERS = _MEMBERS.sum(axis=0)  # Frames by blocks.
_STARTS = _COVERS.argmax(axis=0)
_MIDDLES = np.where(_BLOCK_SIZES > _SMALLEST, _STARTS + (1 << _BLOCK_SIZES) // 2, _STARTS)


@cache
def dct(length: int) -> Floats:
    """The orthonormal DCT-II, a basis vector in each row."""
    basis = np.cos(np.pi / length * np.outer(np.arange(length), np.arange(length) + 0.5))
    basis[0] /= np.sqrt(2)
    scaled: Floats = (basis * np.sqrt(2 / length)).astype(np.float32)
    return scaled


@cache
def _span_transforms() -> list[Floats]:
    """What a span's frames are multiplied by, for blocks of each size.

    The first gives their values. The second gives their coefficients, with each mean less the one before.
    The third gives what the next span's first mean must lose.
    """
    bases = np.array([np.kron(np.eye(SPAN >> size), dct(1 << size)) for size in _SIZES.tolist()])
    residuals = bases.copy()
    for basis, length in zip(residuals, 1 << _SIZES, strict=True):
        basis[::length] = _MEAN_WEIGHT * np.diff(basis[::length], axis=0, prepend=0)
    carried = _MEAN_WEIGHT * bases[np.arange(len(bases)), -(1 << _SIZES)]
    values = bases * UNITS_PER_DB / 2 ** (_SIZES[:, None, None] / 2)
    tables = [values, residuals.reshape(-1, SPAN).T, carried.T]
    return [np.ascontiguousarray(table, np.float32) for table in tables]


class Transform:
    """A picture on its way to blocks."""

    def __init__(self, db: Floats, floor: float) -> None:
        bands, frames = db.shape
        padded = np.empty((-(-frames // SPAN) * SPAN, bands), np.float32)
        padded[:frames] = db.T
        padded[frames:] = padded[frames - 4 : frames].sum(axis=0) / 4
        self._frames_in_last_span = (frames - 1) % SPAN + 1
        self._silent = (padded > floor + FAINT_DB).any(axis=1).reshape(-1, SPAN) @ _COVERS == 0
        padded -= ORIGIN_DB
        self._cepstra = (padded @ dct(bands).T).reshape(-1, SPAN, bands)

    def magnitudes(self) -> Floats:
        """The sizes of the coefficients when every block is a whole span, in no order."""
        coefficients = dct(SPAN) @ self._cepstra
        coefficients[1:, 0] = coefficients[1:, 0] - coefficients[:-1, 0]
        magnitudes: Floats = np.abs(coefficients, out=coefficients).ravel()
        return magnitudes

    def tiled(self, step_db: float) -> tuple[Ints, Ints]:
        """The table of blocks that suits a quantiser's step, and the values of those blocks."""
        costs = self._costs(step_db)
        best = costs.T.copy()
        for depth in reversed(range(len(_SIZES) - 1)):
            first = (1 << depth) - 1
            wholes, halves = best[first : 2 * first + 1], best[2 * first + 1 : 4 * first + 3]
            np.minimum(wholes, halves[::2] + halves[1::2], out=wholes)
        # A frame goes to the largest block that is no worse than its halves.
        kinds = (costs == best.T) * (2 * _BLOCK_SIZES + self._silent)
        sizes, silent = np.divmod(kinds.take(_HOLDING, axis=1).max(axis=1), 2)
        blocks = np.zeros((sizes.size, 3), np.uint8)
        blocks[:, SIZE], blocks[:, SILENT] = sizes.ravel(), silent.ravel()
        values = _span_transforms()[0][LARGEST - sizes, np.arange(SPAN)] @ self._cepstra
        return blocks, values.astype(np.int32).reshape(len(blocks), -1)

    def _costs(self, step_db: float) -> Floats:
        """An estimate of each block's bits and error together: spans by blocks."""
        _, to_residuals, to_carried = _span_transforms()
        telling = self._cepstra[:, :, :_TELLING_COLUMNS].transpose(2, 0, 1).copy()
        telling *= 1 / (_KNEE * step_db)
        residuals = (telling.reshape(-1, SPAN) @ to_residuals).reshape(*telling.shape[:2], -1)
        residuals[:, 1:, ::SPAN] -= telling[:, :-1] @ to_carried
        residuals[:, 0, ::SPAN] = 0  # The first mean must be sent whatever the size.
        residuals *= residuals
        residuals += 1
        each = np.log(residuals, out=residuals).sum(axis=0)
        costs: Floats = each @ _MEMBERS.reshape(-1, len(_STARTS)) + _BLOCK_COST
        costs[self._silent] = 1
        costs[-1, self._frames_in_last_span <= _MIDDLES] = np.inf  # Half of the block would reach the end.
        costs[-1, self._frames_in_last_span <= _STARTS] = 0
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
