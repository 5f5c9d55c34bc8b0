"""Fine-tuning a timm backbone on log-mel pictures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stapes.codecs.mel import GRID, MelCodec
from stapes.errors import SettingError
from stapes.nn.export import export
from stapes.nn.loop import batch_count, train
from stapes.nn.pretrained import pretrained_stages
from stapes.nn.training import OneCycle, Recipe, Training
from stapes.tasks.classify.backbone.augment import balanced_order, random_crop
from stapes.tasks.classify.backbone.inputs import CROP_FRAMES, Picture
from stapes.tasks.classify.backbone.scenes import OUTLIER_SHARES, Scenes
from stapes.util.arrays import Bools, Floats, Ints

_EPOCHS = {"quick": 8, "paper": 40}
_SCENE_EPOCHS = {"quick": 16, "paper": 40}
_LAST_EPOCHS = 3
_BATCH = 16
_OUTLIERS_A_BATCH = 5
_FEWEST_STEPS_AN_EPOCH = 12
_LEARNING_RATE, _LAST_LEARNING_RATE = 8e-4, 2e-4
_LABEL_SMOOTHING = 0.1
_ENOUGH_STRIDE, _ENOUGH_CHANNELS = 16, 256
_HEAD_GAIN = 68.0  # Over the root of its inputs. The new head must learn faster than the pretrained layers.


class PooledBackbone(nn.Module):
    """From pictures of any length to logits and an embedding.

    The backbone ends at its first wide, coarse stage: later ones cost most of the weights and see
    little but padding in so small a picture. Its features are pooled over time alone, so that the head
    can tell at which frequency each was found.
    """

    def __init__(self, name: str, classes: int) -> None:
        super().__init__()
        stages = pretrained_stages(name, "network").feature_info.get_dicts()
        enough = [s["reduction"] >= _ENOUGH_STRIDE and s["num_chs"] >= _ENOUGH_CHANNELS for s in stages]
        self.backbone = pretrained_stages(
            name, "network", out_indices=(enough.index(True) if any(enough) else len(stages) - 1,)
        )
        try:
            channels, rows = _adapt(self.backbone)
        except (AssertionError, RuntimeError, StopIteration, ValueError) as error:
            raise SettingError(
                f"{name} takes no picture of any size: choose a convolutional network"
            ) from error
        self.norm = nn.BatchNorm1d(channels)
        self.anywhere = nn.Linear(channels, classes)
        self.by_row = nn.Linear(channels * rows, classes, bias=False)
        for parameter in (*self.anywhere.parameters(), *self.by_row.parameters()):
            nn.init.zeros_(parameter)
        self.gain, self.rows = _HEAD_GAIN / channels**0.5, rows
        self.backbone.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        (features,) = self.backbone(pictures[:, None])
        pooled = self.norm(features.mean(dim=3) + features.amax(dim=3))
        embedding = pooled.mean(dim=2)
        return self.gain * (self.anywhere(embedding) + self.by_row(pooled.flatten(1)) / self.rows), embedding


class _OneOutlierClass(nn.Module):
    """Kinds of outlier have little in common, so each learns a logit of its own. This joins them."""

    def __init__(self, network: PooledBackbone, classes: int) -> None:
        super().__init__()
        self.network, self.classes = network, classes

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.network(pictures)
        outlying = logits[:, self.classes :].logsumexp(dim=1, keepdim=True)
        return torch.cat([logits[:, : self.classes], outlying], dim=1), embedding


def fine_tune(
    name: str, clips: Sequence[Sequence[Picture]], labels: Ints, classes: int, training: Training
) -> NDArray[np.uint8]:
    """The number of steps depends on the number of clips, and not on how many codings each has."""
    steps = _steps(len(clips))

    def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, Ints]]:
        for chosen in balanced_order(labels, steps * _BATCH, rng).reshape(steps, _BATCH):
            yield np.stack([random_crop(clips[at], rng) for at in chosen]), labels[chosen]

    network = train(
        partial(PooledBackbone, name, classes),
        _recipe(_EPOCHS[training.preset], _LEARNING_RATE),
        training,
        batches=batches,
        steps=steps,
        loss=_loss,
        depends_on=[clips, labels],
    )
    return _exported(network)


def fine_tune_on_scenes(
    name: str,
    clips: Sequence[Sequence[Picture]],
    labels: Ints,
    held: Bools,
    codecs: Sequence[MelCodec],
    training: Training,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The network before and after a short last stage, in which it learns the held-out clips too.

    It has one more class than `labels`, for outliers.
    """
    classes = int(labels.max()) + 1

    def stage(
        build: Callable[[], PooledBackbone], taught: Ints, recipe: Recipe, options: Training, description: str
    ) -> PooledBackbone:
        scenes, steps = Scenes([clips[at] for at in taught], labels[taught], codecs), _steps(len(taught))

        def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, Ints]]:
            for chosen in balanced_order(labels[taught], steps * _BATCH, rng).reshape(steps, _BATCH):
                pictures = [scenes.labelled(at, rng) for at in chosen]
                kinds = rng.choice(len(OUTLIER_SHARES), _OUTLIERS_A_BATCH, p=OUTLIER_SHARES)
                pictures += [scenes.outlier(kind, rng) for kind in kinds]
                yield np.stack(pictures), np.append(labels[taught[chosen]], classes + kinds)

        return train(
            build,
            recipe,
            options,
            batches=batches,
            steps=steps,
            loss=_fast_loss,
            depends_on=[clips, labels, taught, [codec.spec for codec in codecs]],
            description=description,
            keep_checkpoint=True,
        )

    recipe = _recipe(_SCENE_EPOCHS[training.preset], _LEARNING_RATE)
    network = stage(
        partial(PooledBackbone, name, classes + len(OUTLIER_SHARES)),
        np.flatnonzero(~held),
        recipe,
        training,
        "Training",
    )
    tested = _exported(_OneOutlierClass(network, classes))
    # The held-out clips count twice, to catch up. A kill here resumes near the end of the first stage.
    everything = np.append(np.arange(len(clips)), np.flatnonzero(held))
    recipe, briefly = _recipe(_LAST_EPOCHS, _LAST_LEARNING_RATE), replace(training, checkpoint=None)
    stage(lambda: network, everything, recipe, briefly, "Adding the held-out clips")
    if training.checkpoint:
        training.checkpoint.unlink(missing_ok=True)
    return tested, _exported(_OneOutlierClass(network, classes))


def _steps(clips: int) -> int:
    return max(batch_count(clips, _BATCH), _FEWEST_STEPS_AN_EPOCH)


def _recipe(epochs: int, learning_rate: float) -> Recipe:
    return Recipe(epochs, learning_rate, "adamw", 0.01, OneCycle(0.1))


def _loss(network: PooledBackbone, pictures: Tensor, wanted: Tensor) -> Tensor:
    return functional.cross_entropy(network(pictures)[0], wanted, label_smoothing=_LABEL_SMOOTHING)


def _fast_loss(network: PooledBackbone, pictures: Tensor, wanted: Tensor) -> Tensor:
    """In bfloat16 on a processor that has it, which nearly halves the time. Emulating it would be slower."""
    # Older versions of PyTorch do not tell.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    with torch.autocast("cpu", enabled=bool(capabilities.get("avx512_bf16"))):
        return _loss(network, pictures, wanted)


def _exported(network: nn.Module) -> NDArray[np.uint8]:
    return export(network, torch.zeros(1, GRID.bands, CROP_FRAMES), dynamic=(0, 2))


def _adapt(backbone: nn.Module) -> tuple[int, int]:
    """Bands are few and frames many, so the stem steps half as far in frequency and twice as far in time.

    Returns the channels and rows of the features.
    """
    stem = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    stem.stride = (max(stem.stride[0] // 2, 1), min(2 * stem.stride[1], stem.kernel_size[1]))
    with torch.no_grad():
        _, channels, rows, _ = backbone.eval()(torch.zeros(1, 1, GRID.bands, CROP_FRAMES))[0].shape
    return channels, rows
