"""The autoencoder, and its two halves as they are exported."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, dropout

from stapes.codecs.twostage.geometry import DECODER_WIDTHS, ENCODER_WIDTHS, KERNEL, LEAD, OVERHANG, STRIDE
from stapes.util.arrays import Floats

# Sound is held as a picture of one row, since PyTorch's fast channels-last kernels are for pictures.
_KERNEL, _HALVING = (1, KERNEL), (1, 2)
_INPUT_GAIN, _OUTPUT_GAIN = 8.0, 0.5  # With these, Adam's steps suit sound at the level `RMS`.
_STARTS = (
    ("encoder.0", 2, 1.0),
    ("encoder.1", 2, 0.5),
    ("encoder.2", 2, 0.5),
    ("decoder.0", 8, 1.0),
    ("decoder.2", 0.1, 0.0),
)
"""A layer, the factor on PyTorch's first weights, and the largest first bias. Others start as usual."""


class Autoencoder(nn.Module):
    def __init__(self, dropout_rate: float) -> None:
        super().__init__()
        self._dropout_rate = dropout_rate
        self.encoder = nn.ModuleList(nn.Conv2d(*widths, _KERNEL) for widths in pairwise(ENCODER_WIDTHS))
        self.mix = nn.Conv2d(ENCODER_WIDTHS[-1], 1, 1)
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(*widths, _KERNEL, _HALVING, output_padding=(0, 1))
            for widths in pairwise(DECODER_WIDTHS)
        )
        self._start_curved()

    @torch.no_grad()
    def _start_curved(self) -> None:
        """Biases spread the units along tanh's bend, without which no unit could measure a band's power."""
        for name, gain, bias in _STARTS:
            self.get_parameter(f"{name}.weight").mul_(gain)
            self.get_parameter(f"{name}.bias").uniform_(-bias, bias)

    def encode(self, windows: Tensor) -> Tensor:
        """Windows by samples, to windows by values: 22,050 to 2,751."""
        hidden = _INPUT_GAIN * windows[:, None, None]
        for layer in self.encoder:
            hidden = avg_pool2d(self._dropped(_channels_last(layer(hidden)).tanh()), _HALVING)
        latent: Tensor = self.mix(hidden)
        return latent[:, 0, 0]

    def decode(self, latent: Tensor) -> Tensor:
        hidden = latent[:, None, None]
        for layer in self.decoder[:-1]:
            hidden = self._dropped(_channels_last(layer(hidden)).tanh())
        return torch.tanh(_OUTPUT_GAIN * self.decoder[-1](hidden))[:, 0, 0]

    def filters(self) -> Floats:
        """The taps of each of the encoder's filters, layer after layer, as means over its inputs."""
        weights = (self.get_parameter(f"encoder.{at}.weight") for at in range(len(self.encoder)))
        return torch.cat([weight.mean((1, 2)) for weight in weights]).numpy(force=True)

    def _dropped(self, hidden: Tensor) -> Tensor:
        return dropout(hidden, self._dropout_rate, self.training)


class _Half(nn.Module):
    """A part to export. Its latent is scaled, and shifted so that silence is 0 on both sides."""

    def __init__(self, network: Autoencoder, scale: float) -> None:
        super().__init__()
        self.network, self.scale = network, scale
        self.rest = network.encode(torch.zeros(1, STRIDE + OVERHANG)).item()


class Encoder(_Half):
    def forward(self, samples: Tensor) -> Tensor:
        return (self.network.encode(samples) - self.rest) * self.scale


class Decoder(_Half):
    def __init__(self, network: Autoencoder, scale: float) -> None:
        super().__init__(network, scale)
        self.idle = self._rows(torch.zeros(1, LEAD // STRIDE + 1)).detach()

    def forward(self, latent: Tensor) -> Tensor:
        return self._rows(latent) - self.idle

    def _rows(self, latent: Tensor) -> Tensor:
        """A row of samples for each value but those of the lead."""
        return self.network.decode(latent / self.scale + self.rest)[0, LEAD:-OVERHANG].reshape(-1, STRIDE)


def _channels_last(hidden: Tensor) -> Tensor:
    return hidden.contiguous(memory_format=torch.channels_last)
