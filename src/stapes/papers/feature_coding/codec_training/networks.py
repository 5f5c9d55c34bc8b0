"""FENet, DRNet and the picture head. Every residual part starts as the identity."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from stapes.codecs.fcm.geometry import Zoom
from stapes.papers.feature_coding.codec_training.backbone import PICTURE_SCALE
from stapes.papers.feature_coding.codec_training.presets import Widths

_RESIDUAL_PACE = 10.0


class Residue(nn.Conv2d):
    """The last layer of a residual part. It starts at zero, and is scaled up so as to learn faster
    than the main path, whose solved weights only a low learning rate leaves intact."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight * _RESIDUAL_PACE, padding=self.padding)


class Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.change = nn.Sequential(
            nn.Conv2d(width, half, 1),
            nn.ReLU(),
            nn.Conv2d(half, half, 3, padding=1),
            nn.ReLU(),
            Residue(half, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.change(x))


def _bottlenecks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Bottleneck(width) for _ in range(count)))


class Attention(nn.Module):
    """A trunk, gated by a mask, added to the input. It is convolutional, so any length will do."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(_bottlenecks(width, blocks), Residue(width, width, 1))
        self.mask = nn.Sequential(_bottlenecks(width, blocks), nn.Conv2d(width, width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, self.trunk(x), self.mask(x))


class FeNet(nn.Module):
    """From the pyramid to one latent at half the resolution of its coarsest level."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        pyramid, inner, latent, blocks = widths.pyramid, widths.inner, widths.latent, widths.blocks
        sizes = [
            (pyramid, inner),
            (inner + pyramid, inner),
            (inner + pyramid, inner),
            (inner + pyramid, latent),
        ]
        self.halvings = nn.ModuleList(nn.Conv2d(*size, 5, stride=2, padding=2) for size in sizes)
        self.refinements = nn.ModuleList(
            [
                _bottlenecks(inner, blocks),
                nn.Sequential(_bottlenecks(inner, blocks), Attention(inner, blocks)),
                _bottlenecks(inner, blocks),
                Attention(latent, blocks),
            ]
        )

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        carried: list[Tensor] = []
        for level, halve, refine in zip(pyramid, self.halvings, self.refinements, strict=True):
            carried = [refine(halve(torch.cat([*carried, level], 1)))]
        return carried[0]


class Branch(nn.Module):
    """From the latent to one pyramid level: each doubling is followed by a feature adaptation block."""

    def __init__(self, widths: Widths, doublings: int) -> None:
        super().__init__()
        sizes = [widths.latent, *[widths.inner] * (doublings - 1), widths.pyramid]
        self.doublings = nn.ModuleList(
            nn.ConvTranspose2d(*size, 4, stride=2, padding=1) for size in pairwise(sizes)
        )
        self.adaptations = nn.ModuleList(_bottlenecks(size, widths.blocks) for size in sizes[1:])

    def forward(self, x: Tensor) -> Tensor:
        for double, adapt in zip(self.doublings, self.adaptations, strict=True):
            x = adapt(double(x))
        return x


class DrNet(nn.Module):
    """From the latent back to the pyramid, finest level first."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.attention = Attention(widths.latent, widths.blocks)
        self.branches = nn.ModuleList(Branch(widths, doublings) for doublings in (4, 3, 2, 1))
        self.mixers = nn.ModuleList(Residue(2 * widths.pyramid, widths.pyramid, 3) for _ in range(3))

    def forward(self, latent: Tensor) -> list[Tensor]:
        attended = self.attention(latent)
        levels = [branch(attended) for branch in self.branches]
        for index in (2, 1, 0):
            coarser = functional.interpolate(levels[index + 1], scale_factor=2.0)
            levels[index] = levels[index] + self.mixers[index](torch.cat([levels[index], coarser], 1))
        return levels


class PictureHead(nn.Module):
    """From the finest feature map, whose first channels estimate the pixels, to the picture."""

    def __init__(self, widths: Widths, zoom: Zoom) -> None:
        super().__init__()
        self.cell = zoom.cell
        self.pixels = zoom.cell[0] * zoom.cell[1]
        self.correction = nn.Sequential(
            nn.Conv2d(widths.pyramid, widths.pyramid, 3, padding=1),
            nn.ReLU(),
            Residue(widths.pyramid, self.pixels, 3),
        )

    def forward(self, finest: Tensor) -> Tensor:
        cells: Tensor = finest[:, : self.pixels] + self.correction(finest)
        batch, _, rows, columns = cells.shape
        spread = cells.reshape(batch, *self.cell, rows, columns).permute(0, 3, 1, 4, 2)
        return spread.reshape(batch, 1, rows * self.cell[0], -1) / PICTURE_SCALE + 0.5
