"""What every kind of network offers. A new kind is one subclass and one line in `_FAMILIES`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stapes.arrays import Floats, Ints
from stapes.codecs.base import Codec
from stapes.errors import ModelError
from stapes.nn.runtime import Graph
from stapes.nn.training import Training

DEFAULT_NETWORK = "resnet18.tv_in1k"
MEL_LADDER = (100, 200, 400, 1000, 3000)
"""A model for `mel` learns every clip at each of these bitrates, and so serves them all."""

_BACKBONE = "backbone"
_FAMILIES = {_BACKBONE: "stapes.tasks.classify.backbone:Backbone"}


@dataclass(frozen=True, eq=False)
class Heard:
    """One packet as a network takes it."""

    values: NDArray[Any]
    level: float
    """The clip's power, in dB."""


@dataclass(frozen=True)
class Network(ABC):
    """Only `prepare` and `fit` may import PyTorch."""

    name: str
    """What `--network` was given."""
    family: ClassVar[str]

    @abstractmethod
    def prepare(self, codec: Codec) -> None:
        """Before any long work: fetch what is needed, and refuse a codec that delivers too little."""

    @abstractmethod
    def hear(self, codec: Codec, packet: bytes) -> Heard: ...

    @abstractmethod
    def batch(self, heard: Heard) -> Floats:
        """The graph's input for one clip: the whole of it, or several crops whose outputs are averaged."""

    @abstractmethod
    def fit(
        self, clips: Sequence[Sequence[Heard]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        """From each clip in one or more codings, an exported graph that gives logits and an embedding."""

    def outputs(self, graph: Graph, heard: Heard) -> tuple[Floats, Floats]:
        """One clip's logits and embedding."""
        logits, embedding = graph(self.batch(heard))
        return logits.mean(axis=0), embedding.mean(axis=0)


def make_network(name: str, family: str | None = None) -> Network:
    """A name that is no family's is that of a timm backbone, or of its folder."""
    family = family or (name if name in _FAMILIES else _BACKBONE)
    if family not in _FAMILIES:
        raise ModelError(f"the model holds a network of the kind {family!r}: upgrade Stapes to run it")
    kind: type[Network] = resolve_name(_FAMILIES[family])
    return kind(name)


def training_specs(spec: str) -> list[str]:
    """The codings of each clip that a model for this codec learns from."""
    return [f"mel:{bitrate}" for bitrate in MEL_LADDER] if spec.startswith("mel:") else [spec]
