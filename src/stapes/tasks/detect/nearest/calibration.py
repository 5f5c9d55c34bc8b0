"""Where healthy clips' distances lie in each view, and their held-out scores, which set the threshold.

docs/methods/detector.md gives the method and its reasons.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from stapes.signal.digest_batch import DigestBatch
from stapes.tasks.detect.nearest.views import VIEWS, View
from stapes.util.arrays import Floats, Ints

METHOD = 1
"""Raise it whenever a view's distances change, so that calibrations in model files are made anew."""
MOST_REFERENCES = 200

_BLOCKS = 4
_STATE_GAP = 3.0
_STATE_CLIPS = 3
_STRAY_SCORE = 5.0
_STRAY_SHARE = 0.05
_MOST_STRAYS = 5
_LEAST_THRESHOLD = 1.0  # Where healthy packets repeat exactly, their scores say nothing.
_SHARPNESS = 4.0


def combined(view_scores: ArrayLike) -> Floats:
    """A soft maximum over the first axis: the worst view decides, and the others break ties."""
    score: Floats = np.logaddexp.reduce(_SHARPNESS * np.asarray(view_scores), axis=0) / _SHARPNESS
    return score


class Scale(NamedTuple):
    """Where a view's log distances lie for healthy clips."""

    usual: float
    spread: float
    allowance: float

    @classmethod
    def of(cls, view: type[View], log_distances: Floats) -> Self:
        usual = float(np.median(log_distances))
        # Only the upper half counts: it is a view's far tail that raises false alarms.
        spread = float(np.sqrt(2 * np.mean(np.maximum(log_distances - usual, 0) ** 2)))
        return cls(usual, max(spread, view.least_spread), view.allowance)

    def score(self, log_distances: Floats) -> Floats:
        return (log_distances - self.usual) / self.spread - self.allowance


@dataclass(frozen=True, eq=False)
class Calibration:
    references: Ints
    """The healthy clips from which distances are taken, by their index."""
    scales: dict[str, Scale]
    held_out: Floats
    strays: frozenset[int] = frozenset()
    """The clips that lie so far from all others that they have no say in the threshold."""

    @classmethod
    def of(cls, healthy: DigestBatch) -> Self:
        references = _references(healthy)
        scales, held_out, strays = {}, [], set[int]()
        for name, view in VIEWS.items():
            distances = _held_out_distances(name, healthy, references)
            log_distances, far = _tamed(view, np.log(distances))
            strays.update(far.tolist())
            scales[name] = Scale.of(view, log_distances)
            held_out.append(scales[name].score(log_distances))
        return cls(references, scales, np.maximum(combined(held_out), _LEAST_THRESHOLD), frozenset(strays))


def _references(healthy: DigestBatch) -> Ints:
    """Most are spread evenly over time. The others lie farthest from those, so that no rare state is lost."""
    if len(healthy) <= MOST_REFERENCES:
        return np.arange(len(healthy))
    chosen = np.linspace(0, len(healthy) - 1, MOST_REFERENCES * 3 // 4).round().astype(np.intp).tolist()
    rows = np.hstack([healthy.steady, healthy.transient[:, ::4]], dtype=np.float32)
    apart = np.full(len(rows), np.inf)
    for count in range(MOST_REFERENCES):
        if count == len(chosen):
            chosen.append(int(apart.argmax()))
        apart = np.minimum(apart, np.sum((rows - rows[chosen[count]]) ** 2, axis=1))
    return np.unique(chosen)


def _held_out_distances(part: str, healthy: DigestBatch, references: Ints) -> Floats:
    """Each clip's distance to the nearest reference in another block of time, as later sound will be."""
    held_out, fit = [], VIEWS[part].fit
    (view,) = fit(part, healthy[references])
    for block in np.array_split(np.arange(len(healthy)), _BLOCKS):
        clips = healthy[block[0] : block[-1] + 1]
        within = (references >= block[0]) & (references <= block[-1])
        outside = fit(part, healthy[references[~within]])[0].distances(clips).min(axis=1)
        if within.sum() > _STATE_CLIPS:
            # Clips that are close together and far from all other blocks are an operating state that was
            # heard only then. The gap to it is no drift, and would lift the threshold above every fault.
            inside = np.partition(view.distances(clips)[:, within], _STATE_CLIPS, axis=1)[:, _STATE_CLIPS]
            outside = np.where(outside > _STATE_GAP * inside, inside, outside)
        held_out.append(outside)
    return np.concatenate(held_out)


def _tamed(view: type[View], log_distances: Floats) -> tuple[Floats, Ints]:
    """The distances with those cut back that no healthy scatter explains, and the clips that are strays.

    A slammed door must hide no fault. But what happens often is part of the site's sound, and counts.
    """
    farthest = np.argsort(log_distances, kind="stable")[::-1][: math.ceil(_STRAY_SHARE * len(log_distances))]
    scale = Scale.of(view, np.delete(log_distances, farthest))
    strays = farthest[scale.score(log_distances[farthest]) > _STRAY_SCORE][:_MOST_STRAYS]
    return np.minimum(log_distances, np.delete(log_distances, strays).max()), strays
