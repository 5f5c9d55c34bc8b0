"""The dense autoencoder and its training. This module needs PyTorch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stapes.nn.export import export
from stapes.nn.loop import Batch, batch_count, shuffled, train
from stapes.nn.training import OneCycle, Preset, Recipe, Training
from stapes.util.arrays import Floats

_HIDDEN = (128, 128, 128, 128, 8, 128, 128, 128, 128)
_BATCH_SIZE = 256
_RECIPES: dict[Preset, Recipe] = {"quick": Recipe(20, 3e-3, schedule=OneCycle(0.15)), "paper": Recipe(100)}
_QUICK_STACKS = 80 * _BATCH_SIZE
"""An epoch of the quick preset, whatever the number of clips."""


class Autoencoder(nn.Module):
    mean: Tensor

    def __init__(self, mean: Floats, stacked: int) -> None:
        """`mean` is each band's healthy level, where the output starts instead of at 0 dB."""
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(mean))
        size = stacked * len(mean)
        blocks = ((nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise((size, *_HIDDEN)))
        self.layers = nn.Sequential(
            *(part for block in blocks for part in block), nn.Linear(_HIDDEN[-1], size)
        )

    def forward(self, stacks: Tensor) -> Tensor:
        """The mean squared error of each stack of frames by bands."""
        centred = (stacks - self.mean).flatten(1)
        return torch.square(self.layers(centred) - centred).mean(1)


def trained_graph(clips: Sequence[Floats], stacked: int, training: Training) -> NDArray[np.uint8]:
    frames = np.concatenate(clips)
    # A stack is gathered when it is needed, and never spans two clips.
    starts = np.flatnonzero(np.concatenate([np.arange(len(clip)) <= len(clip) - stacked for clip in clips]))
    count = _QUICK_STACKS if training.preset == "quick" else len(starts)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        order = np.resize(rng.permutation(starts), count)
        for chosen in shuffled(count, _BATCH_SIZE, rng):
            yield (frames[order[chosen, None] + np.arange(stacked)],)

    network = train(
        lambda: Autoencoder(frames.mean(0, np.float64).astype(np.float32), stacked),
        _RECIPES[training.preset],
        training,
        batches=batches,
        steps=batch_count(count, _BATCH_SIZE),
        loss=lambda network, stacks: network(stacks).mean(),
        depends_on=[frames, starts],
        description="Training the autoencoder",
    )
    return export(network, frames[None, :stacked])
