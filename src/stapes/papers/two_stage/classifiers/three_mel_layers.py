"""Pretrained image networks as classifiers of three mel pictures. Each gives logits and an embedding."""

import math
from collections.abc import Iterator, Sequence

import torch
from timm.models.convnext import ConvNeXtStage
from timm.models.densenet import DenseBlock
from torch import Tensor, nn
from torch.nn import functional

from stapes.errors import SettingError
from stapes.nn.pretrained import pretrained_stages

SHAPE = (3, 128, 250)

_ENOUGH_ROWS, _ENOUGH_CHANNELS = 8, 256
_TUNED_WEIGHTS = 500_000
_HEAD_GAIN = 68.0  # Over the root of its inputs. The new head must learn faster than the pretrained layers.
_DROPOUT = 0.3


class Whole(nn.Module):
    """As published: every stage, the mean over the last one's picture, and a dense layer."""

    def __init__(self, source: str, classes: int) -> None:
        super().__init__()
        self.backbone = pretrained_stages(source, "network", 3, out_indices=(-1,))
        self.dense = nn.Linear(self.backbone.feature_info.channels()[-1], classes)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.backbone(pictures)[0].mean(dim=(2, 3))
        return self.dense(embedding), embedding


class Tail(nn.Module):
    """The blocks that `quick` tunes, and a head that knows at which frequency each feature was found."""

    def __init__(self, blocks: nn.Module, example: Tensor, classes: int) -> None:
        super().__init__()
        self.blocks = blocks
        with torch.no_grad():
            _, channels, self.rows, _ = blocks.eval()(example).shape
        self.norm = nn.BatchNorm1d(channels)
        self.dropout = nn.Dropout(_DROPOUT)
        self.anywhere = nn.Linear(channels, classes)
        self.by_row = nn.Linear(channels * self.rows, classes, bias=False)
        for parameter in (*self.anywhere.parameters(), *self.by_row.parameters()):
            nn.init.zeros_(parameter)
        self.gain = _HEAD_GAIN / math.sqrt(channels)

    def forward(self, frozen: Tensor) -> tuple[Tensor, Tensor]:
        features = self.blocks(frozen.contiguous(memory_format=torch.channels_last))
        pooled = self.dropout(self.norm(features.mean(dim=3) + features.amax(dim=3)))
        embedding = pooled.mean(dim=2)
        return self.gain * (self.anywhere(embedding) + self.by_row(pooled.flatten(1)) / self.rows), embedding


class Committee(nn.Module):
    """The logarithm of its members' mean probabilities, and their embeddings side by side."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        logits, embeddings = zip(*(member(pictures) for member in self.members), strict=True)
        opinion = torch.stack(logits).log_softmax(dim=2).logsumexp(dim=0) - math.log(len(logits))
        return opinion, torch.cat([functional.normalize(each) for each in embeddings], dim=1)


def split(source: str) -> tuple[nn.Sequential, nn.Sequential]:
    """A network up to its first wide, coarse stage: the early blocks, and the last of `_TUNED_WEIGHTS`."""
    backbone = pretrained_stages(source, "network", 3).eval()
    kept, features = [], torch.zeros(1, *SHAPE)
    try:
        with torch.no_grad():
            for block in (block for child in backbone.children() for block in _blocks(child)):
                _, channels, rows, _ = features.shape
                features = block(features)
                if features.shape[2] < rows <= _ENOUGH_ROWS and channels >= _ENOUGH_CHANNELS:
                    break
                kept.append(block)
            early, last = nn.Sequential(*kept), nn.Sequential()
            found = early(torch.ones(1, *SHAPE))
            if not any(torch.equal(found, stage) for stage in backbone(torch.ones(1, *SHAPE))):
                raise ValueError("its blocks do not simply follow one another")
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise SettingError(
            f"{source} cannot be cut into blocks: choose a ResNet, DenseNet, ConvNeXt or EfficientNet"
        ) from error
    while len(early) > 1 and sum(weights.numel() for weights in last.parameters()) < _TUNED_WEIGHTS:
        last.insert(0, early.pop(-1))
    return early.to(memory_format=torch.channels_last), last.to(memory_format=torch.channels_last)


class _Growing(nn.Module):
    """One layer of a DenseNet's block."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.layer(features)], dim=1)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, DenseBlock):
        yield from map(_Growing, module.children())
    elif type(module) is nn.Sequential:
        yield from (block for child in module for block in _blocks(child))
    elif isinstance(module, ConvNeXtStage):
        yield from (module.downsample, *module.blocks)
    else:
        yield module
