"""The rates at which impacts repeat, from the spectrum of a sound's envelope."""

from functools import cache

import numpy as np

from stapes.signal.rungs import Lines
from stapes.signal.spectrum import mean_spectrum
from stapes.signal.statistics.lines import find_lines
from stapes.util.arrays import Floats

MOST_IMPACTS = 8
ENVELOPE_RATE = 1_000
"""Values of the envelope a second."""

_HOP = 16  # Samples for each value of the envelope.
_WINDOW = 1024  # Values of the envelope for each of its spectra.
_SHORTEST = 512  # With fewer values, lines are too wide to be told from their surroundings.
_LONGEST_GAP = 3  # A series may skip two harmonics, as the weak ones come and go.
_PEER_DB = 6.0  # A line that stands more above the harmonics before it has a cause of its own.
_FULL_COMB = 0.75
_BATCH = 2_048
_RANGE = 1e-9  # A band this far below the loudest is rounding noise, and is not raised to its level.


def impact_rates(samples: Floats, rate: int, spectrum: Floats, highest_hz: float) -> Lines:
    """`spectrum` is the sound's mean power in each FFT bin."""
    if len(samples) // _HOP <= _SHORTEST:
        return Lines.unknown()
    envelope_rate = rate / _HOP
    waves, responses = _filter_bank(max(1, int(highest_hz // envelope_rate)), len(spectrum))
    # Each band is brought to one power, so that a loud hum hides no faint ticking.
    powers = responses @ spectrum
    gains = 1 / (powers + (_RANGE * powers.max() + 1e-20))
    envelope = _envelope(samples[: len(samples) // _HOP * _HOP], waves, gains.astype(np.float32).repeat(2))

    envelope -= envelope.sum() / len(envelope)
    if len(envelope) < _WINDOW:
        frames = 1
        power = np.abs(np.fft.rfft(envelope * np.hanning(len(envelope) + 1)[:-1], _WINDOW)) ** 2
    else:
        power, frames = mean_spectrum(envelope, _WINDOW, _WINDOW // 2)
    hertz_per_bin = envelope_rate / _WINDOW
    return _strongest_series(find_lines(power, hertz_per_bin, frames, envelope_rate / 2), hertz_per_bin)


def _strongest_series(lines: Lines, tolerance_hz: float) -> Lines:
    """The strongest lines, each standing for its harmonics too, which leaves room for other causes."""
    left = dict(zip(lines.hertz.tolist(), lines.prominence.tolist(), strict=True))
    series: list[tuple[float, float, int]] = []
    while left and len(series) < MOST_IMPACTS:
        top = max(left, key=left.__getitem__)
        strength = latest = left.pop(top)
        peers = [hertz for hertz, db in left.items() if hertz < top and db >= strength - _PEER_DB]
        reach = _place_in_comb(top, peers, tolerance_hz)
        rate = top / reach
        # Harmonics beyond half the envelope's rate come back mirrored.
        places = [(line, line) for line in left] + [(ENVELOPE_RATE - line, line) for line in reversed(left)]
        for hertz, line in places:
            multiple = round(hertz / rate)
            if multiple == 0 or abs(hertz - multiple * rate) > tolerance_hz or line not in left:
                continue
            if hertz < top:
                del left[line]
            elif 0 < multiple - reach <= _LONGEST_GAP and left[line] <= latest + _PEER_DB:
                rate, reach, latest = hertz / multiple, multiple, left.pop(line)
        series.append((rate, strength, reach))
    rates, prominences, reaches = np.array(series).reshape(-1, 3).T
    return Lines(rates, prominences, max(left.values(), default=lines.rest_below), reaches)


def _place_in_comb(top: float, peers: list[float], tolerance_hz: float) -> int:
    """Which harmonic a line is. Sharp knocks give a comb of about equal lines, and any may be the highest.

    Only a nearly full comb counts: faint lines of a cage or a shaft must not make a bearing's rate their own.
    """
    for index, lowest in enumerate(peers):
        multiple = round(top / lowest)
        rate = top / multiple
        if multiple > 1 and abs(lowest - rate) <= tolerance_hz:
            teeth = 1 + sum(
                abs(hertz - round(hertz / rate) * rate) <= tolerance_hz for hertz in peers[index:]
            )
            if teeth >= _FULL_COMB * multiple:
                return multiple
    return 1


def mirrored(hertz: Floats) -> Floats:
    """Where a rate shows in the envelope's spectrum."""
    shown: Floats = np.abs(hertz - ENVELOPE_RATE * np.rint(hertz / ENVELOPE_RATE))
    return shown


@cache
def _filter_bank(bands: int, bins: int) -> tuple[Floats, Floats]:
    """Each band's cosine and sine over a hop, one envelope rate apart; and its response under the window."""
    phase = 2 * np.pi * np.arange(1, bands + 1)[:, None] * np.arange(_HOP) / _HOP
    waves = np.stack([np.cos(phase), np.sin(phase)], axis=1)
    responses = np.abs(np.fft.rfft(np.tile(waves, 2) * np.hanning(2 * _HOP + 1)[:-1], 2 * (bins - 1))) ** 2
    return waves.reshape(-1, _HOP).astype(np.float32), responses.sum(axis=1)


@cache
def _fades() -> Floats:
    """The rising half of the window, for every hop of a batch."""
    return np.tile(np.hanning(2 * _HOP + 1)[:_HOP].astype(np.float32), _BATCH)


def _envelope(samples: Floats, waves: Floats, gains: Floats) -> Floats:
    """The weighted sum of the filters' powers, in Hann frames of two hops.

    The waves repeat in every hop and the window's halves sum to one, so a frame folds to a cross-fade.
    """
    envelope = np.empty(len(samples) // _HOP - 1, np.float32)
    for first in range(0, len(envelope), _BATCH):
        batch = samples[first * _HOP : (first + _BATCH + 1) * _HOP]
        folded = batch[:-_HOP] - batch[_HOP:]
        folded *= _fades()[: len(folded)]
        folded += batch[_HOP:]
        filtered = waves @ folded.reshape(-1, _HOP).T
        np.matmul(gains, np.square(filtered, out=filtered), out=envelope[first : first + _BATCH])
    return envelope
