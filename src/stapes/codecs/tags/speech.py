"""Whether a clip may hold speech, so that nothing richer than tags may leave the sensor."""

from stapes.codecs.tags.audioset import INDEX_OF_LABEL
from stapes.codecs.tags.tagger import RATE, Tagger
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import centred

SPEECH_CLASSES = [
    *range(INDEX_OF_LABEL["Speech"], INDEX_OF_LABEL["Whispering"] + 1),
    INDEX_OF_LABEL["Chatter"],
    INDEX_OF_LABEL["Hubbub, speech noise, speech babble"],
]
SPEECH_PROBABILITY = 0.01
"""Leaked words cannot be taken back, and a diverted clip is still named, so any real doubt counts."""

_WINDOW = 2 * RATE  # A tagger averages over what it is given, so a few words would be lost in a whole clip.
_HOP = RATE


def may_hold_speech(tagger: Tagger, sound: Waveform) -> bool:
    samples = centred(sound, RATE)
    last = max(0, len(samples) - _WINDOW)
    return any(
        tagger.run(samples[start : start + _WINDOW])[SPEECH_CLASSES].max() >= SPEECH_PROBABILITY
        for start in [*range(0, last, _HOP), last]
    )
