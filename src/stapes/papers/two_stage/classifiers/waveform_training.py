"""Training ACDNet and the 1-D CNNs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stapes.nn.export import export
from stapes.nn.loop import batch_count, train
from stapes.nn.training import OneCycle, Recipe, StepDecay, Training
from stapes.papers.two_stage.classifiers.waveform_crops import Samples, mixed, random_crop
from stapes.papers.two_stage.classifiers.waveform_init import (
    start_as_filter_bank,
    start_at_random,
    typical_spectrum,
    widened,
)
from stapes.papers.two_stage.classifiers.waveform_layers import AcdnetLayers, CnnLayers, Halves
from stapes.tasks.classify.backbone.augment import balanced_order
from stapes.util.arrays import Floats, Ints

_FEWEST_STEPS_AN_EPOCH = 4
_NARROW_WIDTHS = (16, 16, 32, 64, 128)  # A step takes a seventh of the whole one's time.


@dataclass(frozen=True)
class WaveformPreset:
    recipe: Recipe
    batch: int
    published: bool = False
    """Whether all layers start at random and learn, as ACDNet's authors have it."""
    crop: int | None = None
    """Samples in a training crop, if it is only about half of a scored one."""
    widening: Recipe | None = None
    """If given, a narrow ACDNet follows `recipe`, and the whole one goes on from it with this."""


LAYERS: dict[str, Callable[[int], AcdnetLayers | CnnLayers]] = {
    "acdnet": AcdnetLayers,
    "cnn-waveform": partial(CnnLayers, taps=65, stride=4, pool=8, last_width=128),
    "cnn-compressed": partial(CnnLayers, taps=33, stride=1, pool=4, last_width=80),
}
PAPER = WaveformPreset(
    Recipe(2000, 0.1, "nesterov", 5e-4, StepDecay((0.3, 0.6, 0.9), 10)), 64, published=True
)
_QUICK_CNN = WaveformPreset(Recipe(80, 4e-3, "adamw", 0.05, OneCycle(0.15)), 16)
QUICK = {
    "acdnet": WaveformPreset(
        Recipe(200, 4e-3, "adamw", 0.05, OneCycle(0.15)),
        16,
        crop=12_825,
        widening=Recipe(4, 1e-4, "adamw", 0.05, OneCycle(0.15)),
    ),
    "cnn-waveform": _QUICK_CNN,
    "cnn-compressed": _QUICK_CNN,
}


def fit_on_crops(
    family: str,
    rate: int,
    scored_crop: int,
    clips: Sequence[Sequence[Samples]],
    labels: Ints,
    classes: int,
    training: Training,
) -> NDArray[np.uint8]:
    """The number of steps depends on the number of clips, and not on how many codings each has."""
    preset = PAPER if training.preset == "paper" else QUICK[family]
    steps = max(batch_count(len(clips), preset.batch), _FEWEST_STEPS_AN_EPOCH)
    one_hot = np.eye(classes, dtype=np.float32)

    def crop(at: int, rng: np.random.Generator) -> Floats:
        return random_crop(clips[at][int(rng.integers(len(clips[at])))], preset.crop or scored_crop, rng)

    def example(at: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        if not len(others := np.flatnonzero(labels != labels[at])):
            return crop(at, rng), one_hot[labels[at]]
        other, share = rng.choice(others), rng.random()
        wanted = share * one_hot[labels[at]] + (1 - share) * one_hot[labels[other]]
        return mixed(crop(at, rng), crop(other, rng), share, rate), wanted

    def batches(rng: np.random.Generator) -> Iterator[list[Floats]]:
        for chosen in balanced_order(labels, steps * preset.batch, rng).reshape(steps, preset.batch):
            yield [np.stack(parts) for parts in zip(*(example(at, rng) for at in chosen), strict=True)]

    def loss(network: nn.Module, crops: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy(network(crops)[0], wanted)

    def untrained() -> nn.Module:
        network = AcdnetLayers(classes, _NARROW_WIDTHS) if preset.widening else LAYERS[family](classes)
        if preset.published:
            start_at_random(network)
        else:
            start_as_filter_bank(network, rate, typical_spectrum(chain.from_iterable(clips)))
        return network

    learn = partial(train, batches=batches, steps=steps, loss=loss, depends_on=[clips, labels, preset])
    network = learn(untrained, preset.recipe, training, keep_checkpoint=bool(preset.widening))
    if preset.widening:  # A kill in this short stage resumes near the end of the narrow one.
        briefly = replace(training, checkpoint=None)
        network = learn(partial(widened, network, classes), preset.widening, briefly, description="Widening")
        if training.checkpoint:
            training.checkpoint.unlink(missing_ok=True)
    return export(Halves(network, preset.crop) if preset.crop else network, torch.zeros(1, scored_crop))
