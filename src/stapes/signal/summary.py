"""From a waveform or a spectrogram to a `Digest`. docs/digest.md gives the method and its reasons.

Every statistic is a running sum over frames, so it does not grow with the clip's length, and a
microcontroller can gather it as the samples arrive.
"""

from bisect import bisect_right
from functools import cache

import numpy as np

from stapes.arrays import Floats
from stapes.signal.grid import Grid, bin_weights, mel_edges
from stapes.signal.lines import find_lines, fundamentals, strongest
from stapes.signal.rungs import FLOOR_DB, Digest, Lines, Rung, Spectrogram, Waveform, decibels
from stapes.signal.spectrum import band_transfer, centred, frame_squares

RATE = 16_000
DIGEST_GRID = Grid(RATE, 2048, 2048, mel_edges(96, 20, 7_600))
"""The grid of the steady spectrum. It stops short of 8 kHz, where resamplers differ."""

BANDS_PER_GROUP = 4
"""Transients are measured in groups of bands, since short frames resolve no more."""
MOST_TONES = 32
MOST_IMPACTS = 8

_SHORT_WINDOW = 128
_ENVELOPE_HOP = 16
_ENVELOPE_RATE = RATE // _ENVELOPE_HOP
_ENVELOPE_WINDOW = 1024
_USABLE_SHARE = 0.95  # Of a source's bandwidth; above lies its anti-aliasing filter.


def usable_bands(bandwidth: float) -> int:
    """How many bands, in whole groups, a source of this bandwidth (to the 100 Hz below) fills."""
    below = bisect_right(DIGEST_GRID.edges, _USABLE_SHARE * (bandwidth // 100 * 100) + 0.01) - 2
    return below // BANDS_PER_GROUP * BANDS_PER_GROUP


def as_digest(heard: Rung) -> Digest:
    if isinstance(heard, Waveform):
        return _of_waveform(heard)
    if isinstance(heard, Spectrogram):
        return _of_spectrogram(heard)
    return heard


def make_digest(
    level: float,
    steady: Floats,
    transient: Floats,
    tones: Lines,
    impacts: Lines,
    seconds: float,
    bandwidth: float,
    precision: float = 0.0,
) -> Digest:
    """A digest whose bands above the source's bandwidth hold no energy."""
    spectra = np.full((2, DIGEST_GRID.bands), FLOOR_DB)
    bands = usable_bands(bandwidth)
    spectra[:, :bands] = np.maximum([steady[:bands], transient[:bands]], FLOOR_DB)
    return Digest(
        level,
        spectra[0],
        spectra[1],
        tones,
        impacts,
        DIGEST_GRID,
        seconds,
        min(bandwidth, RATE / 2),
        precision,
    )


def _of_waveform(sound: Waveform) -> Digest:
    samples = centred(sound, RATE)
    power = float(np.einsum("i,i->", samples, samples)) / len(samples)
    level = float(decibels(power))
    # At unit power, the eighth power of a sample stays within single precision.
    samples *= np.float32(10 ** (-level / 20))

    window = DIGEST_GRID.window
    looped = samples if len(samples) >= window else np.pad(samples, (0, window - len(samples)), "reflect")
    fine, frames = _mean_spectrum(looped, window, DIGEST_GRID.hop)
    steady = fine @ bin_weights(DIGEST_GRID.edges, RATE, window)
    highest_hz = min(DIGEST_GRID.edges[-1], _USABLE_SHARE * sound.bandwidth)
    tones = strongest(find_lines(fine, RATE / window, frames, highest_hz), MOST_TONES)

    short_frames = frame_squares(samples, _SHORT_WINDOW, _SHORT_WINDOW // 2)
    transient = _loudest_moments(np.concatenate([squares @ _group_weights() for squares in short_frames]))
    impacts = _impact_rates(samples, highest_hz)
    return make_digest(
        level,
        level + decibels(steady),
        level + _spread(decibels(transient), sound.bandwidth),
        tones,
        impacts,
        sound.seconds,
        sound.bandwidth,
    )


def _of_spectrogram(picture: Spectrogram) -> Digest:
    """A spectrogram's frames are too coarse for tones and impact rates, so those stay unknown."""
    power = 10 ** (picture.db.astype(np.float64) / 10)
    bands = band_transfer(picture.grid.edges, DIGEST_GRID.edges) @ power
    groups = bands.reshape(-1, BANDS_PER_GROUP, bands.shape[1]).mean(axis=1)
    transient = _spread(decibels(_loudest_moments(groups.T)), picture.bandwidth)
    level, steady = float(decibels(power.sum(axis=0).mean())), decibels(bands.mean(axis=1))
    unknown = Lines.unknown()
    return make_digest(level, steady, transient, unknown, unknown, picture.seconds, picture.bandwidth)


def _mean_spectrum(samples: Floats, window: int, hop: int) -> tuple[Floats, float]:
    """The mean power of each bin, and how many frames it is the mean of."""
    frames = 1 + (len(samples) - window) // hop
    squares = np.sum([batch.sum(axis=0) for batch in frame_squares(samples, window, hop)], axis=0)
    return (squares[::2] + squares[1::2]) / frames, frames


@cache
def _group_weights() -> Floats:
    weights = bin_weights(DIGEST_GRID.edges, RATE, _SHORT_WINDOW)
    groups: Floats = weights.reshape(len(weights), -1, BANDS_PER_GROUP).mean(axis=2).repeat(2, axis=0)
    return groups


def _loudest_moments(power: Floats) -> Floats:
    """The fourth-power mean over frames: close to the maximum, but no higher in a longer clip."""
    squared = np.square(power + 1e-9 * power.mean())  # The floor keeps slow subnormal numbers out.
    loudest: Floats = (np.einsum("tb,tb->b", squared, squared) / len(power)) ** 0.25
    return loudest


def _spread(groups: Floats, bandwidth: float) -> Floats:
    """One value a band from one a group."""
    bands = np.arange(usable_bands(bandwidth))
    centres = bands.reshape(-1, BANDS_PER_GROUP).mean(axis=1)
    return np.interp(bands, centres, groups[: len(centres)])


@cache
def _envelope_filters(bands: int) -> Floats:
    """Cosine and sine filters, two hops long, for wide bands centred on 1, 2, 3 ... kHz."""
    time = np.arange(2 * _ENVELOPE_HOP)[:, None]
    phase = 2 * np.pi * time * np.arange(1, bands + 1) / _ENVELOPE_HOP
    filters: Floats = np.hstack([np.cos(phase), np.sin(phase)]) * np.sin(np.pi * time / len(time)) ** 2
    return filters.astype(np.float32)


def _impact_rates(samples: Floats, highest_hz: float) -> Lines:
    """The lines of the envelope's spectrum. Each band counts equally, so a loud hum hides no faint ticking."""
    hops = samples[: len(samples) // _ENVELOPE_HOP * _ENVELOPE_HOP].reshape(-1, _ENVELOPE_HOP)
    if len(hops) <= _ENVELOPE_WINDOW:
        return Lines.unknown()
    filters = _envelope_filters(max(1, int(highest_hz // _ENVELOPE_RATE)))
    squares = hops[:-1] @ filters[:_ENVELOPE_HOP]
    squares += hops[1:] @ filters[_ENVELOPE_HOP:]
    np.square(squares, out=squares)
    band_means = (np.ones(len(squares), np.float32) @ squares).reshape(2, -1).sum(axis=0) / len(squares)
    envelope = squares @ np.tile(1 / (band_means + 1e-9), 2)
    power, frames = _mean_spectrum(envelope - envelope.mean(), _ENVELOPE_WINDOW, _ENVELOPE_WINDOW // 2)
    hertz_per_bin = _ENVELOPE_RATE / _ENVELOPE_WINDOW
    lines = find_lines(power, hertz_per_bin, frames, _ENVELOPE_RATE / 2)
    return strongest(fundamentals(lines, hertz_per_bin), MOST_IMPACTS)
