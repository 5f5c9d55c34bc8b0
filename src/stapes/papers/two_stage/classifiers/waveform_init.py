"""The first weights of ACDNet and of the 1-D CNNs."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from stapes.papers.two_stage.classifiers.waveform_crops import Samples
from stapes.papers.two_stage.classifiers.waveform_layers import AcdnetLayers, CnnLayers
from stapes.signal.grid import mel_edges
from stapes.signal.spectrum import mean_spectrum
from stapes.util.arrays import Floats

_IDENTITY, _NOISE_BESIDE_IDENTITY = 1.0, 0.5
_WINDOW = 512
_FLOOR = 1e-5  # Of the strongest frequency's power. No filter is fitted to what is fainter.


def start_at_random(network: nn.Module) -> None:
    """As published for ACDNet: He's normal weights, and LeCun's in the dense layer."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        elif isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")


def typical_spectrum(clips: Iterable[Samples]) -> Floats:
    """Every clip that is not silent weighs alike."""
    filled = (np.pad(clip.astype(np.float32), (0, max(_WINDOW - len(clip), 0))) for clip in clips)
    powers = (mean_spectrum(clip, _WINDOW, _WINDOW)[0] for clip in filled)
    total = sum((power / power.sum() for power in powers if power.any()), np.zeros(_WINDOW // 2 + 1))
    floored: Floats = total + _FLOOR * max(total.max(), _FLOOR)
    return floored


@torch.no_grad()
def start_as_filter_bank(network: AcdnetLayers | CnnLayers, rate: int, spectrum: Floats) -> None:
    """Random filters all hear the loud low tones, and a short run has no time to tell them apart.

    The filters are then frozen, since a small step would undo the balance of their taps.
    """
    first, second, *_ = (layer.weight for layer in network.modules() if isinstance(layer, nn.Conv2d))
    if isinstance(network, CnnLayers):
        first[:, 0, 0] = _band_passes(len(first), first.shape[-1], rate, spectrum)
        network.features[0].requires_grad_(False)
        return
    network.spectral.requires_grad_(False)
    # ACDNet's two layers act as one of 17 taps. The first hands on four of its samples, each with
    # both signs so that the ReLU loses nothing, and the second weighs them.
    filters = _band_passes(len(second), 17, rate, spectrum)
    filters[:, 7:10] /= 2  # These taps are reached in two ways.
    first.zero_()
    for pair, tap in enumerate((0, 1, 7, 8)):
        for channel, sign in ((2 * pair, 1), (2 * pair + 1, -1)):
            first[channel, 0, 0, tap] = sign
            second[:, channel, 0] = sign * filters[:, tap : tap + 9 : 2]
    # The deep layers start out passing their input on, so that the network first learns as a shallow one.
    for layer in network.temporal[1:].modules():
        if isinstance(layer, nn.Conv2d):
            kept = torch.arange(layer.in_channels)
            layer.weight[kept] *= _NOISE_BESIDE_IDENTITY
            layer.weight[kept, kept, 1, 1] = _IDENTITY
    # Each class starts out trusting its own votes.
    classes = network.dense.in_features
    network.dense.weight.copy_(torch.eye(classes) * float(1 + np.log(classes)))
    network.dense.bias.zero_()


@torch.no_grad()
def widened(narrow: nn.Module, classes: int) -> AcdnetLayers:
    """A whole ACDNet that answers as the narrow one does. Its added channels are not yet listened to."""
    whole = AcdnetLayers(classes)
    whole.spectral.requires_grad_(False)
    for name, learned in narrow.state_dict().items():
        place = whole.state_dict()[name]
        if learned.ndim > 1:
            place[: len(learned)] = 0
        place[tuple(map(slice, learned.shape))] = learned
    return whole


def _band_passes(count: int, taps: int, rate: int, spectrum: Floats) -> Tensor:
    """Each is the least-squares estimate of a mel band in sound of this spectrum.

    Short filters of a fixed shape would hear a loud band far more than a faint one of their own.
    """
    hertz, edges = np.fft.rfftfreq(_WINDOW, 1 / rate), np.array(mel_edges(count, 0, rate / 2))[:, None]
    bands = np.exp(-0.5 * ((hertz - edges[1:-1]) / np.maximum(edges[2:] - edges[:-2], hertz[1])) ** 2)
    waves = np.exp(2j * np.pi * hertz[:, None] * (np.arange(taps) - taps // 2) / rate)
    correlations = ((waves.conj().T * spectrum) @ waves).real
    wanted = (bands * spectrum) @ waves.real
    filters = np.linalg.solve(correlations, wanted.T).T
    powers = (filters * wanted).sum(axis=1, keepdims=True) / spectrum.sum()
    return torch.from_numpy(filters / np.sqrt(powers)).float()
