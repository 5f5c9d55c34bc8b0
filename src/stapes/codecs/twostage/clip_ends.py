"""Keeps a clip's ends whole, so that the clips of a recording join without a click.

A filter that meets silence beyond the ends would pull them halfway to 0.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats

MARGIN = 64

_ORDER = 32
_HISTORY = 1_024


def resampled(sound: Waveform, rate: int, length: int) -> Floats:
    """Exactly `length` samples. The line through the two ends goes round the resampler."""
    samples = sound.samples
    if rate == sound.rate:
        return samples[:length]
    first, last = samples[0], samples[-1]
    level = samples - np.linspace(first, last, len(samples), dtype=np.float32)
    changed = Waveform(level, sound.rate).resampled(rate).samples[:length]
    return np.pad(changed, (0, length - len(changed))) + np.linspace(first, last, length, dtype=np.float32)


def extended(samples: Floats, before: int, after: int) -> Floats:
    """The clip as linear prediction would continue it on both sides."""
    return np.concatenate(
        [_continuation(samples[::-1], before)[::-1], samples, _continuation(samples, after)]
    )


def with_margins(latent: Floats) -> Floats:
    """The DCT's errors gather at its ends, so these are moved out of the clip, and faded."""
    wide = extended(latent, MARGIN, MARGIN)
    fade = np.hanning(2 * MARGIN)
    wide[:MARGIN] *= fade[:MARGIN]
    wide[-MARGIN:] *= fade[MARGIN:]
    return wide


def _continuation(samples: Floats, count: int) -> Floats:
    known = samples[-_HISTORY:].astype(np.float64)
    rows = sliding_window_view(known, _ORDER + 1)
    taps = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-3)[0]
    peak, running = np.abs(known).max(), np.pad(known[-_ORDER:], (0, count))
    for at in range(count):
        running[at + _ORDER] = np.clip(taps @ running[at : at + _ORDER], -peak, peak)
    return running[_ORDER:].astype(np.float32)
