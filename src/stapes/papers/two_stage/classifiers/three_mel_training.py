"""Fine-tuning image networks on three mel pictures."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stapes.nn.export import export
from stapes.nn.loop import batch_count, choose_device, train
from stapes.nn.training import OneCycle, Recipe, StepDecay, Training
from stapes.papers.two_stage.classifiers.three_mel_layers import SHAPE, Committee, Tail, Whole, split
from stapes.tasks.classify.backbone.augment import balanced_order
from stapes.tasks.classify.backbone.inputs import STEPS_PER_DB, Picture, scaled
from stapes.util.arrays import Floats, Ints
from stapes.util.progress import track

_FEWEST_STEPS_AN_EPOCH = 8
_CROP_SHARE = 0.6
_STRETCH = 0.2
_SHIFT_BANDS = 4

Clips = Sequence[Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class ThreeMelPreset:
    recipe: Recipe
    batch: int
    label_smoothing: float


PRESETS = {
    "quick": ThreeMelPreset(Recipe(5, 1e-3, "adamw", 0.01, OneCycle(0.1)), 16, 0.1),
    "paper": ThreeMelPreset(Recipe(70, 1e-4, "adam", 1e-3, StepDecay((30 / 70, 60 / 70))), 32, 0.0),
}


def check(source: str) -> None:
    """Fetch the network, and refuse one that cannot be tuned."""
    split(source)


def fine_tune(
    sources: Sequence[str], clips: Clips, labels: Ints, classes: int, training: Training
) -> NDArray[np.uint8]:
    """One graph, of one network or of several that learn one after another."""
    members = []
    for index, source in enumerate(sources):
        checkpoint = training.checkpoint and training.checkpoint.with_name(
            f"{training.checkpoint.name}{index}"
        )
        members.append(_tuned(source, clips, labels, classes, replace(training, checkpoint=checkpoint)))
    return export(members[0] if len(members) == 1 else Committee(members), torch.zeros(1, *SHAPE))


def _tuned(source: str, clips: Clips, labels: Ints, classes: int, training: Training) -> nn.Module:
    if training.preset == "paper":
        return _learn(partial(Whole, source, classes), _changed_picture, clips, labels, training)
    early, last = split(source)
    frozen = _through(early, clips, training)
    example = torch.from_numpy(frozen[0][0][None]).float()
    tail = _learn(lambda: Tail(deepcopy(last), example, classes), _feature_crop, frozen, labels, training)
    return nn.Sequential(early, tail)


def _through(early: nn.Module, clips: Clips, training: Training) -> Clips:
    """The frozen blocks see each picture once."""
    device = choose_device(training.device)
    early.to(device)
    features = []
    with torch.no_grad():
        for codings in track(clips, "Frozen blocks"):
            pictures = torch.from_numpy(scaled(np.stack(codings) / STEPS_PER_DB)).to(device)
            found = early(pictures.contiguous(memory_format=torch.channels_last))
            features.append(list(found.half().cpu().numpy()))
    early.cpu()
    return features


def _learn(
    build: Callable[[], nn.Module],
    changed: Callable[[NDArray[Any], np.random.Generator], Floats],
    clips: Clips,
    labels: Ints,
    training: Training,
) -> nn.Module:
    preset = PRESETS[training.preset]
    steps = max(batch_count(len(clips), preset.batch), _FEWEST_STEPS_AN_EPOCH)

    def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, Ints]]:
        for chosen in balanced_order(labels, steps * preset.batch, rng).reshape(steps, preset.batch):
            codings = (clips[at][int(rng.integers(len(clips[at])))] for at in chosen)
            yield np.stack([changed(coding, rng) for coding in codings]), labels[chosen]

    def loss(network: nn.Module, inputs: Tensor, wanted: Tensor) -> Tensor:
        logits = network(inputs.float())[0]
        return functional.cross_entropy(logits, wanted, label_smoothing=preset.label_smoothing)

    return train(
        build,
        preset.recipe,
        training,
        batches=batches,
        steps=steps,
        loss=loss,
        depends_on=[clips, labels, preset],
    )


def _feature_crop(features: NDArray[Any], rng: np.random.Generator) -> Floats:
    columns = features.shape[2]
    span = round(_CROP_SHARE * columns)
    start = rng.integers(columns - span + 1)
    return features[:, :, start : start + span]


def _changed_picture(picture: Picture, rng: np.random.Generator) -> Floats:
    """At another speed and pitch."""
    _, bands, frames = picture.shape
    moments = rng.uniform(0, frames) + np.arange(frames) * np.exp(rng.uniform(-_STRETCH, _STRETCH))
    rows = np.arange(bands) + rng.integers(-_SHIFT_BANDS, _SHIFT_BANDS + 1)
    changed = picture.take(rows, axis=1, mode="clip").take(moments.astype(int), axis=2, mode="wrap")
    return scaled(changed / STEPS_PER_DB)
