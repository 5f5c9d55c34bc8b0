"""From a waveform or a spectrogram to a `Digest`. docs/formats/digest.md gives the method and its reasons.

Every statistic is a running sum over frames, so it does not grow with the clip's length, and a
microcontroller can gather it as the samples arrive.
"""

from bisect import bisect_right
from functools import cache

import numpy as np

from stapes.errors import RungError
from stapes.signal.grid import Grid, bin_weights, mel_edges
from stapes.signal.rungs import (
    FLOOR_DB,
    ONLY_TAGS,
    Digest,
    Lines,
    Rung,
    Spectrogram,
    Tags,
    Waveform,
    decibels,
)
from stapes.signal.spectrum import band_transfer, centred, mean_spectrum
from stapes.signal.statistics.impacts import impact_rates
from stapes.signal.statistics.lines import SMOOTH_FRAMES, find_lines, strongest
from stapes.signal.statistics.transients import BANDS_PER_GROUP, loudest_moments, short_frames
from stapes.util.arrays import Floats

RATE = 16_000
DIGEST_GRID = Grid(RATE, 2048, 2048, mel_edges(96, 20, 7_600))
"""The grid of the steady spectrum. It stops short of 8 kHz, where resamplers differ."""

MOST_TONES = 32

_USABLE_SHARE = 0.95  # Of a source's bandwidth; above lies its anti-aliasing filter.


def usable_bands(bandwidth: float) -> int:
    """How many bands, in whole groups, a source of this bandwidth (to the 100 Hz below) fills."""
    below = bisect_right(DIGEST_GRID.edges, _USABLE_SHARE * (bandwidth // 100 * 100) + 0.01) - 2
    return below // BANDS_PER_GROUP * BANDS_PER_GROUP


def as_digest(heard: Rung) -> Digest:
    if isinstance(heard, Tags):
        raise RungError(f"{ONLY_TAGS}: to judge a machine, use the digest codec")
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
    depth: tuple[int, int] = (0, 0),
) -> Digest:
    """A digest whose bands above the source's bandwidth hold no energy."""
    spectra = np.full((2, DIGEST_GRID.bands), FLOOR_DB)
    bands = usable_bands(bandwidth)
    np.maximum(steady[:bands], FLOOR_DB, out=spectra[0, :bands])
    np.maximum(transient[:bands], FLOOR_DB, out=spectra[1, :bands])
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
        depth,
    )


def _of_waveform(sound: Waveform) -> Digest:
    samples = centred(sound, RATE)
    level = float(decibels(float(samples @ samples) / len(samples)))

    window = DIGEST_GRID.window
    looped = samples if len(samples) >= window else np.pad(samples, (0, window - len(samples)), "reflect")
    fine, frames = mean_spectrum(looped, window, DIGEST_GRID.hop)
    steady = fine.astype(np.float32) @ bin_weights(DIGEST_GRID.edges, RATE, window)
    highest_hz = min(DIGEST_GRID.edges[-1], _USABLE_SHARE * sound.bandwidth)
    tones = Lines.unknown()
    if frames >= SMOOTH_FRAMES:
        tones = strongest(find_lines(fine, RATE / window, frames, highest_hz), MOST_TONES)

    transient = loudest_moments(short_frames(samples, RATE, DIGEST_GRID.edges))
    if level < FLOOR_DB + 0.01:
        samples[:] = 0  # All that is left of a stuck converter's offset is rounding, which makes no impacts.
    impacts = impact_rates(samples, RATE, fine, highest_hz)
    return make_digest(
        level,
        decibels(steady),
        _spread(decibels(transient), sound.bandwidth),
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
    transient = _spread(decibels(loudest_moments(groups)), picture.bandwidth)
    level, steady = float(decibels(power.sum(axis=0).mean())), decibels(bands.mean(axis=1))
    unknown = Lines.unknown()
    return make_digest(level, steady, transient, unknown, unknown, picture.seconds, picture.bandwidth)


def _spread(groups: Floats, bandwidth: float) -> Floats:
    """One value a band from one a group."""
    weights = _interpolation(usable_bands(bandwidth))
    spread: Floats = weights @ groups[: weights.shape[1]]
    return spread


@cache
def _interpolation(bands: int) -> Floats:
    centres = np.arange(bands).reshape(-1, BANDS_PER_GROUP).mean(axis=1)
    return np.transpose([np.interp(np.arange(bands), centres, group) for group in np.eye(len(centres))])
