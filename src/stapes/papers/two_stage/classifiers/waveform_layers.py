"""The layers of ACDNet and of the 1-D CNNs. From crops of samples, each gives logits and an embedding."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_DROPOUT = 0.2


def _layer(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int],
    *,
    stride: int = 1,
    padded: bool = True,
    pool: tuple[int, int] | None = None,
) -> nn.Sequential:
    """Pooling by the maximum before the ReLU gives what it gives after it, for less work."""
    padding = (kernel[0] // 2, kernel[1] // 2) if padded else (0, 0)
    convolution = nn.Conv2d(inputs, outputs, kernel, (1, stride), padding, bias=False)
    pooling = nn.MaxPool2d(pool) if pool else nn.Identity()
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), pooling, nn.ReLU())


class AcdnetLayers(nn.Module):
    """Mohaimenuzzaman et al., arXiv:2103.03483."""

    def __init__(self, classes: int, widths: Sequence[int] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.spectral = nn.Sequential(
            _layer(1, 8, (1, 9), stride=2, padded=False),
            _layer(8, 64, (1, 5), stride=2, padded=False, pool=(1, 50)),
        )
        layers = [_layer(1, widths[0], (3, 3), pool=(2, 2))]
        for narrow, wide in pairwise(widths):
            layers += [_layer(narrow, wide, (3, 3)), _layer(wide, wide, (3, 3), pool=(2, 2))]
        self.temporal = nn.Sequential(*layers)
        self.votes = nn.Sequential(nn.Dropout(_DROPOUT), _layer(widths[-1], classes, (1, 1)))
        self.dense = nn.Linear(classes, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        features = self.temporal(self.spectral(crops[:, None, None]).transpose(1, 2))
        return self.dense(self.votes(features).mean(dim=(2, 3))), features.mean(dim=(2, 3))


class CnnLayers(nn.Module):
    """A bank of 32 filters whose envelopes have about 690 values a second, then three convolutions."""

    def __init__(self, classes: int, *, taps: int, stride: int, pool: int, last_width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            _layer(1, 32, (1, taps), stride=stride, pool=(1, pool)),
            *(_layer(*widths, (1, 7), pool=(1, 4)) for widths in pairwise((32, 64, 64, last_width))),
        )
        self.dense = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(last_width, classes))
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.features(crops[:, None, None]).mean(dim=(2, 3))
        return self.dense(embedding), embedding


class Halves(nn.Module):
    """For a network that learned from shorter crops: its mean over two such crops from the middle of each."""

    def __init__(self, network: nn.Module, length: int) -> None:
        super().__init__()
        self.network, self.length = network, length

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        start = crops.shape[1] // 2 - self.length
        outputs = self.network(crops[:, start : start + 2 * self.length].reshape(-1, self.length))
        logits, embedding = ((each[0::2] + each[1::2]) / 2 for each in outputs)
        return logits, embedding
