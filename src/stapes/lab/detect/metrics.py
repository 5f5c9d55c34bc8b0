"""Detection measures, each for every row of `bootstrap.resample_weights` at once."""

from collections.abc import Sequence

import numpy as np

from stapes.util.arrays import Floats

MAX_FALSE_POSITIVE_RATE = 0.1


def areas(scores: Floats, healthy: Floats, faulty: Floats) -> tuple[Floats, Floats]:
    """AUC and pAUC, as scikit-learn's `roc_auc_score` gives them without and with `max_fpr=0.1`.

    `healthy` and `faulty` are resamples by clips: the weight that each clip has in that class.
    """
    order = np.argsort(-scores, kind="stable")
    ends_of_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))

    def share_flagged(weights: Floats) -> Floats:
        counts = np.cumsum(weights[:, order], axis=1, dtype=np.float64)[:, ends_of_ties]
        return np.pad(counts / counts[:, -1:], ((0, 0), (1, 0)))

    false, true = share_flagged(healthy), share_flagged(faulty)
    width, rise = np.diff(false), np.diff(true)
    whole = np.sum(width * (true[:, :-1] + rise / 2), axis=1)

    limit = MAX_FALSE_POSITIVE_RATE
    kept = np.diff(np.minimum(false, limit))
    slope = np.divide(rise, width, out=np.zeros_like(rise), where=width > 0)
    partial = np.sum(kept * (true[:, :-1] + slope * kept / 2), axis=1)
    chance = limit**2 / 2
    # McClish's scale: 0.5 is chance and 1 is perfect. Rounding keeps equal areas equal.
    return whole.round(12), ((1 + (partial - chance) / (limit - chance)) / 2).round(12)


def harmonic_mean(terms: Sequence[Floats]) -> Floats:
    mean: Floats = len(terms) / np.sum(1 / np.maximum(terms, np.finfo(float).eps), axis=0)
    return mean
