"""From a waveform to band powers, and from one grid to another."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from stapes.errors import RungError
from stapes.signal.grid import Edges, Grid, bin_weights, triangles
from stapes.signal.rungs import Digest, Rung, Spectrogram, Waveform, decibels
from stapes.util.arrays import Floats

_SUM_BLOCK = 1_000
_BATCH_SAMPLES = 1 << 16  # Frames are transformed in batches that fit the processor's cache.


@lru_cache(maxsize=16)
def taper(kind: str, window: int) -> Floats:
    """A periodic window, scaled so that the bins of `frame_squares` sum to the frame's mean square."""
    shape = (np.hamming if kind == "hamming" else np.hanning)(window + 1)[:-1]
    scaled: Floats = (shape * np.sqrt(2 / np.sum(shape**2))).astype(np.float32)
    return scaled


def _frame_spectra(samples: Floats, window: int, hop: int, kind: str = "hann") -> Iterator[Floats]:
    """Every whole frame's spectrum as real and imaginary parts, interleaved, in batches of frames."""
    samples = np.ascontiguousarray(samples)
    shape, strides = (1 + (len(samples) - window) // hop, window), (hop * samples.itemsize, samples.itemsize)
    frames: Floats = np.ndarray(shape, samples.dtype, samples, strides=strides)
    batch = max(8, _BATCH_SAMPLES // window)
    for first in range(0, len(frames), batch):
        # With a norm NumPy stays in single precision; without one it converts to double and back.
        spectrum = np.fft.rfft(frames[first : first + batch] * taper(kind, window), norm="ortho")
        yield spectrum.view(spectrum.real.dtype)


def frame_squares(samples: Floats, window: int, hop: int, kind: str = "hann") -> Iterator[Floats]:
    """The squares of `_frame_spectra`. Adding the two parts is slow, and is left to the next sum."""
    return (np.square(parts, out=parts) for parts in _frame_spectra(samples, window, hop, kind))


def mean_spectrum(samples: Floats, window: int, hop: int) -> tuple[Floats, int]:
    """The mean power of each bin, and how many frames it is the mean of."""
    frames = 1 + (len(samples) - window) // hop
    squares = np.zeros(window + 2)
    for parts in _frame_spectra(samples, window, hop):
        squares += np.einsum("tb,tb->b", parts, parts)
    return (squares[::2] + squares[1::2]) / frames, frames


def _mean(samples: Floats) -> float:
    """As exact as `samples.mean()` needs to be, in a third of its time."""
    whole = len(samples) // _SUM_BLOCK * _SUM_BLOCK
    sums = np.einsum("bs->b", samples[:whole].reshape(-1, _SUM_BLOCK))
    return (float(sums.sum()) + float(samples[whole:].sum())) / len(samples)


def centred(sound: Waveform, rate: int) -> Floats:
    """The samples at `rate`, less their mean: a converter's offset is not sound."""
    return Waveform(sound.samples - _mean(sound.samples), sound.rate).resampled(rate).samples


def log_mel(sound: Waveform, grid: Grid) -> Spectrogram:
    samples = centred(sound, grid.rate)
    padded = np.pad(samples, (grid.window // 2, grid.window // 2 + grid.hop), mode="reflect")
    weights = bin_weights(grid.edges, grid.rate, grid.window).repeat(2, axis=0)
    power = np.concatenate([s @ weights for s in frame_squares(padded, grid.window, grid.hop, grid.taper)])
    db = decibels(power[: grid.frames(sound.seconds)].T)
    return Spectrogram(db, grid, sound.seconds, min(sound.bandwidth, grid.edges[-1]))


def as_spectrogram(heard: Rung, grid: Grid) -> Spectrogram:
    """What a codec delivered, as a spectrogram on the grid that a task wants."""
    if isinstance(heard, Digest):
        raise RungError("a digest holds statistics of a whole clip, and no spectrogram: use the mel codec")
    if isinstance(heard, Waveform):
        return log_mel(heard, grid)
    if heard.grid == grid:
        return heard
    power: Floats = band_transfer(heard.grid.edges, grid.edges) @ 10 ** (heard.db.astype(np.float64) / 10)
    power = _retimed(power, grid.hop_seconds / heard.grid.hop_seconds, grid.frames(heard.seconds))
    bandwidth = min(heard.bandwidth, grid.edges[-1])
    return Spectrogram(decibels(power).astype(np.float32), grid, heard.seconds, bandwidth)


@lru_cache(maxsize=16)
def band_transfer(source: Edges, target: Edges) -> Floats:
    """Target by source bands: power is shared out as if its density ran straight between band centres."""
    hertz = np.linspace(source[0], source[-1], 8192)
    shapes = triangles(source, hertz)
    widths = shapes.sum(axis=1, keepdims=True)
    shapes[0, hertz < source[1]] = shapes[-1, hertz > source[-2]] = 1
    transfer: Floats = triangles(target, hertz) @ (shapes / widths).T
    return transfer


def _retimed(power: Floats, stretch: float, frames: int) -> Floats:
    """Frames `stretch` source frames apart: interpolated when closer, averaged when farther."""
    reach = max(1.0, stretch)
    positions = np.arange(frames)[:, None] * stretch
    taps = np.floor(positions).astype(int) + np.arange(-int(reach), int(reach) + 2)
    weights = np.maximum(0, 1 - np.abs(taps - positions) / reach)
    weights /= weights.sum(axis=1, keepdims=True)
    taps = np.clip(taps, 0, power.shape[1] - 1)
    retimed = np.zeros((len(power), frames))
    for tap, weight in zip(taps.T, weights.T, strict=True):
        retimed += power[:, tap] * weight
    return retimed
