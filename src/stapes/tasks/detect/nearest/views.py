"""Four ways in which a digest can be far from healthy ones: one for each spectrum, one for each set of lines.

A view is fitted on healthy digests, and gives the distance from each of some digests to each of those.
No distance is zero: changes too small to matter all count alike.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Literal

import numpy as np

from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.digest import usable_bands
from stapes.tasks.detect.nearest.line_table import LineTable
from stapes.util.arrays import Bools, Floats

_NEIGHBOURS = 10
_LONGEST_STEP = 3.0  # Times the median.
_SHRINKAGE = 0.75
_LEAST_CHANGE_DB = 0.25
_CHANCE_RATIO = 2.0  # By which a standard deviation from a few clips may err, in some of a hundred bands.
_LINE_UNIT_DB = 3.0


@cache
def _upper(bands: int) -> Bools:
    return np.triu(np.ones((bands, bands), bool))


def _norms(rows: Floats) -> Floats:
    norms: Floats = np.vecdot(rows, rows, dtype=float)
    return norms


def _squared_distances(left: Floats, right: Floats, right_norms: Floats | None = None) -> Floats:
    squared: Floats = (-2 * left) @ right.T
    squared += _norms(right) if right_norms is None else right_norms
    squared += _norms(left)[:, None]
    return np.maximum(squared, 0)


def _noise(clips: Sequence[Digest]) -> float:
    """The variance of a band that means nothing."""
    return _LEAST_CHANGE_DB**2 + float(np.median([digest.precision for digest in clips])) ** 2


def _neighbour_covariance(levels: Floats, noise: float) -> Floats:
    apart = _squared_distances(levels, levels)
    np.fill_diagonal(apart, np.inf)
    count = max(1, min(_NEIGHBOURS, len(levels) // 4))
    neighbours = np.argpartition(apart, count - 1, axis=1)[:, :count]
    steps = (levels[:, None] - levels[neighbours]).reshape(-1, levels.shape[1])
    # A rare clip's neighbours lie in another state. Such long steps are cut back.
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    longest = _LONGEST_STEP * max(np.median(lengths), np.sqrt(noise * levels.shape[1]))
    steps *= longest / np.maximum(lengths, longest)
    covariance: Floats = steps.T @ steps / (2 * len(steps))
    return covariance


class SpectrumView:
    """A Mahalanobis distance between band levels.

    Healthy variation is measured between neighbouring clips, so the gap between two operating states
    does not count as variation. A band that background noise keeps moving then weighs little. Correlations
    are shrunk hard, since clips are few: only broad ones, such as a change of gain, are discounted.
    """

    least_spread = 0.1
    """The least that the log distances of healthy clips are taken to scatter."""
    allowance = 0.0
    """Standard deviations that are taken off the view's score."""

    def __init__(self, part: Literal["steady", "transient"], healthy: Sequence[Digest]) -> None:
        self.part = part
        self.bands = min(usable_bands(digest.bandwidth) for digest in healthy)
        levels = self.levels(healthy)
        self._centre = levels.mean(axis=0)

        centred = levels - self._centre
        noise = _noise(healthy)
        covariance = _neighbour_covariance(centred, noise)

        self.deviation: Floats = np.sqrt(np.diag(covariance) + noise)
        shrunk = (1 - _SHRINKAGE) * covariance
        np.fill_diagonal(shrunk, self.deviation**2)
        whitening = np.linalg.inv(np.linalg.cholesky(shrunk)).T / np.sqrt(self.bands)
        self._triangle = whitening[_upper(self.bands)].astype(np.float32)
        self._whitened = (centred @ self._whitening).astype(np.float32)
        self._norms = _norms(self._whitened)
        self._states: list[tuple[Floats, Floats]] = []
        # Between the packets of a very steady machine, a flipped bit or two is no change.
        self._least = np.sqrt(noise / np.mean(self.deviation**2))

    @property
    def _whitening(self) -> Floats:
        """Kept whole, this triangular matrix would be half of an open model."""
        whole = np.zeros((self.bands, self.bands))
        whole[_upper(self.bands)] = self._triangle
        return whole

    @property
    def memory(self) -> int:
        whitened = self._whitened.nbytes + sum(each.nbytes for _, each in self._states)
        return int(self._triangle.nbytes + whitened + self._norms.nbytes + 2 * self._centre.nbytes)

    @property
    def healthy(self) -> Floats:
        """The healthy clips' levels. They are not kept twice, since a server holds a model a machine."""
        groups = [(1.0, self._whitened), *self._states]
        centred = [np.linalg.solve(self._whitening.T, each.T).T / weights for weights, each in groups]
        levels: Floats = np.vstack(centred) + self._centre
        return levels

    def include(self, clips: Sequence[Digest]) -> None:
        """Give distances to these clips too, by the same measure."""
        whitened = (self.levels(clips) - self._centre) @ self._whitening
        self._whitened = np.vstack([self._whitened, whitened.astype(np.float32)])
        self._norms = _norms(self._whitened)

    def include_state(self, clips: Sequence[Digest]) -> None:
        """Likewise, but a band in which these clips vary more weighs less toward them.

        Rain that moves the high bands then hides nothing in the others.
        """
        centred, weights = self.levels(clips) - self._centre, np.ones(self.bands)
        if len(clips) > 1:
            noise = _noise(clips)
            own = np.sqrt(np.diag(_neighbour_covariance(centred, noise)) + noise)
            weights = np.minimum(1, _CHANCE_RATIO * self.deviation / own)
        self._states.append((weights, ((centred * weights) @ self._whitening).astype(np.float32)))

    def levels(self, clips: Sequence[Digest]) -> Floats:
        return np.array([getattr(digest, self.part)[: self.bands] for digest in clips])

    def distances(self, clips: Sequence[Digest]) -> Floats:
        centred, whitening = self.levels(clips) - self._centre, self._whitening
        squared = _squared_distances(centred @ whitening, self._whitened, self._norms)
        for weights, whitened in self._states:
            to_state = _squared_distances((centred * weights) @ whitening, whitened)
            squared = np.hstack([squared, to_state])
        distances: Floats = np.sqrt(squared + self._least**2)
        return distances


class LinesView:
    """How far each clip's lines stand above anything that the other clip has, or may have, at their place."""

    least_spread = 0.25
    """Most healthy clips match exactly, so their scatter alone would make any stray line look rare."""
    allowance = 1.0
    """Neighbouring machines bring lines all the time, and a line of a real fault stands out by far."""

    def __init__(self, part: Literal["tones", "impacts"], healthy: Sequence[Digest]) -> None:
        self.part = part
        self._lines: list[Lines] = []
        self.include(healthy)

    def include(self, clips: Sequence[Digest]) -> None:
        self._lines += [getattr(digest, self.part) for digest in clips]
        self._healthy = LineTable.of(self.part, self._lines).compacted()
        self._lineless: tuple[object, Floats] = None, np.zeros(0)

    def close(self) -> None:
        """No more clips will be included, so their table is all that it needs."""
        del self._lines

    @property
    def memory(self) -> int:
        return sum(each.nbytes for each in self._healthy if isinstance(each, np.ndarray))

    def distances(self, clips: Sequence[Digest]) -> Floats:
        lines = [getattr(digest, self.part) for digest in clips]
        if len(lines) > 1 or len(lines[0].hertz):
            return self._distances(lines)
        # A server gets most clips one by one, and many have no line.
        if (kind := (lines[0].rest_below, lines[0].folded)) != self._lineless[0]:
            self._lineless = kind, self._distances(lines)
        return self._lineless[1]

    def _distances(self, lines: Sequence[Lines]) -> Floats:
        table = LineTable.of(self.part, lines)
        squared = table.squared_excess(self._healthy) + self._healthy.squared_excess(table).T
        return 1 + np.sqrt(squared) / _LINE_UNIT_DB

    def excess(self, lines: Lines, others: Sequence[Lines]) -> Floats:
        """Lines by others: by how many dB each line exceeds what each of the others allows there."""
        return LineTable.of(self.part, [lines]).excess(LineTable.of(self.part, others))[:, 0]


View = SpectrumView | LinesView

VIEWS: dict[str, Callable[[Sequence[Digest]], View]] = {
    "steady": partial(SpectrumView, "steady"),
    "transient": partial(SpectrumView, "transient"),
    "tones": partial(LinesView, "tones"),
    "impacts": partial(LinesView, "impacts"),
}
