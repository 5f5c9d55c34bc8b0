"""The time and frequency grid of a spectrogram."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from stapes.util.arrays import Floats

Edges = tuple[float, ...]


def mel_edges(bands: int, low_hz: float, high_hz: float, scale: Literal["htk", "slaney"] = "htk") -> Edges:
    """The `bands + 2` corners of triangular bands, evenly spaced on a mel scale."""
    if scale == "htk":
        hertz = np.geomspace(700 + low_hz, 700 + high_hz, bands + 2) - 700
    else:
        # Slaney's scale, librosa's default: 15 mel up to 1 kHz, then 27 mel for each factor of 6.4.
        log_step = np.log(6.4) / 27
        low, high = (f * 0.015 if f < 1000 else 15 + np.log(f / 1000) / log_step for f in (low_hz, high_hz))
        mel = np.linspace(low, high, bands + 2)
        hertz = np.where(mel < 15, mel / 0.015, 1000 * np.exp((mel - 15) * log_step))
    return tuple(np.round(hertz, 3).tolist())


def triangles(edges: Edges, hertz: Floats) -> Floats:
    """Each band's weight at each frequency (bands by frequencies). Neighbouring bands sum to one."""
    corners = np.array(edges)[:, None]
    rising = (hertz - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - hertz) / (corners[2:] - corners[1:-1])
    weights: Floats = np.maximum(0.0, np.minimum(rising, falling))
    return weights


@lru_cache(maxsize=32)
def bin_weights(edges: Edges, rate: int, window: int) -> Floats:
    """FFT bins by bands. Each weight is a mean across the bin, so no narrow band falls between two bins."""
    bins = np.arange(window // 2 + 1)
    within = (np.arange(8) - 3.5) / 8
    weights = np.mean([triangles(edges, (bins + offset) * rate / window) for offset in within], axis=0)
    return np.ascontiguousarray(weights.T, np.float32)


@dataclass(frozen=True)
class Grid:
    rate: int
    """Samples a second at which sound is analysed."""
    window: int
    """Samples a frame."""
    hop: int
    """Samples between frames. Frame `i` is centred on sample `i * hop`."""
    edges: Edges
    """Band `i` is a triangle from `edges[i]` over `edges[i + 1]` to `edges[i + 2]`, in Hz."""
    taper: Literal["hann", "hamming"] = "hann"

    @property
    def bands(self) -> int:
        return len(self.edges) - 2

    @cached_property
    def centres(self) -> Floats:
        return np.array(self.edges[1:-1])

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.rate

    def frames(self, seconds: float) -> int:
        return 1 + round(seconds * self.rate) // self.hop


PAPER_GRID = Grid(16_000, 1024, 512, mel_edges(128, 0, 8000, "slaney"), "hamming")
"""The front end of the feature-coding paper: 128 by 313 values for 10 s."""
