"""The lines of many clips as arrays, so that all of them can be compared at once."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes.signal.rungs import Lines
from stapes.signal.statistics.impacts import ENVELOPE_RATE, mirrored
from stapes.util.arrays import Floats, Ints

# Two lines are the same one if they differ by up to a share of their frequency plus a knee in Hz.
_MATCHING = {"tones": (0.01, 400.0), "impacts": (0.02, 25.0)}
_CELLS = 640  # Each is half that share wide.
_EVERY_ROW = np.arange(_CELLS)
_NEAR = np.arange(-2, 3)[:, None]
_ROUNDING_DB = 1.0
_HIGHEST_PROMINENCE_DB = 100.0
_MOST_AT_ONCE = 1 << 18


class LineTable(NamedTuple):
    cells: Ints
    """Where each line is: ranks by clips."""
    prominences: Floats
    ceilings: NDArray[Any]
    """The most that a clip has, or may have left out: rows by clips."""
    rows: Ints
    """Each cell's row."""
    folded: NDArray[np.bool_]
    foldings: frozenset[bool]

    @classmethod
    def of(cls, part: Literal["tones", "impacts"], clips: Sequence[Lines]) -> Self:
        counts = [len(lines.hertz) for lines in clips]
        cells = np.zeros((max(counts), len(clips)), np.intp)
        prominences = np.zeros(cells.shape, np.float32)
        ceilings = np.empty((_CELLS, len(clips)), np.float32)
        ceilings[:] = [min(lines.rest_below, _HIGHEST_PROMINENCE_DB) for lines in clips]
        if cells.size:
            clip, rank = (np.arange(len(cells)) < np.array(counts)[:, None]).nonzero()
            hertz = np.concatenate([lines.hertz for lines in clips])
            prominences[rank, clip] = db = np.concatenate([each.prominence for each in clips], dtype="f4")
            cells[rank, clip] = places = _cells(part, hertz)
            if part == "impacts":
                line, multiple = _harmonics(hertz, clips)
                places, clip, db = _cells(part, mirrored(hertz[line] * multiple)), clip[line], db[line]
            spread = (places + _NEAR) * len(clips) + clip
            np.maximum.at(ceilings.ravel(), spread.T.ravel(), db.repeat(len(_NEAR)))
        folded = [lines.folded for lines in clips]
        return cls(cells, prominences, ceilings, _EVERY_ROW, np.array(folded), frozenset(folded))

    def compacted(self) -> Self:
        """The same in less memory: most rows repeat the one before, and packets hold whole decibels."""
        differs = np.concatenate([[True], (self.ceilings[1:] != self.ceilings[:-1]).any(axis=1)])
        ceilings = self.ceilings[differs]
        whole = ceilings.astype(np.uint8)
        rows = (differs.cumsum() - 1).astype(np.uint16)
        return self._replace(ceilings=whole if (whole == ceilings).all() else ceilings, rows=rows)

    def excess(self, others: "LineTable", ranks: slice = slice(None)) -> Floats:
        """Ranks by clips by others: by how many dB a line exceeds what another clip allows at its place."""
        allowed = others.ceilings.take(others.rows.take(self.cells[ranks]), axis=0)
        if True in self.foldings and False in others.foldings:
            # A folded line's prominence may be that of any multiple, and the other clip would list it there.
            allowed = np.where(self.folded[:, None] & ~others.folded, others.ceilings.max(axis=0), allowed)
        excess: Floats = self.prominences[ranks, :, None] - allowed
        return excess

    def squared_excess(self, others: "LineTable") -> Floats:
        """Clips by others: the sum over a clip's lines of the squared excess that rounding cannot explain."""
        total = np.zeros((len(self.folded), len(others.folded)), np.float32)
        step = max(1, _MOST_AT_ONCE // total.size)
        for first in range(0, len(self.cells), step):
            excess = self.excess(others, slice(first, first + step))
            excess -= _ROUNDING_DB
            total += np.add.reduce(np.square(np.maximum(excess, 0, out=excess), out=excess))
        return total


def _cells(part: str, hertz: Floats) -> Ints:
    share, knee = _MATCHING[part]
    cells: Ints = (np.log1p(hertz / knee) * (2 / share) + 2.5).astype(np.intp)
    return cells


def _harmonics(hertz: Floats, clips: Sequence[Lines]) -> tuple[Ints, Ints]:
    """Every place that impact rates stand for, as a line's index and a multiple of its rate."""
    reach = np.concatenate([np.ones(len(each.hertz)) if each.reach is None else each.reach for each in clips])
    counts = np.minimum(reach, ENVELOPE_RATE // hertz).astype(np.intp)
    line = np.arange(len(hertz)).repeat(counts)
    return line, 1 + np.arange(len(line)) - (counts.cumsum() - counts)[line]
