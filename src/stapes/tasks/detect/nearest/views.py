"""Four ways in which a digest can be far from healthy ones: one for each spectrum, one for each set of lines.

A view is fitted on healthy digests, and gives the distance from each of some digests to each of those.
No distance is zero: changes too small to matter all count alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from stapes.signal.digest_batch import DigestBatch, LineBatch
from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.digest import DIGEST_GRID, usable_bands
from stapes.tasks.detect.nearest.line_table import HealthyTable, LineTable, excess
from stapes.util.arrays import Floats, Ints

MOST_PAIRS = 1 << 14
"""Of a clip and a healthy one, in one call. More would not stay in the processor's cache."""

_NEIGHBOURS = 10
_LONGEST_STEP = 3.0  # Times the median.
_SHRINKAGE = 0.75
_LEAST_CHANGE_DB = 0.25
_CHANCE_RATIO = 2.0  # By which a standard deviation from a few clips may err, in some of a hundred bands.
_LINE_UNIT_DB = 3.0
_ROUNDING_DB = 1.0
_NEGLIGIBLE = 1e-12


class Spans(NamedTuple):
    """Which of some clips go with each of some views."""

    counts: Ints
    slices: list[slice]
    width: int
    """The most healthy clips that a view has."""

    @classmethod
    def of(cls, counts: Sequence[int], width: int) -> Self:
        return cls(
            np.array(counts), [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))], width
        )


class View(ABC):
    least_spread: ClassVar[float]
    """The least that the log distances of healthy clips are taken to scatter."""
    allowance: ClassVar[float]
    """Standard deviations that are taken off the view's score."""

    count: int
    """How many healthy clips it measures from."""
    memory: int

    @classmethod
    @abstractmethod
    def all_distances(cls, views: Sequence[Self], spans: Spans, clips: DigestBatch) -> Floats:
        """Clips by healthy clips, for views of one part. Columns past a view's count mean nothing."""

    @classmethod
    @abstractmethod
    def fit(cls, part: Any, references: DigestBatch, groups: Sequence[DigestBatch] = ()) -> list[Self]:
        """A view of each group: the references with later clips like them, then each further state.

        Only the references have a say in the measure. With no groups, they are the only one.
        """

    def distances(self, clips: Sequence[Digest]) -> Floats:
        batch, step = DigestBatch.of(clips), max(1, MOST_PAIRS // self.count)
        some = (batch[first : first + step] for first in range(0, len(batch), step))
        return np.vstack(
            [self.all_distances([self], Spans.of([len(each)], self.count), each) for each in some]
        )


def _norms(rows: Floats) -> Floats:
    norms: Floats = np.vecdot(rows, rows)
    return norms


def _squared_distances(left: Floats, right: Floats) -> Floats:
    squared: Floats = (-2 * left) @ right.T
    squared += _norms(right)
    squared += _norms(left)[:, None]
    return np.maximum(squared, 0)


def _noise(clips: DigestBatch) -> float:
    """The variance of a band that means nothing."""
    return _LEAST_CHANGE_DB**2 + float(np.median(clips.precision)) ** 2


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


class SpectrumView(View):
    """A Mahalanobis distance between band levels.

    Healthy variation is measured between neighbouring clips, so the gap between two operating states
    does not count as variation. A band that background noise keeps moving then weighs little. Correlations
    are shrunk hard, since clips are few: only broad ones, such as a change of gain, are discounted.

    With each band scaled by its own variation, the squared distance is the plain one less that discount.
    Healthy clips and their correlations span few directions, so a view keeps only those: its axes.
    """

    least_spread = 0.1
    allowance = 0.0

    part: Literal["steady", "transient"]
    bands: int
    deviation: Floats
    _scaling: Floats
    """Each band's centre and its factor, which is 0 above the bandwidth."""
    _axes: Floats
    """Bands by axes. The discount is the squared length of a scaled clip on them."""
    _products: Floats
    """Axes by healthy clips: gives the term of the squared distance that depends on both clips."""
    _offsets: Floats
    """The term that depends on the healthy clip alone."""

    @classmethod
    def fit(
        cls, part: Literal["steady", "transient"], references: DigestBatch, groups: Sequence[DigestBatch] = ()
    ) -> list[Self]:
        bands = usable_bands(references.bandwidth.min())
        levels, noise = _levels(references, part, bands), _noise(references)
        centre = levels.mean(axis=0)
        covariance = _neighbour_covariance(levels - centre, noise)
        deviation = np.sqrt(np.diag(covariance) + noise)
        factor = (_SHRINKAGE * np.diag(covariance) + noise) ** -0.5
        # Between the packets of a very steady machine, a flipped bit or two is no change.
        least = noise / np.mean(deviation**2)

        groups = groups or [references]
        centred = [_levels(clips, part, bands) - centre for clips in groups]
        factors = [factor / np.sqrt(bands)] * len(groups)
        for state in range(1, len(groups)):
            factors[state] = factors[0] * _weights(centred[state], _noise(groups[state]), deviation)
        scaled = [each * own for each, own in zip(centred, factors, strict=True)]
        correlations = (1 - _SHRINKAGE) * covariance * np.outer(factor, factor)
        basis, discounts = _principal_axes(np.vstack(scaled), correlations)
        axes = np.zeros((DIGEST_GRID.bands, len(discounts)), np.float32)
        axes[:bands] = basis * np.sqrt(discounts)

        views = [cls() for _ in groups]
        for view, healthy, own in zip(views, scaled, factors, strict=True):
            view.part, view.bands, view.deviation, view.count = part, bands, deviation, len(healthy)
            view._axes, view._scaling = axes, np.zeros((2, DIGEST_GRID.bands))
            view._scaling[:, :bands] = centre, own
            products = healthy @ basis * (-2 * (1 - discounts) / np.sqrt(discounts))
            view._products = np.ascontiguousarray(products.T, np.float32)
            # Taken from the rounded arrays, so that their errors cancel for a clip near a healthy one.
            along = healthy @ axes[:bands]
            view._offsets = least - _norms(healthy) + _norms(along) - np.vecdot(along, view._products.T)
            view.memory = view._scaling.nbytes + view._products.nbytes + view._offsets.nbytes
        views[0].memory += axes.nbytes + deviation.nbytes
        return views

    def levels(self, clips: Sequence[Digest]) -> Floats:
        return _levels(DigestBatch.of(clips), self.part, self.bands)

    @classmethod
    def all_distances(cls, views: Sequence[Self], spans: Spans, clips: DigestBatch) -> Floats:
        centres, factors = np.array([view._scaling for view in views]).swapaxes(0, 1).repeat(spans.counts, 1)
        scaled = (getattr(clips, views[0].part) - centres) * factors
        along, squared = np.zeros(scaled.shape), np.zeros((len(scaled), spans.width))
        for view, span in zip(views, spans.slices, strict=True):
            axes, count = view._products.shape
            along[span, :axes] = own = scaled[span].dot(view._axes)
            squared[span, :count] = own.dot(view._products) + view._offsets
        squared += (_norms(scaled) - _norms(along))[:, None]
        return np.sqrt(squared, out=squared)


def _levels(clips: DigestBatch, part: str, bands: int) -> Floats:
    return np.ascontiguousarray(getattr(clips, part)[:, :bands])


def _weights(state: Floats, noise: float, usual: Floats) -> Floats:
    """A band in which a further state's clips vary more than is `usual` weighs less toward them.

    Rain that moves the high bands then hides nothing in the others.
    """
    if len(state) < 2:
        return np.ones(len(usual))
    own = np.sqrt(np.diag(_neighbour_covariance(state, noise)) + noise)
    weights: Floats = np.minimum(1, _CHANCE_RATIO * usual / own)
    return weights


def _principal_axes(rows: Floats, correlations: Floats) -> tuple[Floats, Floats]:
    """Orthonormal columns that span these rows, and the share of a squared step along each that is usual."""
    extents, directions = np.linalg.eigh(rows.T @ rows)
    span = directions[:, extents > _NEGLIGIBLE * max(1, extents[-1])]
    variances, turns = np.linalg.eigh(span.T @ correlations @ span)
    return span @ turns, np.maximum(variances / (1 + variances), _NEGLIGIBLE)


class LinesView(View):
    """How far each clip's lines stand above anything that the other clip has, or may have, at their place."""

    least_spread = 0.25
    """Most healthy clips match exactly, so their scatter alone would make any stray line look rare."""
    allowance = 1.0
    """Neighbouring machines bring lines all the time, and a line of a real fault stands out by far."""

    def __init__(self, part: Literal["tones", "impacts"], healthy: LineBatch) -> None:
        self.part, self.count = part, len(healthy.counts)
        self._healthy = HealthyTable.of(LineTable.of(part, healthy))
        self.memory = sum(each.nbytes for each in self._healthy if isinstance(each, np.ndarray))

    @classmethod
    def fit(
        cls, part: Literal["tones", "impacts"], references: DigestBatch, groups: Sequence[DigestBatch] = ()
    ) -> list[Self]:
        return [cls(part, getattr(clips, part)) for clips in groups or [references]]

    @classmethod
    def all_distances(cls, views: Sequence[Self], spans: Spans, clips: DigestBatch) -> Floats:
        table = LineTable.of(views[0].part, getattr(clips, views[0].part))
        db = excess(table, [view._healthy for view in views], spans.slices, spans.width)
        np.maximum(np.subtract(db, _ROUNDING_DB, out=db), 0, out=db)
        distances: Floats = 1 + np.sqrt(np.einsum("clh,clh->ch", db, db)) / _LINE_UNIT_DB
        return distances

    def excess(self, lines: Lines, healthy: Lines) -> tuple[Floats, Floats]:
        """By how many dB each line of either exceeds what the other allows there."""
        own, other = (LineTable.of(self.part, LineBatch.of([each])) for each in (lines, healthy))
        db = excess(own, [HealthyTable.of(other)], [slice(1)], 1).ravel()
        return db[: len(lines.hertz)], db[len(lines.hertz) :]


VIEWS: dict[str, type[View]] = {
    "steady": SpectrumView,
    "transient": SpectrumView,
    "tones": LinesView,
    "impacts": LinesView,
}
