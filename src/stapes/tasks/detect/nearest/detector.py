"""The default detector: how far a clip is from the nearest healthy one, in its most unusual view.

docs/methods/detector.md gives the method and its reasons.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise, starmap
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from stapes.codecs.base import Codec
from stapes.codecs.digest import aligned
from stapes.errors import ModelError
from stapes.nn.training import Training
from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import Digest
from stapes.signal.statistics.digest import as_digest
from stapes.tasks.detect.base import Detector
from stapes.tasks.detect.digests import picked
from stapes.tasks.detect.nearest.calibration import Calibration, Scale, combined
from stapes.tasks.detect.nearest.views import MOST_PAIRS, VIEWS, LinesView, Spans, SpectrumView, View
from stapes.tasks.detect.operating_states import OperatingStates
from stapes.tasks.detect.threshold import threshold
from stapes.tasks.diagnose import HealthyClips
from stapes.util.arrays import Floats, Ints

FEWEST_CLIPS = 5
MOST_CLIPS = 2_000
"""Of more clips, this many are kept, evenly spread, so that time and memory stay bounded."""

_PRIOR_CLIPS = 20
_MOST_REACH = 1.25  # Enough to make up for a state's few clips, and too little to hide a fault.
_LATELY = 8
_OTHER_BYTES = 12_000

Item = TypeVar("Item")


def thinned(clips: Sequence[Item]) -> list[Item]:
    kept = np.linspace(0, len(clips) - 1, min(len(clips), MOST_CLIPS)).round().astype(int)
    return [clips[index] for index in kept]


def calibrated(healthy: Sequence[Digest]) -> Calibration:
    if len(healthy) < FEWEST_CLIPS:
        raise ModelError(f"learning needs at least {FEWEST_CLIPS} healthy clips, not {len(healthy)}")
    return Calibration.of(DigestBatch.of(healthy))


class _Group(NamedTuple):
    """Healthy clips that share a measure: the baseline's, or those of one further state."""

    views: tuple[View, ...]
    reaches: tuple[float, ...]
    """By these the distances in each view are divided."""
    first: int
    width: int
    """Where its clips begin among the detector's, and how many they are."""

    @property
    def steady(self) -> SpectrumView:
        return cast(SpectrumView, self.views[0])


class _Piece(NamedTuple):
    """Some clips, and a group to compare them with."""

    group: _Group
    clips: range


_Share = tuple["NearestDetector", range]
"""A detector, and the rows of a batch that it scores."""


class NearestDetector(Detector[Digest]):
    name = "nearest"

    def __init__(
        self,
        healthy: Sequence[Digest],
        calibration: Calibration,
        widened: int = 0,
        states: Sequence[int] = (),
    ) -> None:
        """`healthy` holds the calibration's references, then `widened` later clips, then each further state.

        Only the references have a say in the views' measures.
        """
        self.healthy, self.calibration, self.held_out = healthy, calibration, calibration.held_out
        self.for_diagnosis = HealthyClips(healthy)
        clips, scales = DigestBatch.of(healthy), calibration.scales
        ends = [*accumulate([len(calibration.references), widened, *states])]
        references, groups = clips[: ends[0]], [clips[a:b] for a, b in pairwise([0, *ends[1:]])]
        self.states = OperatingStates(references, groups[1:], clips[ends[0] : ends[1]][-_LATELY:])
        self.quietest = float(clips.level.min())
        self._folded = clips.impacts.folded
        self._foldings = set(self._folded.tolist())
        self._scaling = np.array(
            [*zip(*scales.values(), strict=True), [np.median(references.seconds)] * len(VIEWS)]
        )

        first, *further = zip(
            *(view.fit(name, references, groups) for name, view in VIEWS.items()), strict=True
        )
        self.views: dict[str, SpectrumView | LinesView] = dict(zip(VIEWS, first, strict=True))
        self._groups = [_Group(first, (1.0,) * len(VIEWS), 0, ends[1])]
        for views, state, start in zip(further, groups[1:], ends[1:-1], strict=True):
            reaches = map(_reach, views, [state] * len(views), scales.values())
            self._groups.append(_Group(views, tuple(reaches), start, len(state)))
        self.memory = sum(view.memory for group in self._groups for view in group.views) + _OTHER_BYTES
        """About how many bytes it takes, without the clips."""

    @classmethod
    def accepts(cls, codec: Codec) -> bool:
        return True

    @classmethod
    def hear(cls, codec: Codec, packet: bytes) -> Digest:
        return as_digest(codec.decode(packet))

    @classmethod
    def held_out_count(cls, clips: int) -> int:
        return min(clips, MOST_CLIPS)

    @classmethod
    def fit(cls, healthy: Sequence[Digest], training: Training) -> Self:
        kept = thinned(healthy)
        calibration = calibrated(kept)
        return cls([kept[index] for index in calibration.references], calibration)

    def score(self, clips: Sequence[Digest]) -> Floats:
        return combined(view_scores([self], [len(clips)], DigestBatch.of(clips)))

    def threshold(self, false_alarms: float) -> float:
        return threshold(self.held_out, false_alarms)

    def parts(self, clips: Sequence[Digest]) -> dict[str, Floats]:
        """For each view, by how many standard deviations the log distance exceeds a healthy clip's."""
        return dict(zip(VIEWS, view_scores([self], [len(clips)], DigestBatch.of(clips)), strict=True))

    def distances(self, part: str, clips: Sequence[Digest]) -> Floats:
        """Clips by `healthy` clips, in one view."""
        view = list(VIEWS).index(part)
        return np.hstack([group.views[view].distances(clips) for group in self._groups])


def view_scores(detectors: Sequence[NearestDetector], counts: Sequence[int], clips: DigestBatch) -> Floats:
    """Views by clips. Each detector scores the next `counts` clips, and none affects another's."""
    shares = [*zip(detectors, starmap(range, pairwise(accumulate(counts, initial=0))), strict=True)]
    clips = _with_versions_aligned(shares, clips)
    distances = np.full((len(VIEWS), len(clips)), np.inf)
    for lot in _lots(shares):
        _lower(distances, lot, clips)
    *scale, seconds = (
        np.array([detector._scaling for detector in detectors]).transpose(1, 2, 0).repeat(counts, 2)
    )
    # A shorter clip's statistics are noisier: at worst, their variance grows as its length shrinks.
    distances /= np.sqrt((1 + np.maximum(1, seconds / clips.seconds)) / 2)
    return Scale(*scale).score(np.log(distances))


def _with_versions_aligned(shares: Sequence[_Share], clips: DigestBatch) -> DigestBatch:
    """Each clip is aligned with the nearest healthy one, if that is of the other format version."""
    folded = clips.impacts.folded.tolist()
    mixed = [
        (detector, own)
        for detector, own in shares
        if own and len(detector._foldings.union(folded[own.start : own.stop])) > 1
    ]
    if not mixed:
        return clips
    nearest = _nearest_in_steady_sound(mixed, clips)
    others = {
        row: (detector.healthy, nearest[row])
        for detector, own in mixed
        for row in own
        if detector._folded[nearest[row]] != folded[row]
    }
    rows = np.fromiter(others, np.intp)
    changed = aligned(clips[rows], picked([*others.values()]))
    clips = replace(clips, steady=clips.steady.copy(), transient=clips.transient.copy())
    clips.steady[rows], clips.transient[rows] = changed.steady, changed.transient
    return clips


def _nearest_in_steady_sound(shares: Sequence[_Share], clips: DigestBatch) -> list[int]:
    """For each clip that is in a share, an index into its detector's `healthy` clips."""
    table = np.full((len(clips), max(len(detector.healthy) for detector, _ in shares)), np.inf)
    for lot in _lots(shares):
        spans, rows = _layout(lot)
        apart = SpectrumView.all_distances([piece.group.steady for piece in lot], spans, clips[rows])
        for (group, own), span in zip(lot, spans.slices, strict=True):
            table[own.start : own.stop, group.first : group.first + group.width] = apart[span, : group.width]
    nearest: list[int] = table.argmin(axis=1).tolist()
    return nearest


def _lots(shares: Sequence[_Share]) -> Iterator[list[_Piece]]:
    """Each lot fits the cache. The widest group sets a lot's width, so like goes with like."""
    pieces = []
    for detector, own in shares:
        for group in detector._groups:
            step = max(1, MOST_PAIRS // group.width)
            for start in range(0, len(own), step):
                pieces.append(_Piece(group, own[start : start + step]))
    lot: list[_Piece] = []
    clips = 0
    for piece in sorted(pieces, key=lambda piece: piece.group.width):
        clips += len(piece.clips)
        if lot and clips * piece.group.width > MOST_PAIRS:
            yield lot
            lot, clips = [], len(piece.clips)
        lot.append(piece)
    if lot:
        yield lot


def _layout(lot: Sequence[_Piece]) -> tuple[Spans, Ints]:
    """The pieces' clips one after another: each piece's span of them, and their rows in the batch."""
    groups, ranges = zip(*lot, strict=True)
    return Spans.of([*map(len, ranges)], groups[-1].width), np.fromiter(chain(*ranges), np.intp)


def _lower(distances: Floats, lot: Sequence[_Piece], clips: DigestBatch) -> None:
    """Lower each clip's distances to those from the nearest healthy clip of its pieces."""
    views, reaches, _, widths = zip(*(piece.group for piece in lot), strict=True)
    spans, rows = _layout(lot)
    some, apart = clips[rows], np.empty((len(VIEWS), len(rows), spans.width))
    for view, of_groups, out in zip(VIEWS.values(), zip(*views, strict=True), apart, strict=True):
        out[:] = view.all_distances(of_groups, spans, some)
    if min(widths) < spans.width:
        apart[:, np.arange(spans.width) >= np.repeat(widths, spans.counts)[:, None]] = np.inf
    nearest = apart.min(axis=2) / np.repeat(reaches, spans.counts, axis=0).T
    for lowest, own in zip(distances, nearest, strict=True):
        np.minimum.at(lowest, rows, own)


def _reach(view: View, added: DigestBatch, scale: Scale) -> float:
    """How much more than the other clips the added ones scatter.

    A few clips lie far apart whatever their state, so their own scatter counts as they become many.
    """
    if (count := len(added)) < 2:
        return 1.0
    among = view.distances(added).astype(float)
    nearest = np.partition(among, 1, axis=1)[:, 1]  # The first is the clip itself.
    reach = math.exp(max(0, np.median(np.log(nearest)) - scale.usual) * count / (count + _PRIOR_CLIPS))
    return min(reach, _MOST_REACH) if isinstance(view, SpectrumView) else reach
