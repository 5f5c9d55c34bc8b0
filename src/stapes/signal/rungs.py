"""The ladder of representations: `Waveform`, `Spectrogram`, `Digest`. Each reduces to the next.

`Tags` is a branch of its own: only a tagger makes it, from a waveform.

Every level is absolute, in dB against a mean square of 1: a full-scale sine is at -3 dB.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stapes.errors import AudioError
from stapes.signal.grid import Grid
from stapes.util.arrays import Floats, Ints

FLOOR_DB = -130.0
"""Stands for "no energy". It lies below the rounding noise of 16-bit audio in any band."""

DEAD_DB = -90.0
"""A clip below this level, about one step of 16-bit audio, is silence."""

MIN_CLIP_SECONDS = 0.1
MAX_CLIP_SECONDS = 600.0
MIN_RATE = 2_000
MAX_RATE = 768_000
MAX_CHANNELS = 64
MAX_AMPLITUDE = 1_000.0

CANCELLED = "the channels have opposite polarity and cancel in mono: keep one alone"
ONLY_TAGS = "a tags packet holds only the names of sounds and their levels, which `stapes listen` prints"


def decibels(power: ArrayLike) -> Floats:
    level: Floats = 10 * np.log10(np.maximum(power, 10 ** (FLOOR_DB / 10)))
    return level


@dataclass(frozen=True, eq=False)
class Waveform:
    samples: Floats
    """Mono float32, with full scale at 1."""
    rate: int

    @classmethod
    def from_samples(cls, samples: ArrayLike, rate: float) -> Self:
        """Check a caller's clip and make it mono.

        Floats have full scale at 1; 8-, 16- and 32-bit integers are PCM. In two dimensions the
        shorter axis holds the channels.
        """
        if not isinstance(rate, Real) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
            raise AudioError(
                f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE}: {rate!r}"
            )
        mono = _mono_floats(samples)
        seconds = len(mono) / rate
        if not MIN_CLIP_SECONDS <= seconds <= MAX_CLIP_SECONDS:
            raise AudioError(
                f"a clip must last from {MIN_CLIP_SECONDS:g} to {MAX_CLIP_SECONDS:g} s, not {seconds:.4g} s"
            )
        peak = max(float(mono.max()), -float(mono.min()))
        if not math.isfinite(peak):
            raise AudioError("the sound holds samples that are not finite numbers (NaN or infinity)")
        if peak > MAX_AMPLITUDE:
            raise AudioError(f"samples reach {peak:.0f} where full scale is 1: divide PCM values by theirs")
        return cls(mono, int(rate))

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def bandwidth(self) -> float:
        return self.rate / 2

    def resampled(self, rate: int) -> "Waveform":
        if rate == self.rate:
            return self
        import soxr

        return Waveform(soxr.resample(self.samples, self.rate, rate), rate)


def _mono_floats(samples: ArrayLike) -> Floats:
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise AudioError(f"the samples do not form an array: {error}") from error
    if array.ndim not in (1, 2) or array.size == 0 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(
            f"expected samples of 1 to {MAX_CHANNELS} channels, not an array of shape {array.shape}"
        )
    if array.dtype == np.float32:
        floats = array
    elif array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            floats = array.astype(np.float32)
    elif array.dtype.kind in "iu" and array.dtype.itemsize <= 4:
        full_scale = 2 ** (8 * array.dtype.itemsize - 1)
        floats = array.astype(np.float32)
        floats *= 1 / full_scale
        if array.dtype.kind == "u":
            floats -= 1
    else:
        raise AudioError(f"samples must be floats, or PCM of 8, 16 or 32 bits, not {array.dtype}")
    if floats.ndim == 2:
        with np.errstate(invalid="ignore", over="ignore"):
            channels = floats if len(floats) <= floats.shape[1] else floats.T
            total = channels.sum(axis=0)
            if cancel(list(channels), total):
                raise AudioError(CANCELLED)
            floats = total / len(channels)
    return np.ascontiguousarray(floats)


def cancel(channels: list[Floats], total: Floats) -> bool:
    """Whether the sum is 17 dB weaker than that of unrelated channels: 20 dB below a stereo file's level."""
    if len(channels) == 1 or len(total) < 64:
        return False
    some = slice(None, None, len(total) // 1024 | 1)
    apart = sum(channel[some].var(dtype=np.float64) for channel in channels)
    return bool(total[some].var(dtype=np.float64) < apart / 50)


@dataclass(frozen=True, eq=False)
class Spectrogram:
    db: Floats
    """Bands by frames, lowest band first: the power in each band. The bands of a frame sum to its power."""
    grid: Grid
    seconds: float
    bandwidth: float
    """The highest frequency, in Hz, that the source and the grid both hold."""


@dataclass(frozen=True, eq=False)
class Lines:
    """The strongest narrow lines of a spectrum, strongest first."""

    hertz: Floats
    prominence: Floats
    """How far each line stands above its surroundings, in dB."""
    rest_below: float
    """No line that is left out stands higher than this. Infinite where nothing is known."""
    reach: Floats | None = None
    """For impact rates: each line stands for its harmonics too, up to this multiple of its rate."""
    folded: bool = False
    """As in a version 1 digest: a rate may be a faint subharmonic of the line whose prominence it has."""

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0), np.inf)


@dataclass(frozen=True, eq=False)
class Digest:
    """A clip's spectral statistics."""

    level: float
    """The power of the whole clip, in dB."""
    steady: Floats
    """The mean power in each band of `grid`, in dB."""
    transient: Floats
    """The power of each band's loudest moments, in dB."""
    tones: Lines
    """Narrow tones in the sound."""
    impacts: Lines
    """Rates, in Hz, at which impacts repeat."""
    grid: Grid
    seconds: float
    bandwidth: float
    precision: float = 0.0
    """About how far coding may have moved a band, in dB."""
    depth: tuple[int, int] = (0, 0)
    """Where the packet's spectra end: the bit plane, and how many of its steps were read."""


@dataclass(frozen=True, eq=False)
class Tags:
    """What a tagger heard in a clip, and how loud it was. No other rung can be made from it."""

    classes: Ints
    """Indices into AudioSet's 527 classes, strongest first."""
    probabilities: Floats
    laeq: float
    lafmax: float
    la90: float
    third_octaves: Floats
    """The unweighted level in each band from 31.5 Hz to 16 kHz, or NaN where the packet does not tell."""
    seconds: float
    tagger: int | None
    """The first byte of the tagger's SHA-256, if the packet is long enough to hold it."""


@dataclass(frozen=True, eq=False)
class Features:
    """A learned codec's inner representation. It has a meaning only with the weights that made it."""

    values: Floats
    fingerprint: bytes
    seconds: float


Rung = Waveform | Spectrogram | Digest | Tags
