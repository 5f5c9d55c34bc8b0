"""Three mel pictures into a pretrained image network, and an ensemble. This half runs without PyTorch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.base import Codec, Decoder
from stapes.codecs.mel.analysis import floor_of, level_of
from stapes.errors import SettingError
from stapes.nn.training import Training
from stapes.papers.two_stage.classifiers.trimming import HEARD_SECONDS, decoded, require_sound, sounding_part
from stapes.signal.grid import Grid, mel_edges
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import log_mel
from stapes.tasks.classify.backbone.inputs import STEPS_PER_DB, Picture, scaled
from stapes.tasks.classify.base import Network, NetworkInput
from stapes.util.arrays import Floats, Ints

PUBLISHED = (
    "convnext_tiny.fb_in1k",
    "resnet50.a1_in1k",
    "densenet121.ra_in1k",
    "wide_resnet50_2.racm_in1k",
    "efficientnet_b0.ra_in1k",
)
"""The members of the paper's ensemble."""

_RATE, _BANDS, _FRAMES = 24_000, 128, 250
_GRIDS = [
    Grid(_RATE, _RATE * window // 1000, _RATE * hop // 1000, mel_edges(_BANDS, 0, 11_025))
    for window, hop in ((25, 10), (50, 25), (100, 50))
]


def three_pictures(sound: Waveform) -> Picture:
    """Channels by bands by frames, in thirds of a dB above the floor. A short sound repeats."""
    part = sounding_part(sound.resampled(_RATE).samples, _RATE)
    whole = Waveform(np.resize(part, HEARD_SECONDS * _RATE), _RATE)
    levels = [log_mel(whole, grid).db for grid in _GRIDS]
    floor = floor_of(level_of(levels[-1]))
    above = np.stack([_resized(np.maximum(db - floor, 0)) for db in levels])
    return np.minimum(np.rint(above * STEPS_PER_DB), 255).astype(np.uint8)


def _resized(db: Floats) -> Floats:
    """Bilinear, with a wider triangle where the picture shrinks, so that no frame is skipped."""
    stretch = (db.shape[1] - 1) / (_FRAMES - 1)
    distances = np.abs(np.arange(db.shape[1])[:, None] - np.arange(_FRAMES) * stretch)
    weights = np.maximum(0, 1 - distances / max(stretch, 1)).astype(np.float32)
    resized: Floats = db @ (weights / weights.sum(axis=0))
    return resized


class ThreeMel(Network):
    family = "three-mel"

    def prepare(self, codec: Codec) -> None:
        from stapes.papers.two_stage.classifiers.three_mel_training import check

        require_sound(self.name, codec)
        for member in self.members:
            if not member.source:
                raise SettingError(f"name a timm model or its folder, as in three-mel:{PUBLISHED[0]}")
            check(member.source)

    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        sound, level = decoded(codec, packet)
        return NetworkInput(three_pictures(sound), level)

    def batch(self, heard: NetworkInput) -> Floats:
        return scaled(heard.values / STEPS_PER_DB)[None]

    def fit(
        self, clips: Sequence[Sequence[NetworkInput]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        from stapes.papers.two_stage.classifiers.three_mel_training import fine_tune

        pictures = [[heard.values for heard in codings] for codings in clips]
        return fine_tune([member.source for member in self.members], pictures, labels, classes, training)


class Ensemble(ThreeMel):
    """`ensemble` is the paper's five, and `ensemble:A,B` any others."""

    family = "ensemble"

    @property
    def members(self) -> Sequence[Network]:
        sources = [source.strip() for source in self.source.split(",")] if self.source else PUBLISHED
        return [ThreeMel(f"{ThreeMel.family}:{source}") for source in dict.fromkeys(sources)]
