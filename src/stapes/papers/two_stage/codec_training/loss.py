"""What training minimises: the squared error and, if the preset says so, the rate and the lost spectrum."""

import torch
from torch import Tensor, nn

from stapes.codecs.twostage.geometry import LEAD, OVERHANG, RATE, RMS
from stapes.papers.two_stage.codec_training.network import Autoencoder
from stapes.papers.two_stage.codec_training.presets import TwoStagePreset
from stapes.signal.grid import bin_weights, mel_edges

_NOISE = 0.02  # Stands for the quantiser. The latent's scale is free, so it only sets where training starts.
_BANDS, _FRAME = 9, 128
_FAINTEST_BAND = 1e-3  # Of a clip's power.
_LATENT_GAIN, _USUAL_LEVEL = 4, 3  # They bring the reader's input and output near 1.


class Objective(nn.Module):
    """Holds all that learns, and gives the loss on windows of sound."""

    def __init__(self, preset: TwoStagePreset) -> None:
        super().__init__()
        self._preset = preset
        self.autoencoder = Autoencoder(preset.dropout)
        self.reader = _BandReader()

    def forward(self, windows: Tensor) -> Tensor:
        latent = self.autoencoder.encode(windows)
        penalties: Tensor | float = 0.0
        if self._preset.rate_weight:
            penalties += self._preset.rate_weight * _rate(latent)
            latent = latent + _NOISE * torch.randn_like(latent)
        if self._preset.band_weight:
            penalties += self._preset.band_weight * self.reader.error(latent, windows)
        error = (self.autoencoder.decode(latent) - windows)[:, LEAD:-OVERHANG]
        return (error / RMS).square().mean() + penalties


def _rate(latent: Tensor) -> Tensor:
    """Left to the error alone, a latent may stress some frequencies over others, and so waste bits."""
    taper = torch.hann_window(latent.shape[1], device=latent.device)
    spectrum = torch.fft.rfft(latent * taper / taper.norm())
    return torch.log1p(torch.view_as_real(spectrum / _NOISE).square().sum(-1)).mean()


class _BandReader(nn.Module):
    """Guesses the sound's level in each mel band from the latent. It is not exported.

    The squared error alone keeps only the band below 1.4 kHz, so birdsong would become silence.
    """

    bins_to_bands: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv1d(1, 16, 9, stride=2, padding=1), nn.GELU(), nn.Conv1d(16, 32, 5, stride=2), nn.GELU()),
            *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.LayerNorm(32)),
            *(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, _BANDS)),
        )
        bins_to_bands = bin_weights(mel_edges(_BANDS, 0, RATE / 2), RATE, _FRAME)
        self.register_buffer("bins_to_bands", torch.tensor(bins_to_bands))

    def error(self, latent: Tensor, windows: Tensor) -> Tensor:
        taper = torch.hann_window(_FRAME, device=windows.device)
        frames = (windows / RMS).unfold(1, _FRAME, _FRAME // 4) * taper / taper.norm()
        power = torch.fft.rfft(frames).abs().square().mean(dim=1) @ self.bins_to_bands / (_FRAME / 2)
        levels = torch.log1p(power / _FAINTEST_BAND)
        guesses: Tensor = _USUAL_LEVEL * (1 + self.layers(_LATENT_GAIN * latent[:, None]))
        return (guesses - levels).square().mean()
