"""The trainable whole: FENet, the gain unit, a stand-in for the inner codec, DRNet and the head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from stapes.codecs.fcm.geometry import LEVEL_QPS, Zoom
from stapes.papers.feature_coding.codec_training.backbone import PICTURE_SCALE
from stapes.papers.feature_coding.codec_training.linear_start import start_linear
from stapes.papers.feature_coding.codec_training.networks import DrNet, FeNet, PictureHead
from stapes.papers.feature_coding.codec_training.presets import Widths

_LAMBDA_AT_QP_20 = 100.0  # Bits that one unit of summed squared feature error is worth.
_DEAD_ZONE = 0.4  # Video encoders round towards zero a little.
# Adam moves every parameter about as fast as a convolution's weight may move. A logarithm has much
# further to go, so it is stored this many times smaller.
_PACE = 300.0


class PerChannel(nn.Module):
    """A positive factor for each quality level and latent channel."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.logarithm = nn.Parameter(start.log() / _PACE)

    @property
    def table(self) -> Tensor:
        return (self.logarithm * _PACE).exp()

    def forward(self, levels: Tensor) -> Tensor:
        return self.table[levels][..., None, None]


class FeatureAutoencoder(nn.Module):
    def __init__(self, widths: Widths, zoom: Zoom, pyramids: Sequence[Sequence[Tensor]]) -> None:
        super().__init__()
        self.fenet, self.drnet, self.head = FeNet(widths), DrNet(widths), PictureHead(widths, zoom)
        spread = start_linear(self.fenet, self.drnet, pyramids)
        # With one step for all channels and a fixed range, the square root gives the least error.
        gain = spread.sqrt().repeat(len(LEVEL_QPS), 1)
        self.gain, self.inverse_gain = PerChannel(gain), PerChannel(1 / gain)
        self.logistic_scale = PerChannel(gain / 2)

    def loss(self, qps: Tensor, levels: Tensor, pictures: Tensor, *pyramid: Tensor) -> Tensor:
        """Estimated bits plus lambda times squared feature error, for each latent value."""
        latent = self.fenet(pyramid) * self.gain(levels)
        step = _step(latent, qps)
        bits = _bits(latent / step + torch.rand_like(latent) - 0.5, self.logistic_scale(levels) / step)
        restored = self.drnet(_quantised(latent, step) * self.inverse_gain(levels))
        errors = [
            (back - level).square().sum((1, 2, 3)) for back, level in zip(restored, pyramid, strict=True)
        ]
        # As in video coding, lambda follows the inverse square of the step.
        lambdas = _LAMBDA_AT_QP_20 * 2 ** ((20 - qps) / 3)
        # Dividing by the root of lambda keeps the finest level from drowning the others' gradients.
        cost: Tensor = (bits + lambdas * torch.stack(errors).sum(0)) / lambdas.sqrt()
        # The head learns beside the codec and sends no gradient into it.
        rebuilt = self.head(restored[0].detach())
        head_error: Tensor = functional.mse_loss(rebuilt, pictures) * PICTURE_SCALE**2
        return cost.mean() / int(latent[0].numel()) + head_error


def _step(latent: Tensor, qps: Tensor) -> Tensor:
    """The inner codec's quantiser step, in the latent's units, once min-max scaled to 10 bits."""
    span = latent.amax((1, 2, 3)) - latent.amin((1, 2, 3))
    step: Tensor = span.clamp(min=1e-3) / 1023 * 4 * 2 ** ((qps - 4) / 6)
    return step[:, None, None, None]


def _quantised(latent: Tensor, step: Tensor) -> Tensor:
    """Rounded, with the gradient passed straight through."""
    steps = (latent / step).detach()
    return latent + step * (steps.sign() * (steps.abs() + _DEAD_ZONE).floor() - steps)


def _bits(steps: Tensor, scale: Tensor) -> Tensor:
    """Under a logistic law about zero: a video codec knows no channel's mean."""
    mass = torch.sigmoid((0.5 - steps.abs()) / scale) - torch.sigmoid((-0.5 - steps.abs()) / scale)
    return -(mass + 1e-9).log2().sum((1, 2, 3))
