"""The convolutional autoencoder and its training. This module needs PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stapes.nn.export import export
from stapes.nn.loop import Batch, batch_count, shuffled, train
from stapes.nn.training import Cosine, OneCycle, Preset, Recipe, Training
from stapes.papers.feature_coding.detector.inputs import STRIDE, padded
from stapes.papers.feature_coding.detector.mahalanobis import LATENT_SIZE
from stapes.util.arrays import Floats

_LATENT_PENALTY = 1e-3
"""The weight of the l2 term for feature maps."""


@dataclass(frozen=True)
class DetectorPreset:
    widths: tuple[int, int, int]
    recipe: Recipe
    batch_size: int
    most_frames: int
    """Longer clips are cropped at random."""
    examples: int | None = None
    """Crops an epoch, whatever the number of clips. `None` takes each clip once."""


PRESETS: dict[Preset, DetectorPreset] = {
    "quick": DetectorPreset(
        (16, 32, 64), Recipe(20, 3e-3, schedule=OneCycle(0.15), max_gradient_norm=1.0), 8, 48, 320
    ),
    "paper": DetectorPreset((32, 64, 128), Recipe(100, 1e-3, schedule=Cosine(20), patience=20), 64, 320),
}


class Autoencoder(nn.Module):
    """Four convolutions of stride 2 and their mirror image, on pictures less the healthy mean."""

    mean: Tensor

    def __init__(self, widths: Sequence[int], mean: Floats, spread: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(mean))
        self.spread = spread
        sizes = [len(mean), *widths, LATENT_SIZE]
        self.encoder = _chain([nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(sizes)])
        self.decoder = _chain([nn.ConvTranspose2d(a, b, 4, 2, 1) for a, b in pairwise(sizes[::-1])])
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The squared error at each height and frame, and the latent map."""
        standard = (pictures - self.mean) / self.spread
        latent = self.encoder(standard)
        return (self.decoder(latent) - standard).square().mean(1), latent


def _chain(layers: Sequence[nn.Module]) -> nn.Sequential:
    return nn.Sequential(layers[0], *(part for layer in layers[1:] for part in (nn.LeakyReLU(0.2), layer)))


def trained_graph(
    fitted: Sequence[Floats], validation: Sequence[Floats], training: Training, *, feature_maps: bool
) -> NDArray[np.uint8]:
    preset = PRESETS[training.preset]
    frames = min(preset.most_frames, int(np.median([picture.shape[2] for picture in fitted])))
    examples = preset.examples or len(fitted)
    mean, spread = _mean_and_spread(fitted)

    def crops(pictures: Sequence[Floats], count: int, rng: np.random.Generator) -> Iterator[Batch]:
        order = np.resize(rng.permutation(len(pictures)), count)
        for chosen in shuffled(count, preset.batch_size, rng):
            yield (np.stack([_crop(pictures[index], frames, rng) for index in order[chosen]]),)

    def loss(network: Autoencoder, pictures: Tensor) -> Tensor:
        error, latent = network(pictures)
        penalty = _LATENT_PENALTY * latent.square().mean() if feature_maps else 0.0
        return torch.mean(error) + penalty

    validation_examples = preset.examples // 8 if preset.examples else len(validation)
    network = train(
        lambda: Autoencoder(preset.widths, mean, spread),
        preset.recipe,
        training,
        batches=lambda rng: crops(fitted, examples, rng),
        steps=batch_count(examples, preset.batch_size),
        loss=loss,
        validation=lambda: crops(validation, validation_examples, np.random.default_rng(0)),
        depends_on=[preset, feature_maps, len(fitted), *fitted, *validation],
        description="Training the autoencoder",
    )
    return export(network, padded(fitted[0][..., :STRIDE], STRIDE)[None], dynamic=(3,))


def _crop(picture: Floats, frames: int, rng: np.random.Generator) -> Floats:
    start = rng.integers(max(0, picture.shape[2] - frames) + 1)
    return padded(picture[..., start : start + frames], frames)


def _mean_and_spread(pictures: Sequence[Floats]) -> tuple[Floats, float]:
    """The mean of each channel and height, and the one standard deviation around it."""
    mean = sum(picture.mean(2, np.float32, keepdims=True) for picture in pictures) / len(pictures)
    variance = np.mean([np.square(picture - mean).mean() for picture in pictures])
    return padded(np.asarray(mean), 1)[..., :1].copy(), max(float(np.sqrt(variance)), 1e-3)
