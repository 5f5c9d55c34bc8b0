"""What each preset means for this codec. This module loads without PyTorch."""

from dataclasses import dataclass

from stapes.codecs.twostage.geometry import OVERHANG, RATE, STRIDE
from stapes.nn.training import OneCycle, Preset, Recipe


@dataclass(frozen=True)
class TwoStagePreset:
    sound_seconds: float
    """The most sound that is read from the folder."""
    window: int
    batch_size: int
    steps: int | None
    """Batches an epoch, of windows drawn at random. None passes through all windows."""
    dropout: float
    rate_weight: float
    """Of the latent's estimated rate in the loss. At 0 no noise stands for the quantiser either."""
    band_weight: float
    """Of what the latent fails to tell of the sound's level in each band."""
    recipe: Recipe


PRESETS: dict[Preset, TwoStagePreset] = {
    "quick": TwoStagePreset(
        sound_seconds=3600,
        window=64 * STRIDE + OVERHANG,
        batch_size=12,
        steps=500,
        dropout=0.0,
        rate_weight=0.01,
        band_weight=0.3,
        recipe=Recipe(20, 3e-3, schedule=OneCycle(rise=0.1), max_gradient_norm=1.0),
    ),
    "paper": TwoStagePreset(
        sound_seconds=3 * 3600,
        window=RATE,
        batch_size=32,
        steps=None,
        dropout=0.2,
        rate_weight=0.0,
        band_weight=0.0,
        recipe=Recipe(70, 1e-4),
    ),
}
