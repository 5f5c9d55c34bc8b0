"""The rates at which impacts repeat, from the spectrum of a sound's envelope."""

from functools import cache

import numpy as np

from stapes.signal.rungs import Lines
from stapes.signal.spectrum import mean_spectrum
from stapes.signal.statistics.lines import find_lines, fundamentals, strongest
from stapes.util.arrays import Floats

MOST_IMPACTS = 8

_HOP = 16  # Samples for each value of the envelope.
_WINDOW = 1024  # Values of the envelope for each of its spectra.
_BATCH = 2048
_RANGE = 1e-9  # A band this far below the loudest is rounding noise, and is not raised to its level.


def impact_rates(samples: Floats, rate: int, spectrum: Floats, highest_hz: float) -> Lines:
    """`spectrum` is the sound's mean power in each FFT bin."""
    hops = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    if len(hops) <= _WINDOW:
        return Lines.unknown()
    envelope_rate = rate / _HOP
    filters, responses = _filter_bank(max(1, int(highest_hz // envelope_rate)), len(spectrum))
    # Each band is brought to one power, so that a loud hum hides no faint ticking.
    powers = responses @ spectrum
    gains = (powers + _RANGE * powers.max() + 1e-20) ** -0.5
    envelope = _envelope(hops, (filters * np.tile(gains, 2)[:, None]).astype(np.float32))

    power, frames = mean_spectrum(envelope - envelope.mean(), _WINDOW, _WINDOW // 2)
    lines = find_lines(power, envelope_rate / _WINDOW, frames, envelope_rate / 2)
    return strongest(fundamentals(lines, tolerance_hz=envelope_rate / _WINDOW), MOST_IMPACTS)


@cache
def _filter_bank(bands: int, bins: int) -> tuple[Floats, Floats]:
    """Cosine and then sine filters, two hops long, one envelope rate apart; and the bands' responses."""
    time = np.arange(2 * _HOP)
    phase = 2 * np.pi * np.arange(1, bands + 1)[:, None] * time / _HOP
    filters = np.vstack([np.cos(phase), np.sin(phase)]) * np.sin(np.pi * time / len(time)) ** 2
    responses = np.abs(np.fft.rfft(filters, 2 * (bins - 1))) ** 2
    return filters, responses[:bands] + responses[bands:]


def _envelope(hops: Floats, filters: Floats) -> Floats:
    """The summed power of all filters at each hop."""
    columns, ones = filters.T.copy(), np.ones(len(filters), np.float32)
    envelope = np.empty(len(hops) - 1, np.float32)
    for parity in (0, 1):  # Every other frame follows the last without overlap, so none needs copying.
        values = envelope[parity::2]
        frames = hops[parity : parity + 2 * len(values)].reshape(-1, 2 * _HOP)
        for first in range(0, len(frames), _BATCH):
            filtered = frames[first : first + _BATCH] @ columns
            values[first : first + _BATCH] = np.square(filtered, out=filtered) @ ones
    return envelope
