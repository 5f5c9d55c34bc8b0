"""The default detector: how far a clip is from the nearest healthy one, in its most unusual view.

docs/guides/find-faults.md gives the method and its reasons.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from stapes.codecs.base import Codec
from stapes.codecs.digest import aligned
from stapes.errors import ModelError
from stapes.nn.training import Training
from stapes.signal.rungs import Digest
from stapes.signal.statistics.digest import as_digest
from stapes.tasks.detect.base import Detector
from stapes.tasks.detect.views import VIEWS, View
from stapes.util.arrays import Floats, Ints

FEWEST_CLIPS = 5
MOST_CLIPS = 2_000
"""Of more clips, this many are kept, evenly spread, so that time and memory stay bounded."""

_BLOCKS = 4
_STATE_GAP = 3.0
_STATE_CLIPS = 3
_STRAY_SCORE = 5.0
_STRAY_SHARE = 0.05
_MOST_STRAYS = 5
_LEAST_THRESHOLD = 1.0  # Where healthy packets repeat exactly, their scores say nothing.
_SHARPNESS = 4.0
_PRIOR_CLIPS = 20
_BATCH = 256

Item = TypeVar("Item")


def thinned(clips: Sequence[Item]) -> list[Item]:
    kept = np.linspace(0, len(clips) - 1, min(len(clips), MOST_CLIPS)).round().astype(int)
    return [clips[index] for index in kept]


def combined(view_scores: ArrayLike) -> Floats:
    """A soft maximum over the first axis: the worst view decides, and the others break ties."""
    score: Floats = np.logaddexp.reduce(_SHARPNESS * np.asarray(view_scores), axis=0) / _SHARPNESS
    return score


class _Scale(NamedTuple):
    """Where a view's log distances lie for healthy clips."""

    usual: float
    spread: float
    allowance: float

    @classmethod
    def of(cls, view: View, log_distances: Floats) -> Self:
        usual = float(np.median(log_distances))
        # Only the upper half counts: it is a view's far tail that raises false alarms.
        spread = float(np.sqrt(2 * np.mean(np.maximum(log_distances - usual, 0) ** 2)))
        return cls(usual, max(spread, view.least_spread), view.allowance)

    def score(self, log_distances: Floats) -> Floats:
        return (log_distances - self.usual) / self.spread - self.allowance


class NearestDetector(Detector[Digest]):
    name = "nearest"

    def __init__(self, healthy: Sequence[Digest], added: Sequence[Digest] = ()) -> None:
        """`added` are healthy too, but have no say in the views' measures and scales, or in the threshold."""
        if len(healthy) < FEWEST_CLIPS:
            raise ModelError(f"learning needs at least {FEWEST_CLIPS} healthy clips, not {len(healthy)}")
        self.healthy = healthy = thinned(healthy)
        self.views = {name: make_view(healthy) for name, make_view in VIEWS.items()}
        self._seconds = float(np.median([digest.seconds for digest in healthy]))
        self._scales: dict[str, _Scale] = {}
        self.strays: set[int] = set()
        """The clips that lie so far from all others that they have no say in the threshold."""
        held_out = []
        for name, view in self.views.items():
            distances, strays = _tamed(view, np.log(_held_out_distances(view, VIEWS[name], healthy)))
            self.strays.update(strays.tolist())
            self._scales[name] = _Scale.of(view, distances)
            held_out.append(self._scales[name].score(distances))
        self.held_out = np.maximum(combined(held_out), _LEAST_THRESHOLD)
        self._first_added = len(healthy)
        self._foldings = {clip.impacts.folded for clip in [*healthy, *added]}
        self._reaches = dict.fromkeys(self.views, 1.0)
        if added:
            self.healthy = [*healthy, *added]
            for name, view in self.views.items():
                view.include(added)
                self._reaches[name] = _reach(view.distances(added)[:, len(healthy) :], self._scales[name])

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
        return cls(healthy)

    def score(self, clips: Sequence[Digest]) -> Floats:
        return combined(list(self.parts(clips).values()))

    def parts(self, clips: Sequence[Digest]) -> dict[str, Floats]:
        """For each view, by how many standard deviations the log distance exceeds a healthy clip's."""
        distances = np.empty((len(self.views), len(clips)))
        for first in range(0, len(clips), _BATCH):
            batch = [self._comparable(clip) for clip in clips[first : first + _BATCH]]
            for row, (name, view) in zip(distances, self.views.items(), strict=True):
                apart = view.distances(batch)
                apart[:, self._first_added :] /= self._reaches[name]
                row[first : first + _BATCH] = apart.min(axis=1)
        # A shorter clip's statistics are noisier: at worst, their variance grows as its length shrinks.
        shortness = np.maximum(1, self._seconds / np.array([digest.seconds for digest in clips]))
        distances /= np.sqrt((1 + shortness) / 2)
        return {
            name: scale.score(row)
            for (name, scale), row in zip(self._scales.items(), np.log(distances), strict=True)
        }

    def _comparable(self, clip: Digest) -> Digest:
        """The clip, aligned with the nearest healthy one if that is of the other format version."""
        if self._foldings == {clip.impacts.folded}:
            return clip
        nearest = self.healthy[int(self.views["steady"].distances([clip]).argmin())]
        return clip if nearest.impacts.folded == clip.impacts.folded else aligned(clip, nearest)


def _reach(among_added: Floats, scale: _Scale) -> float:
    """How much more than the other clips the added ones scatter.

    A few clips lie far apart whatever their state, so their own scatter counts as they become many.
    """
    if (count := len(among_added)) < 2:
        return 1.0
    nearest = np.partition(among_added, 1, axis=1)[:, 1]  # The first is the clip itself.
    return math.exp(max(0, np.median(np.log(nearest)) - scale.usual) * count / (count + _PRIOR_CLIPS))


def _held_out_distances(
    view: View, make_view: Callable[[Sequence[Digest]], View], healthy: list[Digest]
) -> Floats:
    """Each clip's distance to the nearest clip of another block of time, as later sound will be."""
    held_out = []
    for block in np.array_split(np.arange(len(healthy)), _BLOCKS):
        first, end = block[0], block[-1] + 1
        outside = make_view(healthy[:first] + healthy[end:]).distances(healthy[first:end]).min(axis=1)
        if len(block) > _STATE_CLIPS:
            # Clips that are close together and far from all other blocks are an operating state that was
            # heard only then. The gap to it is no drift, and would lift the threshold above every fault.
            together = view.distances(healthy[first:end])[:, first:end]
            inside = np.partition(together, _STATE_CLIPS, axis=1)[:, _STATE_CLIPS]
            outside = np.where(outside > _STATE_GAP * inside, inside, outside)
        held_out.append(outside)
    return np.concatenate(held_out)


def _tamed(view: View, log_distances: Floats) -> tuple[Floats, Ints]:
    """The distances with those cut back that no healthy scatter explains, and the clips that are strays.

    A slammed door must hide no fault. But what happens often is part of the site's sound, and counts.
    """
    farthest = np.argsort(log_distances, kind="stable")[::-1][: math.ceil(_STRAY_SHARE * len(log_distances))]
    scale = _Scale.of(view, np.delete(log_distances, farthest))
    strays = farthest[scale.score(log_distances[farthest]) > _STRAY_SCORE][:_MOST_STRAYS]
    return np.minimum(log_distances, np.delete(log_distances, strays).max()), strays
