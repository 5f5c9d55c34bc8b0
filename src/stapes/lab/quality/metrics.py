"""PSNR, SSIM and PESQ of a decoded clip against its original, which must not be constant."""

import math
from typing import NamedTuple, Self

import numpy as np
from pesq import PesqError, pesq

from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats

HIGHEST_PSNR = 120.0
"""Stands for a perfect copy, so that means stay finite."""

_SSIM_WINDOW = 7
_SSIM_FLOORS = (0.01**2, 0.03**2)
_SSIM_PIECE = 1 << 18
_PESQ_RATE = 16_000
_PESQ_PIECE = 15 * _PESQ_RATE  # Its C code overruns a table of 50 utterances, which 20 s can fill.


class Quality(NamedTuple):
    psnr: float
    ssim: float
    pesq: float
    """NaN where PESQ refuses the clip."""

    @classmethod
    def of(cls, original: Waveform, decoded: Waveform) -> Self:
        """The decoded sound is brought to the original's rate and length. No delay or gain is corrected."""
        given = original.samples
        heard = decoded.resampled(original.rate).samples[: len(given)]
        heard = np.pad(heard, (0, len(given) - len(heard)))
        return cls(psnr(given, heard), ssim(given, heard), wide_band_pesq(given, heard, original.rate))


def psnr(original: Floats, decoded: Floats) -> float:
    """The original's squared range over the mean squared error, in dB."""
    error = np.square((original - decoded) / np.ptp(original)).mean(dtype=np.float64)
    return -10 * math.log10(max(float(error), 10 ** (-HIGHEST_PSNR / 10)))


def ssim(original: Floats, decoded: Floats) -> float:
    """The mean over all windows, on the scale where the original spans 0 to 1."""
    low, span = float(original.min()), float(np.ptp(original))
    windows = len(original) - _SSIM_WINDOW + 1
    total = 0.0
    for start in range(0, windows, _SSIM_PIECE):
        piece = slice(start, start + _SSIM_PIECE + _SSIM_WINDOW - 1)
        total += _similarities(
            *((x[piece].astype(np.float64) - low) / span for x in (original, decoded))
        ).sum()
    return total / windows


def _similarities(x: Floats, y: Floats) -> Floats:
    def mean(values: Floats) -> Floats:
        return np.convolve(values, np.full(_SSIM_WINDOW, 1 / _SSIM_WINDOW), "valid")

    mean_x, mean_y, unbiased = mean(x), mean(y), _SSIM_WINDOW / (_SSIM_WINDOW - 1)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = unbiased * (mean(x * y) - product), unbiased * (mean(x * x + y * y) - squares)
    first, second = _SSIM_FLOORS
    found: Floats = (
        (2 * product + first) * (2 * covariance + second) / (squares + first) / (variances + second)
    )
    return found


def wide_band_pesq(original: Floats, decoded: Floats, rate: int) -> float:
    """ITU-T P.862.2. A long clip gets the mean of its pieces. NaN if PESQ refuses them all."""
    both = [Waveform(samples, rate).resampled(_PESQ_RATE).samples for samples in (original, decoded)]
    pieces = (np.array_split(samples, math.ceil(len(samples) / _PESQ_PIECE)) for samples in both)
    scores = [
        pesq(_PESQ_RATE, given, heard, "wb", PesqError.RETURN_VALUES)
        for given, heard in zip(*pieces, strict=True)
        if given.any() and heard.any()
    ]
    accepted = [score for score in scores if score > 0]  # A refusal is a negative code, or NaN.
    return float(np.mean(accepted)) if accepted else math.nan
