"""The feature-coding paper's score: scaling, fusion, and the choice of alpha and threshold."""

from typing import NamedTuple

import numpy as np

from stapes.errors import ModelError
from stapes.util.arrays import Bools, Floats

ALPHAS = (0.5, 0.25, 0.75, 0.0, 1.0)
"""The paper's grid. Of two that do equally well, the earlier is chosen."""
HEALTHY_ONLY_ALPHA = 0.5


class CrossFit(NamedTuple):
    """One value a clip in each array, made with the alpha and threshold of the half that it is not in."""

    decisions: Bools
    clipped: Floats
    alphas: tuple[float, float]


def percentile_bounds(values: Floats) -> tuple[float, float]:
    """The values that scale to 0 and 1: the 5th and 95th percentiles, kept apart where they are equal."""
    low, high = np.percentile(values, [5, 95]).tolist()
    return low, max(high, low + 1e-6 * abs(low) + 1e-12)


def unclipped_fusion(error: Floats, distance: Floats, alpha: float = HEALTHY_ONLY_ALPHA) -> Floats:
    """Fuse two scaled terms as they are, so that clips past the 95th percentile keep their order."""
    return alpha * error + (1 - alpha) * distance


def clipped_fusion(error: Floats, distance: Floats, alpha: float = HEALTHY_ONLY_ALPHA) -> Floats:
    """The published score, from 0 to 1."""
    return unclipped_fusion(np.clip(error, 0, 1), np.clip(distance, 0, 1), alpha)


def best_threshold(scores: Floats, faulty: Bools) -> tuple[float, float]:
    """The best F1 of `scores >= threshold`, and the highest threshold that reaches it."""
    thresholds = np.unique(scores)[::-1]
    flagged = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    found = faulty.sum() - np.searchsorted(np.sort(scores[faulty]), thresholds)
    f1 = 2 * found / (flagged + faulty.sum())
    return float(f1.max()), float(thresholds[f1.argmax()])


def cross_fit(error: Floats, distance: Floats, faulty: Bools, seed: int = 0) -> CrossFit:
    """Choose alpha and the threshold by best F1 on one stratified half, decide the other, then swap.

    `error` and `distance` are the unclipped scaled terms of `PaperDetector.parts`.
    """
    faulty = np.asarray(faulty, bool)
    if min(faulty.sum(), (~faulty).sum()) < 2:
        raise ModelError("choosing alpha and a threshold by F1 needs at least 2 healthy and 2 faulty clips")
    order = np.random.default_rng(seed).permutation(len(faulty))
    order = order[np.argsort(faulty[order], kind="stable")]
    halves = order[::2], order[1::2]
    decisions, clipped = np.zeros(len(faulty), bool), np.zeros(len(faulty))
    alphas = []
    for chosen_on, decided in (halves, halves[::-1]):
        alpha, threshold = _choose(error[chosen_on], distance[chosen_on], faulty[chosen_on])
        scores = clipped_fusion(error[decided], distance[decided], alpha)
        clipped[decided], decisions[decided] = scores, scores >= threshold
        alphas.append(alpha)
    return CrossFit(decisions, clipped, (alphas[0], alphas[1]))


def _choose(error: Floats, distance: Floats, faulty: Bools) -> tuple[float, float]:
    best = {alpha: best_threshold(clipped_fusion(error, distance, alpha), faulty) for alpha in ALPHAS}
    alpha = max(ALPHAS, key=lambda alpha: best[alpha][0])
    return alpha, best[alpha][1]
