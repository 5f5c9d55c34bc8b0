"""The head as a kind of network: what it hears of a packet, how it is fitted, and how it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.codecs.base import Codec, Decoder
from stapes.codecs.tags.audioset import CLASSES
from stapes.errors import ModelError, PacketError, SettingError
from stapes.nn.training import Training
from stapes.signal.rungs import Tags
from stapes.tasks.classify.base import HEAD, Network, NetworkInput
from stapes.tasks.model_file import opening_model
from stapes.util.arrays import Floats, Ints

_FEATURES = len(CLASSES) + 4
_STRONGEST = 20  # Weaker classes tell of the tagger's habits more than of the sound.
_DYNAMICS_WEIGHT = 0.5
_RIDGE = 0.5
_MOST_CENTRES = 2_000  # Past this, time and memory grow only in step with the number of clips.
_LOGIT_SCALE = 10  # Brings regression scores to where a temperature near 1 suits them.
_NO_MARK = -1
_KIND = "tags-head"


def features(tags: Tags) -> Floats:
    """A unit vector that does not depend on the clip's level, and then the tagger's mark."""
    values = np.zeros(_FEATURES + 1, np.float32)
    if len(probabilities := tags.probabilities[:_STRONGEST]):
        logits = np.log(probabilities / (1 - probabilities))
        # The root keeps the best class from drowning the others, which tell related sounds apart.
        strengths = np.sqrt(logits - logits[-1] + 0.5)
        values[tags.classes[:_STRONGEST]] = strengths / np.linalg.norm(strengths)
    # How impulsive and how intermittent the sound is, each as a point on a quarter circle.
    dynamics = (tags.lafmax - tags.laeq) / 12, np.log1p(max(0, tags.laeq - tags.la90)) / np.log1p(40)
    angles = np.pi / 2 * np.minimum(dynamics, 1)
    values[len(CLASSES) : _FEATURES] = _DYNAMICS_WEIGHT * np.append(np.cos(angles), np.sin(angles))
    values /= np.linalg.norm(values)
    values[-1] = _NO_MARK if tags.tagger is None else tags.tagger
    return values


@dataclass(frozen=True, eq=False)
class Regression:
    """A class's score is a weighted sum of the clip's likeness to training clips, the `centres`."""

    centres: Floats
    weights: Floats
    tagger: int

    @classmethod
    def fit(cls, rows: Floats, labels: Ints, classes: int) -> Self:
        """Every class counts alike, however many clips it has."""
        marks = {int(mark) for mark in rows[:, -1]} - {_NO_MARK}
        if len(marks) > 1:
            raise ModelError("the packets were made by different taggers, and a head can learn only one")
        counts = np.bincount(labels, minlength=classes)
        shares = len(labels) / np.count_nonzero(counts) / counts[labels]
        place_in_class = np.argsort(np.argsort(labels, kind="stable")) - (counts.cumsum() - counts)[labels]
        order = np.argsort(place_in_class, kind="stable")  # The classes take turns.
        centres = rows[order[:_MOST_CENTRES], :-1]
        targets = np.eye(classes)[labels] - 1 / classes
        likeness = _kernel(rows[:, :-1], centres).astype(np.float64)
        if len(centres) == len(rows):
            weights = np.linalg.solve(likeness[order] + np.diag(_RIDGE / shares[order]), targets[order])
        else:
            penalty = _RIDGE * (_kernel(centres, centres) + 1e-4 * np.eye(len(centres)))
            weighted = likeness.T * shares
            weights = np.linalg.solve(weighted @ likeness + penalty, weighted @ targets)
        return cls(centres, (_LOGIT_SCALE * weights).astype(np.float32), next(iter(marks), _NO_MARK))

    def __call__(self, rows: Floats) -> list[Floats]:
        """The logits and the embeddings."""
        if self.tagger != _NO_MARK and not set(rows[:, -1].tolist()) <= {self.tagger, _NO_MARK}:
            raise PacketError(
                "the head learned from the packets of another tagger: give that one as --tagger or "
                "STAPES_TAGGER, or train again"
            )
        return [_kernel(rows[:, :-1], self.centres) @ self.weights, rows[:, :-1]]

    def exported(self) -> NDArray[np.uint8]:
        arrays = {"centres": self.centres, "weights": self.weights}
        return np.frombuffer(Archive(_KIND, 1, {"tagger": self.tagger}, arrays).to_bytes(), np.uint8)


def _kernel(rows: Floats, centres: Floats) -> Floats:
    """The Gaussian kernel, for unit vectors."""
    likeness: Floats = np.exp(rows @ centres.T - 1)
    return likeness


class Head(Network):
    family = HEAD

    def prepare(self, codec: Codec) -> None:
        if codec.rung is not Tags:
            raise SettingError(f"the head learns from tags, and not from {codec.spec}: use --codec tags")

    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        tags = cast(Tags, codec.decode(packet[: codec.value]))
        return NetworkInput(features(tags), tags.laeq)

    def batch(self, heard: NetworkInput) -> Floats:
        return heard.values[None]

    def fit(
        self, clips: Sequence[Sequence[NetworkInput]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        rows = np.array([heard.values for codings in clips for heard in codings])
        return Regression.fit(rows, labels.repeat([len(codings) for codings in clips]), classes).exported()

    def opened(self, exported: NDArray[np.uint8]) -> Regression:
        archive = Archive.from_bytes(exported.tobytes())
        archive.expect(_KIND, 1)
        with opening_model():
            centres, weights = (archive.arrays[name].astype(np.float32) for name in ("centres", "weights"))
            if centres.shape != (len(weights), _FEATURES) or weights.ndim != 2:
                raise ValueError("its head's arrays do not fit each other")
            if not (np.isfinite(weights).all() and (np.abs(centres) <= 1).all()):
                raise ValueError("its head holds numbers that are out of range")
            return Regression(centres, weights, int(archive.facts["tagger"]))
