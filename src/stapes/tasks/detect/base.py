"""What every detector offers. A new detector is one `StoredDetector` and one line in `_DETECTORS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, Self, TypeVar

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.errors import SettingError
from stapes.nn.training import Training
from stapes.util.arrays import Floats

Heard = TypeVar("Heard")

DEFAULT_DETECTOR = "nearest"

_DETECTORS = {
    "nearest": "stapes.tasks.detect.nearest.detector:NearestDetector",
    "paper": "stapes.papers.feature_coding.detector:PaperDetector",
    "paper-top": "stapes.papers.feature_coding.detector:PaperTopDetector",
    "dcase": "stapes.papers.dcase_baseline:DcaseDetector",
}


class Detector(ABC, Generic[Heard]):
    name: ClassVar[str]
    neural: ClassVar[bool] = False
    """Whether `fit` needs PyTorch."""
    fused_terms: ClassVar[tuple[str, str] | None] = None
    """The two `parts` that the score fuses, if it is such a fusion: an error and a distance."""

    held_out: Floats
    """Scores of healthy clips from a detector that was not fitted on them. They set the threshold."""

    @classmethod
    @abstractmethod
    def accepts(cls, codec: Codec) -> bool:
        """Whether the codec reaches the rung that this detector needs."""

    @classmethod
    @abstractmethod
    def hear(cls, codec: Codec, packet: bytes) -> Heard:
        """Decode a packet to what `fit` and `score` take."""

    @classmethod
    @abstractmethod
    def held_out_count(cls, clips: int) -> int:
        """The length of `held_out` after a fit on this many clips."""

    @classmethod
    @abstractmethod
    def fit(cls, healthy: Sequence[Heard], training: Training) -> Self:
        """Learn from healthy clips in time order."""

    @abstractmethod
    def score(self, clips: Sequence[Heard]) -> Floats:
        """One score a clip; higher is worse."""

    def parts(self, clips: Sequence[Heard]) -> dict[str, Floats]:
        """The terms that make up the score, by name."""
        return {}


class StoredDetector(Detector[Heard]):
    """A detector that is slow to fit, so that a model file keeps the result."""

    @abstractmethod
    def to_archive(self) -> Archive: ...

    @classmethod
    @abstractmethod
    def from_archive(cls, archive: Archive) -> Self: ...


def detector_class(name: str) -> type[Detector[Any]]:
    if name not in _DETECTORS:
        raise SettingError(f"no detector is called {name!r}; there are {', '.join(_DETECTORS)}")
    found: type[Detector[Any]] = resolve_name(_DETECTORS[name])
    return found
