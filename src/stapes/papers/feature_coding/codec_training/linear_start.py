"""Starts FENet and DRNet as a Karhunen-Loeve transform and its inverse.

From random weights a network this deep spends hours learning just to pass detail through. With its
residual parts at the identity it is linear, and good linear weights can be solved for in seconds.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from stapes.papers.feature_coding.codec_training.networks import DrNet, FeNet
from stapes.papers.feature_coding.codec_training.pca import Moments


@torch.no_grad()
def start_linear(fenet: FeNet, drnet: DrNet, pyramids: Sequence[Sequence[Tensor]]) -> Tensor:
    """Set each halving to the principal components of 2 x 2 patches, and each doubling to undo it.

    Every stage's channels get unit variance, which suits Adam. The result is the spread, in feature
    units, that each latent channel stands for.
    """
    carried: list[list[Tensor]] = [[] for _ in pyramids]
    spread = torch.ones(0)
    for stage, halving in enumerate(fenet.halvings):
        inputs = [torch.cat([*x, pyramid[stage]], 1) for x, pyramid in zip(carried, pyramids, strict=True)]
        inner, width = len(spread), inputs[0].shape[1]
        units = functional.pad(spread, (0, width - inner), value=1.0)[:, None, None]
        moments = Moments()
        for x in inputs:
            moments.add(functional.unfold(x * units, 2, stride=2))
        axes, variances = moments.principal(halving.get_parameter("weight").shape[0])
        axes, spread = axes.float().reshape(-1, width, 2, 2), variances.float().sqrt()
        mean = moments.mean.float().reshape(width, 4).mean(1)[:, None, None] / units

        analysis = axes * units / spread[:, None, None, None]
        _set(halving, functional.pad(analysis, (2, 1, 2, 1)), -(analysis * mean).sum((1, 2, 3)))
        synthesis = functional.pad(axes / units * spread[:, None, None, None], (1, 1, 1, 1))
        for level in range(stage + 1):
            part = slice(inner, None) if level == stage else slice(inner)
            doubling = drnet.get_submodule(f"branches.{level}.doublings.{3 - stage}")
            _set(doubling, synthesis[:, part], mean[part].flatten())
        carried = [[halving(x)] for x in inputs]
    return spread


def _set(convolution: nn.Module, weight: Tensor, bias: Tensor) -> None:
    convolution.load_state_dict({"weight": weight, "bias": bias})
