"""NN-part1: a frozen ImageNet network and a frozen projection of its stages to a feature pyramid."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from stapes.codecs.fcm.geometry import PYRAMID_STRIDES, Zoom
from stapes.errors import SettingError
from stapes.nn.pretrained import pretrained_stages
from stapes.papers.feature_coding.codec_training.pca import Moments

PICTURE_SCALE = 10.0
"""Feature units for the whole range of the picture."""
_TEXTURE_ENERGY = 0.3  # The summed variance of a level's principal components, in feature units.
_IMAGENET_MEAN, _IMAGENET_SPREAD = 0.449, 0.226
_RIDGE = 1e-4
_STEM_WINDOW = {"kernel_size": 4, "stride": 2, "padding": 1}
_THINNING = 5  # One position in so many is enough for the least squares.


def load_backbone(name: str) -> nn.Module:
    backbone = pretrained_stages(name, "backbone")
    if tuple(backbone.feature_info.reduction()) != (2, *PYRAMID_STRIDES):
        raise SettingError(f"the backbone {name} lacks stages of strides 2, 4, 8, 16 and 32: choose a ResNet")
    return cast(nn.Module, backbone)


class PartOne(nn.Module):
    """From pictures in [0, 1] to four feature maps, finest first.

    Each level holds the leading principal components of one stage. The finest begins with a linear
    estimate, from the stem, of the pixels under each position, since max pooling blurs narrow tones.

    The pyramid is the target of the feature MSE, which a trainable projection would zero by
    shrinking it. So the projection is solved from `pictures` here, and never trained.
    """

    @torch.no_grad()
    def __init__(self, backbone: nn.Module, zoom: Zoom, width: int, pictures: Iterable[Tensor]) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        self.zoom = zoom
        stages, around = [Moments() for _ in PYRAMID_STRIDES], Moments()
        for batch in pictures:
            stem, *maps = self._stages(batch)
            for moments, found in zip(stages, maps, strict=True):
                moments.add(found.flatten(2))
            cells = functional.unfold((batch - 0.5) * PICTURE_SCALE, zoom.cell, stride=zoom.cell)
            around.add(torch.cat([cells, functional.unfold(stem, **_STEM_WINDOW)], 1)[..., ::_THINNING])
        pixels = zoom.cell[0] * zoom.cell[1]
        self.estimate = _least_squares(around, pixels)
        self.projections = nn.ModuleList(map(_texture, stages, [width - pixels, width, width, width]))
        self.requires_grad_(False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        stem, *maps = self._stages(pictures)
        finest, *coarser = (project(x) for project, x in zip(self.projections, maps, strict=True))
        return [torch.cat([self.estimate(stem), finest], 1), *coarser]

    def _stages(self, pictures: Tensor) -> list[Tensor]:
        scale = [float(factor) for factor in self.zoom]
        enlarged = functional.interpolate(pictures, scale_factor=scale, mode="bilinear")
        return list(self.backbone((enlarged - _IMAGENET_MEAN) / _IMAGENET_SPREAD))


def _texture(stage: Moments, width: int) -> nn.Conv2d:
    axes, variances = stage.principal(width)
    weight = axes * (_TEXTURE_ENERGY / variances.sum()).sqrt()
    return _convolution(weight, -weight @ stage.mean, kernel_size=1)


def _least_squares(around: Moments, pixels: int) -> nn.Conv2d:
    """The best linear estimate of the first `pixels` values from the others."""
    covariance = around.covariance
    among = covariance[pixels:, pixels:]
    ridge = torch.eye(len(among)) * (_RIDGE * among.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(among + ridge, covariance[pixels:, :pixels]).T
    return _convolution(weight, around.mean[:pixels] - weight @ around.mean[pixels:], **_STEM_WINDOW)


def _convolution(
    weight: Tensor, bias: Tensor, kernel_size: int, stride: int = 1, padding: int = 0
) -> nn.Conv2d:
    weight = weight.reshape(len(weight), -1, kernel_size, kernel_size)
    convolution = nn.Conv2d(weight.shape[1], len(weight), kernel_size, stride, padding)
    convolution.load_state_dict({"weight": weight, "bias": bias})
    return convolution
