"""Whether a clip may hold speech, so that nothing richer than tags may leave the sensor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.codecs.tags.audioset import INDEX_OF_LABEL
from stapes.codecs.tags.tagger import RATE, Tagger
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import centred
from stapes.util.arrays import Floats

SPEECH_CLASSES = [
    *range(INDEX_OF_LABEL["Speech"], INDEX_OF_LABEL["Whispering"] + 1),
    INDEX_OF_LABEL["Chatter"],
    INDEX_OF_LABEL["Hubbub, speech noise, speech babble"],
]
SPEECH_PROBABILITY = 0.02
"""Leaked words cannot be taken back, and a diverted clip is still named, so any real doubt counts."""

_WINDOW = 2 * RATE  # A tagger averages over what it is given, so a few words would be lost in a whole clip.
_HOP = RATE
_FRAME = 512
_TAPER = np.sin(np.pi * np.arange(_FRAME) / _FRAME)  # Its squares, half a frame apart, add up to 1.
_LOWEST_HZ = 100
_MOST_LIFT = 1e6  # In power. An empty band stays empty.


def may_hold_speech(tagger: Tagger, sound: Waveform) -> bool:
    samples = centred(sound, RATE)
    last = max(0, len(samples) - _WINDOW)
    windows = [samples[start : start + _WINDOW] for start in [*range(0, last, _HOP), last]]

    def speaks(window: Floats) -> bool:
        return bool(tagger.run(window)[SPEECH_CLASSES].max() >= SPEECH_PROBABILITY)

    return any(map(speaks, windows)) or any(map(speaks, map(whitened, windows)))


def whitened(samples: Floats) -> Floats:
    """With each frequency's median power made equal, so that a voice stands out of a steady, louder noise."""
    hop = _FRAME // 2
    # Only whole frames are used: the step at a padded end would be lifted into a loud click.
    filled = np.pad(samples, (0, max(0, 2 * _FRAME - len(samples))))
    spectra = np.fft.rfft(sliding_window_view(filled, _FRAME)[::hop] * _TAPER)
    steady = np.sort(np.abs(spectra) ** 2, axis=0)[len(spectra) // 2]
    gains = (np.fft.rfftfreq(_FRAME, 1 / RATE) > _LOWEST_HZ) / np.sqrt(
        steady + steady.max() / _MOST_LIFT + 1e-12
    )
    frames = np.fft.irfft(spectra * gains) * _TAPER
    joined: Floats = (frames[1:, :hop] + frames[:-1, hop:]).ravel()
    return joined
