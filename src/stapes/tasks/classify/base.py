"""What every kind of network offers. A new kind is one subclass and one line in `_FAMILIES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.base import Codec, Decoder
from stapes.errors import ModelError
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.util.arrays import Bools, Floats, Ints

DEFAULT_NETWORK = "resnet18.tv_in1k"
HEAD = "head"
"""The network for `tags`, and the only one that is trained without PyTorch."""
MEL_SHARES = {100: 1, 200: 2, 400: 2, 1000: 2, 3000: 1}
"""How often a model for `mel` hears a clip at each bitrate. It serves the whole range."""

_BACKBONE = "backbone"
_FAMILIES = {
    _BACKBONE: "stapes.tasks.classify.backbone.network:Backbone",
    HEAD: "stapes.tasks.classify.head.network:Head",
    "acdnet": "stapes.papers.two_stage.classifiers.waveform:Acdnet",
    "cnn-waveform": "stapes.papers.two_stage.classifiers.waveform:WaveformCnn",
    "cnn-compressed": "stapes.papers.two_stage.classifiers.waveform:CompressedCnn",
    "three-mel": "stapes.papers.two_stage.classifiers.three_mel:ThreeMel",
    "ensemble": "stapes.papers.two_stage.classifiers.three_mel:Ensemble",
}


Runner = Callable[[Floats], Sequence[Floats]]
"""From a batch to its logits and embeddings."""


@dataclass(frozen=True, eq=False)
class NetworkInput:
    """One packet as a network takes it."""

    values: NDArray[Any]
    level: float
    """The clip's power, in dB."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """The exported graphs of one training."""

    tested: NDArray[np.uint8]
    """It never learned the held-out clips, so they can test and calibrate it."""
    final: NDArray[np.uint8]
    """The same graph, or that network after it has learned them too."""
    outlier_class: bool = False
    """Whether a last logit stands for sound of no class."""
    held_scenes: Sequence[tuple[Floats, int]] = ()
    """The held-out clips as training would have changed and mixed them: each an input, with its label."""


@dataclass(frozen=True)
class Network(ABC):
    """Only `prepare` and the two ways to fit may import PyTorch."""

    name: str
    """What `--network` was given."""
    family: ClassVar[str]

    @property
    def source(self) -> str:
        """The timm model or folder that it starts from, if any: in `FAMILY:SOURCE`, the second part."""
        return self.name if self.family == _BACKBONE else self.name.partition(":")[2]

    @property
    def members(self) -> Sequence["Network"]:
        """The networks whose `mean_opinion` this one gives. Each can be trained alone."""
        return [self]

    @abstractmethod
    def prepare(self, codec: Codec) -> None:
        """Before any long work: fetch what is needed, and refuse a codec that delivers too little."""

    @abstractmethod
    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        """The same for every network of a family."""

    @abstractmethod
    def batch(self, heard: NetworkInput) -> Floats:
        """The graph's input for one clip: the whole of it, or several crops whose outputs are averaged."""

    @abstractmethod
    def fit(
        self, clips: Sequence[Sequence[NetworkInput]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        """An exported graph that gives logits and an embedding. A coding is listed as often as it counts."""

    def fit_for_use(
        self,
        clips: Sequence[Sequence[NetworkInput]],
        labels: Ints,
        held: Bools,
        codecs: Sequence[Codec],
        training: Training,
    ) -> Fitted:
        """What `stapes train` runs, where the bench runs `fit`. Each clip comes in all the `codecs`."""
        taught = np.flatnonzero(~held)
        exported = self.fit(
            [clips[int(at)] for at in taught], labels[taught], int(labels.max()) + 1, training
        )
        return Fitted(exported, exported)

    def opened(self, exported: NDArray[np.uint8]) -> Runner:
        """What `fit` gave, ready to run."""
        return Graph(exported)

    def outputs(self, graph: Runner, heard: NetworkInput) -> tuple[Floats, Floats]:
        """One clip's logits and embedding."""
        logits, embedding = graph(self.batch(heard))
        return logits.mean(axis=0), embedding.mean(axis=0)


def mean_opinion(logits: Floats) -> Floats:
    """Logits whose probabilities are the mean, along the first axis, of those of `logits`."""
    logarithms = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    mean: Floats = np.logaddexp.reduce(logarithms, axis=0) - float(np.log(len(logits)))
    return mean


def make_network(name: str, family: str | None = None) -> Network:
    """A name that is no family's is that of a timm backbone, or of its folder."""
    prefix = name.partition(":")[0]
    family = family or (prefix if prefix in _FAMILIES else _BACKBONE)
    if family not in _FAMILIES:
        raise ModelError(f"the model holds a network of the kind {family!r}: upgrade Stapes to run it")
    kind: type[Network] = resolve_name(_FAMILIES[family])
    return kind(name)


def training_shares(spec: str) -> dict[str, int]:
    """The codings of each clip that a model for this codec learns from, and how often it hears each."""
    return (
        {f"mel:{rate}": share for rate, share in MEL_SHARES.items()} if spec.startswith("mel:") else {spec: 1}
    )
