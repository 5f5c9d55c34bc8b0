"""From a network's outputs to honest probabilities and a flag for strange sound, set on held-out clips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stapes.arrays import Floats, Ints

UNKNOWN_SHARE = 0.05
"""The share of held-out clips of known classes that are flagged as unknown."""

_TEMPERATURES = np.geomspace(0.1, 10, 200)
_EXEMPLARS_A_CLASS = 200


@dataclass(frozen=True)
class Calibration:
    """For packets near one bitrate."""

    bitrate: float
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


def strangeness(embeddings: Floats, exemplars: Floats) -> Floats:
    """The cosine distance to the nearest of the unit vectors `exemplars`."""
    distance: Floats = 1 - (unit(embeddings) @ exemplars.T).max(axis=-1)
    return distance


def calibrate(bitrate: float, logits: Floats, strange: Floats, labels: Ints) -> Calibration:
    """Every class counts alike, as in training."""
    clips, classes = logits.shape
    # Laplace's rule: `clips` right answers are no ground for more certainty than (clips + 1) / (clips + 2).
    doubt = 1 / (clips + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(clips), labels] = 1 - doubt
    targets /= np.bincount(labels)[labels, None]
    losses = [-(targets * np.log(softmax(logits / heat) + 1e-300)).sum() for heat in _TEMPERATURES]
    rank = min(math.ceil((clips + 1) * (1 - UNKNOWN_SHARE)), clips)
    return Calibration(bitrate, float(_TEMPERATURES[np.argmin(losses)]), float(np.sort(strange)[rank - 1]))


def at_bitrate(calibrations: Sequence[Calibration], bitrate: float) -> Calibration:
    """Interpolated on a logarithmic scale of bitrate."""
    rates, temperatures, limits = np.array(
        sorted((c.bitrate, c.temperature, c.strangest) for c in calibrations)
    ).T
    temperature, strangest = (np.interp(np.log(bitrate), np.log(rates), y) for y in (temperatures, limits))
    return Calibration(bitrate, float(temperature), float(strangest))
