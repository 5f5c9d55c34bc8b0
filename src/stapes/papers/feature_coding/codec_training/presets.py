"""What each preset means for this codec. This module loads without PyTorch."""

from dataclasses import dataclass

from stapes.codecs.fcm.geometry import Zoom
from stapes.nn.training import Preset


@dataclass(frozen=True)
class Widths:
    pyramid: int
    inner: int
    latent: int
    blocks: int
    """Residual blocks in a row, wherever there are any."""


@dataclass(frozen=True)
class FcmPreset:
    backbone: str
    zoom: Zoom
    widths: Widths
    sound_seconds: float
    """The most sound that is read from the folder."""
    start_batches: int
    """Batches from which the projection and the first weights are solved."""
    epochs: int
    fresh_batches: int
    """New batches an epoch."""
    passes: int
    """How often an epoch uses each batch, which spreads the cost of the backbone."""
    batch_size: int
    crop_frames: int
    learning_rate: float


PRESETS: dict[Preset, FcmPreset] = {
    "quick": FcmPreset(
        backbone="resnet18.tv_in1k",
        zoom=Zoom(bands=2, frames=1),
        widths=Widths(pyramid=16, inner=96, latent=320, blocks=1),
        sound_seconds=3600,
        start_batches=96,
        epochs=24,
        fresh_batches=24,
        passes=2,
        batch_size=4,
        crop_frames=128,
        learning_rate=2e-5,
    ),
    "paper": FcmPreset(
        backbone="resnet50.a1_in1k",
        zoom=Zoom(bands=2, frames=2),
        widths=Widths(pyramid=256, inner=192, latent=320, blocks=3),
        sound_seconds=12 * 3600,
        start_batches=24,
        epochs=100,
        fresh_batches=500,
        passes=1,
        batch_size=8,
        crop_frames=128,
        learning_rate=2e-5,
    ),
}
