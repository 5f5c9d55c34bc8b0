"""A trained classifier, and what it says of a packet. It runs without PyTorch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.codecs.adapt import Policy, adapt, setting_of
from stapes.codecs.base import Codec
from stapes.errors import ModelError
from stapes.signal.rungs import DEAD_DB, MAX_CLIP_SECONDS
from stapes.tasks.classify.base import Network, Runner, make_network
from stapes.tasks.classify.calibration import Calibration, at_setting, softmax, strangeness
from stapes.tasks.classify.datasets.groups import Groupings
from stapes.tasks.model_file import (
    damaged,
    opening_model,
    stored_codec,
    stored_count,
    stored_number,
    stored_text,
)
from stapes.util.arrays import Floats

KIND = "classifier"
TOP = 5
_VERSION = 2
_HIGHEST_SETTING = 1 << 32
_TEMPERATURE_RANGE = (1e-3, 1e3)


class Guess(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Naming:
    top: tuple[Guess, ...]
    """The five likeliest classes, given that the sound is of a class that the model knows."""
    doubt: str
    """Why the sound counts as unknown. Empty if it does not."""
    groups: Mapping[str, str | None]
    """The best class's group in each of the model's groupings. None for unknown sound."""
    level: float
    """The clip's power, in dB."""

    @property
    def label(self) -> str:
        return self.top[0].label

    @property
    def unknown(self) -> bool:
        return bool(self.doubt)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Made by `stapes train`, and opened by `stapes.load`."""

    codec: Codec
    """What audio goes through."""
    network: Network
    labels: Sequence[str]
    groupings: Groupings
    calibrations: Sequence[Calibration]
    """The model serves the settings of its codec from the lowest of these to the highest."""
    shortest: float
    """A clip of fewer seconds is too short to name."""
    exported: NDArray[np.uint8] = field(repr=False)
    exemplars: Floats = field(repr=False)
    outlier_class: bool = False
    """Whether the network has a last logit for sound of no class."""

    @cached_property
    def _graph(self) -> Runner:
        return self.network.opened(self.exported)

    def classify(self, packet: bytes) -> Naming:
        """A packet of another codec that holds a waveform goes through the model's codec first."""
        packet = adapt(packet, self.codec, Policy.of_classifier([each.setting for each in self.calibrations]))
        setting, body = setting_of(self.codec, packet), self.codec.body(packet)
        heard = self.network.hear(self.codec, packet)
        logits, embedding = self.network.outputs(self._graph, heard)
        classes = len(self.labels)
        if (logits.shape, embedding.shape) != ((classes + self.outlier_class,), self.exemplars.shape[1:]):
            raise ModelError("the model file is damaged: its network does not fit its labels")
        calibration = at_setting(self.calibrations, setting)
        probabilities = softmax(logits[:classes] / calibration.temperature)
        best = np.argsort(-probabilities, kind="stable")[:TOP]
        top = tuple(Guess(self.labels[at], float(probabilities[at])) for at in best)

        doubt = ""
        if heard.level < DEAD_DB:
            doubt = "silence"
        elif self.codec.seconds(body) < self.shortest:
            doubt = "too short"
        elif strangeness(logits, embedding, self.exemplars, self.outlier_class) > calibration.strangest:
            doubt = "unlike any class"
        groups = {
            name: None if doubt else grouping.get(top[0].label) for name, grouping in self.groupings.items()
        }
        return Naming(top, doubt, groups, heard.level)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.to_archive().save(Path(path))

    def to_archive(self) -> Archive:
        facts = {
            "codec": self.codec.spec,
            "family": self.network.family,
            "network": Path(self.network.name).name,
            "labels": list(self.labels),
            "groupings": self.groupings,
            "calibrations": [asdict(calibration) for calibration in self.calibrations],
            "shortest": self.shortest,
            "outlier_class": self.outlier_class,
        }
        arrays = {"graph": self.exported, "exemplars": self.exemplars}
        if self.codec.weights is not None:
            arrays["weights"] = np.frombuffer(self.codec.weights.to_bytes(), np.uint8)
        return Archive(KIND, _VERSION, facts, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        archive.expect(KIND, _VERSION)
        facts, arrays = archive.facts, archive.arrays
        with opening_model():
            labels, exemplars = facts["labels"], arrays["exemplars"].astype(np.float32)
            if not isinstance(labels, list) or not 2 <= len(labels) == len(set(labels)):
                raise damaged("its labels are not a list of two or more different names")
            if not isinstance(facts["network"], str):  # It is empty for a backbone in the current folder.
                raise damaged("its network has no name")
            if exemplars.ndim != 2 or not exemplars.size or not np.isfinite(exemplars).all():
                raise damaged("its exemplars are not a table of finite numbers")
            outlier_class = archive.version > 1 and facts["outlier_class"]
            if not isinstance(outlier_class, bool):
                raise damaged("it does not say whether it has a class for outliers")
            model = cls(
                stored_codec(archive),
                make_network(facts["network"], stored_text(facts["family"], "family")),
                [stored_text(label, "label") for label in labels],
                {
                    name: {label: stored_text(group, "group") for label, group in grouping.items()}
                    for name, grouping in facts["groupings"].items()
                },
                [
                    Calibration(
                        stored_count(each, "setting", _HIGHEST_SETTING),
                        stored_number(each, "temperature", *_TEMPERATURE_RANGE),
                        stored_number(each, "strangest"),
                    )
                    for each in facts["calibrations"]
                ],
                stored_number(facts, "shortest", 0, MAX_CLIP_SECONDS),
                arrays["graph"],
                exemplars,
                outlier_class,
            )
            if not model.calibrations:
                raise damaged("it has no calibration")
        _ = model._graph  # A damaged graph or a missing extra shows now, and not once for every clip.
        return model
