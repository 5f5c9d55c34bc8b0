"""Fitting, scoring and storing the paper's detector. Only `fit` needs PyTorch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.errors import ModelError
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.papers.feature_coding.detector.inputs import DetectorInput, all_values, padded, picture_of
from stapes.papers.feature_coding.detector.mahalanobis import LATENT_SIZE, Mahalanobis
from stapes.papers.validation_split import split_in_time, validation_count
from stapes.signal.rungs import Digest
from stapes.tasks.checked_arrays import stored_array
from stapes.tasks.detect.base import StoredDetector
from stapes.tasks.detect.fusion import percentile_bounds, unclipped_fusion
from stapes.util.arrays import Floats
from stapes.util.extras import require_extra
from stapes.util.progress import track

TERMS = ("error", "top_error", "distance")
TOP_PERCENT = 5
"""The share of a clip's frames, those with the largest error, that `top_error` averages."""
_VERSION = 1


@dataclass(eq=False)
class PaperDetector(StoredDetector[DetectorInput]):
    name = "paper"
    neural = True
    fused_terms: ClassVar[tuple[str, str]] = ("error", "distance")

    exported: NDArray[np.uint8]
    weights: str | None
    """As in `DetectorInput`."""
    healthy: Mahalanobis
    validation: Floats
    """Validation clips by `TERMS`, unscaled."""

    def __post_init__(self) -> None:
        self._graph = Graph(self.exported)
        self.held_out = self._validation_scores()

    @classmethod
    def accepts(cls, codec: Codec) -> bool:
        return codec.rung is not Digest

    @classmethod
    def hear(cls, codec: Codec, packet: bytes) -> DetectorInput:
        return picture_of(codec, packet)

    @classmethod
    def held_out_count(cls, clips: int) -> int:
        return validation_count(clips)

    @classmethod
    def fit(cls, healthy: Sequence[DetectorInput], training: Training) -> Self:
        require_extra("train", f"learning the {cls.name} detector")
        fitted, validation = split_in_time(all_values(healthy), cls.name)
        weights = healthy[0].weights
        _require_kind(healthy, weights)
        from stapes.papers.feature_coding.detector.network import trained_graph

        exported = trained_graph(fitted, validation, training, feature_maps=weights is not None)
        graph = Graph(exported)
        spread = Mahalanobis.fit(np.array([_run(graph, clip)[1] for clip in track(fitted, "Measuring")]))
        return cls(exported, weights, spread, _terms(graph, spread, validation))

    def _validation_scores(self) -> Floats:
        """Each validation clip is scaled by the others, since a new clip has no say in its own scale."""
        terms = self.validation
        return np.concatenate(
            [self._fused(_scaled(terms[[clip]], np.delete(terms, clip, 0))) for clip in range(len(terms))]
        )

    def score(self, clips: Sequence[DetectorInput]) -> Floats:
        """Unclipped: the published score ties the worst healthy clips with every fault."""
        return self._fused(self.parts(clips))

    def parts(self, clips: Sequence[DetectorInput]) -> dict[str, Floats]:
        """Each term, scaled so that the validation clips' 5th percentile is 0 and their 95th is 1."""
        _require_kind(clips, self.weights)
        return _scaled(_terms(self._graph, self.healthy, (clip.values() for clip in clips)), self.validation)

    def _fused(self, parts: dict[str, Floats]) -> Floats:
        error, distance = self.fused_terms
        return unclipped_fusion(parts[error], parts[distance])

    def to_archive(self) -> Archive:
        arrays = {"network": self.exported, "validation": self.validation, **self.healthy._asdict()}
        return Archive(f"{self.name}-detector", _VERSION, {"weights": self.weights}, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        archive.expect(f"{cls.name}-detector", _VERSION)
        healthy = Mahalanobis(
            stored_array(archive, "mean", np.float64, LATENT_SIZE),
            stored_array(archive, "whitening", np.float64, LATENT_SIZE, LATENT_SIZE),
        )
        validation = stored_array(archive, "validation", np.float64, None, len(TERMS))
        if len(validation) < 2:
            raise ModelError("the model is damaged: it holds too few validation clips")
        exported = stored_array(archive, "network", np.uint8, None)
        return cls(exported, archive.facts.get("weights"), healthy, validation)


class PaperTopDetector(PaperDetector):
    """The same network, with the error pooled over a clip's worst frames: for faults that are brief."""

    name = "paper-top"
    fused_terms = ("top_error", "distance")


def _require_kind(clips: Iterable[DetectorInput], weights: str | None) -> None:
    if any(clip.weights != weights for clip in clips):
        kind = "spectrograms" if weights is None else "the feature maps of one codec's weights"
        raise ModelError(f"this detector works on {kind}, and a clip came through another codec or weights")


def _run(graph: Graph, values: Floats) -> tuple[Floats, Floats]:
    """Each frame's mean squared error, and the latent vector."""
    _, height, frames = values.shape
    error, latent = graph(padded(values, frames)[None])
    return error[0, :height, :frames].mean(0, np.float64), latent[0].mean((1, 2), np.float64)


def _terms(graph: Graph, healthy: Mahalanobis, clips: Iterable[Floats]) -> Floats:
    rows = []
    for values in clips:
        errors, latent = _run(graph, values)
        worst = np.sort(errors)[-math.ceil(len(errors) * TOP_PERCENT / 100) :]
        rows.append((errors.mean(), worst.mean(), healthy.distance(latent)))
    return np.reshape(rows, (-1, len(TERMS)))


def _scaled(terms: Floats, validation: Floats) -> dict[str, Floats]:
    low, high = np.transpose([percentile_bounds(term) for term in validation.T])
    return dict(zip(TERMS, ((terms - low) / (high - low)).T, strict=True))
