"""From a network's outputs to honest probabilities and a flag for strange sound, set on held-out clips."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from stapes.util.arrays import Floats, Ints

UNKNOWN_SHARE = 0.05
"""The share of rightly named held-out clips that are flagged as unknown. Flagging others is no loss."""

_UNKNOWN_SHARE_OF_SCENES = 0.2
_TEMPERATURES = np.geomspace(0.1, 10, 200)
_EXEMPLARS_A_CLASS = 200
_OUTLIER_WEIGHT = 0.5  # More finds speech and hiss more surely, and misses what no outlier resembles.


@dataclass(frozen=True)
class Calibration:
    """For packets of one setting of the codec, such as one bitrate."""

    setting: int
    temperature: float
    strangest: float
    """A clip that is stranger than this is unknown."""


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def unit(embeddings: Floats) -> Floats:
    scaled: Floats = embeddings / np.maximum(np.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-9)
    return scaled


def exemplar_indices(labels: Ints) -> Ints:
    """The training clips whose embeddings a model keeps: an even spread through each class."""
    classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([clips[:: math.ceil(len(clips) / _EXEMPLARS_A_CLASS)] for clips in classes])


def strangeness(logits: Floats, embeddings: Floats, exemplars: Floats, outlier_class: bool = False) -> Floats:
    """Low only if one class stands out and the clip also resembles one of the unit vectors `exemplars`.

    With an `outlier_class`, which has the last logit, that must not stand out as well.
    """
    if outlier_class:
        known = logits[..., :-1]
        outlying: Floats = logits[..., -1] - known.mean(axis=-1)
        return _OUTLIER_WEIGHT * outlying + strangeness(known, embeddings, exemplars)
    likeness = (unit(embeddings) @ exemplars.T).max(axis=-1)
    strange: Floats = -likeness * (logits.max(axis=-1) - logits.mean(axis=-1))
    return strange


def calibrate(setting: int, logits: Floats, strange: Floats, labels: Ints) -> Calibration:
    """Every class counts alike, as in training."""
    clips, classes = logits.shape
    # Laplace's rule: `clips` right answers are no ground for more certainty than (clips + 1) / (clips + 2).
    doubt = 1 / (clips + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(clips), labels] = 1 - doubt
    targets /= np.bincount(labels)[labels, None]
    losses = [-(targets * np.log(softmax(logits / heat) + 1e-300)).sum() for heat in _TEMPERATURES]
    right = logits.argmax(axis=1) == labels
    strange = strange[right] if right.any() else strange
    rank = min(math.ceil((len(strange) + 1) * (1 - UNKNOWN_SHARE)), len(strange))
    return Calibration(setting, float(_TEMPERATURES[np.argmin(losses)]), float(np.sort(strange)[rank - 1]))


def allowing_for(
    calibrations: Sequence[Calibration], logits: Floats, strange: Floats, labels: Ints
) -> list[Calibration]:
    """With thresholds raised, if need be, to pass most of these rightly named scenes.

    Clean clips of easy classes all score alike, so their threshold alone would flag any background.
    """
    right = logits.argmax(axis=1) == labels
    least = float(np.quantile(strange[right], 1 - _UNKNOWN_SHARE_OF_SCENES)) if right.any() else -math.inf
    return [replace(each, strangest=max(each.strangest, least)) for each in calibrations]


def at_setting(calibrations: Sequence[Calibration], setting: int) -> Calibration:
    """Interpolated on a logarithmic scale."""
    known, *columns = np.array(sorted(map(astuple, calibrations))).T
    temperature, strangest = (np.interp(np.log1p(setting), np.log1p(known), column) for column in columns)
    return Calibration(setting, float(temperature), float(strangest))
