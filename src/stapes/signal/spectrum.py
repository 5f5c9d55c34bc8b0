"""From a waveform to band powers, and from one grid to another."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from stapes.errors import RungError
from stapes.signal.grid import Edges, Grid, bin_weights, triangles
from stapes.signal.rungs import ONLY_TAGS, Digest, Rung, Spectrogram, Tags, Waveform, decibels
from stapes.util.arrays import Floats

_BANDS_A_BLOCK = 8
_BATCH_SAMPLES = 1 << 16  # Frames are transformed in batches that fit the processor's cache.
_LANES = 8  # NumPy transforms up to so many frames at once, and those left over one by one.


@lru_cache(maxsize=16)
def taper(kind: str, window: int) -> Floats:
    """A periodic window, scaled so that the bins of `frame_squares` sum to the frame's mean square."""
    shape = (np.hamming if kind == "hamming" else np.hanning)(window + 1)[:-1]
    scaled: Floats = (shape * np.sqrt(2 / np.sum(shape**2))).astype(np.float32)
    return scaled


def frames_of(values: Floats, window: int, hop: int) -> Floats:
    """A view of every whole frame, in a tenth of the time that `sliding_window_view` takes."""
    values = np.ascontiguousarray(values)
    shape, strides = (1 + (len(values) - window) // hop, window), (hop * values.itemsize, values.itemsize)
    return np.ndarray(shape, values.dtype, values, strides=strides)


def frame_squares(samples: Floats, window: int, hop: int, kind: str = "hann") -> Iterator[Floats]:
    """The squared real and imaginary parts of every whole frame's spectrum, interleaved, in batches.

    Adding the two parts is slow, and is left to the next sum.
    """
    frames = frames_of(samples, window, hop)
    batch = _LANES * max(1, _BATCH_SAMPLES // window // _LANES)
    for first in range(0, len(frames), batch):
        # With a norm NumPy stays in single precision; without one it converts to double and back.
        spectrum = np.fft.rfft(frames[first : first + batch] * taper(kind, window), norm="ortho")
        parts = spectrum.view(spectrum.real.dtype)
        yield np.square(parts, out=parts)


def mean_spectrum(samples: Floats, window: int, hop: int) -> tuple[Floats, int]:
    """The mean power of each bin, and how many frames it is the mean of."""
    frames = 1 + (len(samples) - window) // hop
    squares = np.zeros(window + 2)
    for batch in frame_squares(samples, window, hop):
        squares += batch.sum(axis=0)
    return (squares[::2] + squares[1::2]) / frames, frames


def _mean(samples: Floats) -> float:
    return float(samples.sum()) / len(samples)


def centred(sound: Waveform, rate: int) -> Floats:
    """The samples at `rate`, less their mean: a converter's offset is not sound."""
    return Waveform(sound.samples - _mean(sound.samples), sound.rate).resampled(rate).samples


def _mirrored(samples: Floats, offset: float, before: int, after: int) -> Floats:
    """The samples less `offset`, continued at each end by their reflections. They are copied only once."""
    last = len(samples) - 1
    padded = np.empty(before + len(samples) + after, samples.dtype)
    inner = np.subtract(samples, offset, out=padded[before : before + len(samples)])
    steps = last - np.abs(np.arange(1, max(before, after) + 1) % max(1, 2 * last) - last)
    padded[:before] = inner[steps[:before][::-1]]
    padded[before + len(samples) :] = inner[last - steps[:after]]
    return padded


def band_blocks(weights: Floats) -> list[tuple[slice, slice, Floats]]:
    """A matrix of bins by bands, less most of its zeros: a few bins, a few bands, and their weights."""
    blocks = []
    for first in range(0, weights.shape[1], _BANDS_A_BLOCK):
        bands = slice(first, first + _BANDS_A_BLOCK)
        if len(used := np.flatnonzero(weights[:, bands].any(axis=1))):
            bins = slice(int(used[0]), int(used[-1]) + 1)
            blocks.append((bins, bands, np.ascontiguousarray(weights[bins, bands], np.float32)))
    return blocks


@lru_cache(maxsize=16)
def _square_blocks(edges: Edges, rate: int, window: int) -> list[tuple[slice, slice, Floats]]:
    """The weights of `frame_squares` in bands."""
    return band_blocks(bin_weights(edges, rate, window).repeat(2, axis=0))


def log_mel(sound: Waveform, grid: Grid) -> Spectrogram:
    if sound.rate == grid.rate:
        samples, offset = sound.samples, _mean(sound.samples)
    else:
        samples, offset = centred(sound, grid.rate), 0.0
    padded = _mirrored(samples, offset, grid.window // 2, grid.window // 2 + grid.hop)
    power, first = np.zeros((1 + (len(padded) - grid.window) // grid.hop, grid.bands), padded.dtype), 0
    blocks = _square_blocks(grid.edges, grid.rate, grid.window)
    for squares in frame_squares(padded, grid.window, grid.hop, grid.taper):
        for parts, bands, weights in blocks:
            np.matmul(squares[:, parts], weights, out=power[first : first + len(squares), bands])
        first += len(squares)
    db = decibels(power[: grid.frames(sound.seconds)].T)
    return Spectrogram(db, grid, sound.seconds, min(sound.bandwidth, grid.edges[-1]))


def as_spectrogram(heard: Rung, grid: Grid) -> Spectrogram:
    """What a codec delivered, as a spectrogram on the grid that a task wants."""
    if isinstance(heard, Tags):
        raise RungError(ONLY_TAGS)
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
