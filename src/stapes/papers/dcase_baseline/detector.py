"""Fitting, scoring and storing the DCASE baseline. Only `fit` needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.papers.validation_split import split_in_time, validation_count
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import Digest
from stapes.signal.spectrum import as_spectrogram
from stapes.tasks.checked_arrays import stored_array
from stapes.tasks.detect.base import StoredDetector
from stapes.util.arrays import Floats
from stapes.util.extras import require_extra

STACKED_FRAMES = 5
_KIND, _VERSION = "dcase-detector", 1


@dataclass(eq=False)
class DcaseDetector(StoredDetector[Floats]):
    name = "dcase"
    neural = True

    exported: NDArray[np.uint8]
    held_out: Floats

    def __post_init__(self) -> None:
        self._graph = Graph(self.exported)

    @classmethod
    def accepts(cls, codec: Codec) -> bool:
        return codec.rung is not Digest

    @classmethod
    def hear(cls, codec: Codec, packet: bytes) -> Floats:
        """Frames by bands, in dB. A clip too short for one stack repeats its last frame."""
        frames = as_spectrogram(codec.decode(packet), PAPER_GRID).db.T
        missing = max(0, STACKED_FRAMES - len(frames))
        return np.pad(frames, ((0, missing), (0, 0)), "edge").astype(np.float32, order="C")

    @classmethod
    def held_out_count(cls, clips: int) -> int:
        return validation_count(clips)

    @classmethod
    def fit(cls, healthy: Sequence[Floats], training: Training) -> Self:
        require_extra("train", f"learning the {cls.name} detector")
        fitted, validation = split_in_time(healthy, cls.name)
        from stapes.papers.dcase_baseline.network import trained_graph

        detector = cls(trained_graph(fitted, STACKED_FRAMES, training), np.zeros(0))
        detector.held_out = detector.score(validation)
        return detector

    def score(self, clips: Sequence[Floats]) -> Floats:
        """The mean squared error over every stack of frames, in dB squared."""
        stacks = (sliding_window_view(clip, (STACKED_FRAMES, PAPER_GRID.bands))[:, 0] for clip in clips)
        return np.array([self._graph(stack)[0].mean(dtype=np.float64) for stack in stacks])

    def to_archive(self) -> Archive:
        return Archive(_KIND, _VERSION, arrays={"network": self.exported, "held_out": self.held_out})

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        archive.expect(_KIND, _VERSION)
        exported = stored_array(archive, "network", np.uint8, None)
        return cls(exported, stored_array(archive, "held_out", np.float64, None))
