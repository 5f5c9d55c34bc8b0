"""The lines of many clips as arrays, so that all of them can be compared at once."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes.signal.digest_batch import LineBatch
from stapes.signal.statistics.impacts import ENVELOPE_RATE, mirrored
from stapes.util.arrays import Bools, Floats, Ints

# Two lines are the same one if they differ by up to a share of their frequency plus a knee in Hz.
_MATCHING = {"tones": (0.01, 400.0), "impacts": (0.02, 25.0)}
_CELLS = 640  # Each is half that share wide.
_NEAR = np.arange(-2, 3)
_HIGHEST_PROMINENCE_DB = 100.0


class LineTable(NamedTuple):
    """Each array has a row a clip."""

    cells: Ints
    """Where each line is."""
    prominences: Floats
    ceilings: Floats
    """The most that a clip has, or may have left out, in each cell."""
    folded: Bools

    @classmethod
    def of(cls, part: Literal["tones", "impacts"], lines: LineBatch) -> Self:
        cells, prominences = _cells(part, lines.hertz), lines.prominence.astype(np.float32)
        ceilings = np.empty((len(cells), _CELLS), np.float32)
        ceilings[:] = np.minimum(lines.rest_below, _HIGHEST_PROMINENCE_DB)[:, None]
        if cells.size:
            clip, _ = listed = lines.listed.nonzero()
            places, db = cells[listed], prominences[listed]
            if lines.reach is not None:
                hertz = lines.hertz[listed]
                line, multiple = _harmonics(hertz, lines.reach[listed])
                places, clip, db = _cells(part, mirrored(hertz[line] * multiple)), clip[line], db[line]
            spread = (clip * _CELLS + places)[:, None] + _NEAR
            np.maximum.at(ceilings.ravel(), spread.ravel(), db.repeat(len(_NEAR)))
        return cls(cells, prominences, ceilings, lines.folded)


class HealthyTable(NamedTuple):
    """A `LineTable` with a column a clip, in less memory.

    Most rows of its ceilings would repeat the one before, and packets hold whole decibels.
    """

    cells: Ints
    prominences: Floats
    ceilings: NDArray[Any]
    rows: Ints
    """Each cell's row of `ceilings`."""
    folded: Bools
    foldings: frozenset[bool]

    @classmethod
    def of(cls, table: LineTable) -> Self:
        differs = np.concatenate([[True], (table.ceilings[:, 1:] != table.ceilings[:, :-1]).any(axis=0)])
        ceilings = np.ascontiguousarray(table.ceilings.T[differs])
        whole = ceilings.astype(np.uint8)
        return cls(
            table.cells.T.copy(),
            table.prominences.T.copy(),
            whole if (whole == ceilings).all() else ceilings,
            (differs.cumsum() - 1).astype(np.uint16),
            table.folded.copy(),
            frozenset(table.folded.tolist()),
        )


def excess(clips: LineTable, tables: Sequence[HealthyTable], spans: Sequence[slice], width: int) -> Floats:
    """Clips by lines by healthy clips: the dB by which a line exceeds what the other clip allows there.

    Each span of the clips is compared with its table. A clip's lines come first, then the healthy clip's.
    """
    own, foldings = clips.cells.shape[1], clips.folded.tolist()
    found = np.zeros((len(foldings), own + max(len(table.cells) for table in tables), width), np.float32)
    gained, lost = found[:, :own], found[:, own:]
    for healthy, span in zip(tables, spans, strict=True) if found.size else ():
        ranks, count = healthy.cells.shape
        by_healthy = healthy.ceilings.take(healthy.rows.take(clips.cells[span]), axis=0)
        by_clips = clips.ceilings[span].take(healthy.cells, axis=1)
        if len(healthy.foldings.union(foldings[span])) > 1:
            # A folded line's prominence may be that of any multiple, and the other clip would list it there.
            folded, highest = clips.folded[span, None, None], clips.ceilings[span].max(axis=1)
            by_healthy = np.where(folded & ~healthy.folded, healthy.ceilings.max(axis=0), by_healthy)
            by_clips = np.where(healthy.folded & ~folded, highest[:, None, None], by_clips)
        gained[span, :, :count] = by_healthy
        lost[span, :ranks, :count] = healthy.prominences - by_clips
    np.subtract(clips.prominences[:, :, None], gained, out=gained)
    return found


def _cells(part: str, hertz: Floats) -> Ints:
    share, knee = _MATCHING[part]
    cells: Ints = (np.log1p(hertz / knee) * (2 / share) + 2.5).astype(np.intp)
    return cells


def _harmonics(hertz: Floats, reach: Floats) -> tuple[Ints, Ints]:
    """Every place that impact rates stand for, as a line's index and a multiple of its rate."""
    counts = np.minimum(reach, ENVELOPE_RATE // hertz).astype(np.intp)
    line = np.arange(len(hertz)).repeat(counts)
    return line, 1 + np.arange(len(line)) - (counts.cumsum() - counts)[line]
