"""What is set after training: the latent's scale, which decides a level's bitrate, and the dictionary."""

import math
from collections.abc import Sequence
from itertools import cycle

from stapes.codecs.twostage.brotli_zstd import Dictionary
from stapes.codecs.twostage.geometry import RATE, STRIDE
from stapes.codecs.twostage.lossless import as_bytes, compress
from stapes.codecs.twostage.transform import quantised
from stapes.util.arrays import Floats

LEVEL, BITRATE = 4, 2_500
"""On the training sound, this level costs this many bit/s with the range coder."""

_MOST_SECONDS = 1_200
_OCTAVES = 12
_HALVINGS = 12
_DICTIONARY_BLOCKS = 6
_PAPER_LEVELS = (6, 5, 4)


def some_of(clips: Sequence[Floats]) -> Sequence[Floats]:
    return clips[:: math.ceil(sum(map(len, clips)) / (RATE * _MOST_SECONDS))]


def latent_scale(clips: Sequence[Floats]) -> float:
    """Training leaves the scale to chance. This one makes a level cost about the same with any weights."""
    wanted_bytes = BITRATE / 8 * sum(blocks.size for blocks in clips) * STRIDE / RATE
    octave, step = 0.0, float(_OCTAVES)
    for _ in range(_HALVINGS):
        spent = sum(len(compress(quantised(blocks * 2**octave, LEVEL), "range")) for blocks in clips)
        step /= 2
        octave += step if spent < wanted_bytes else -step
    return float(2**octave)


def dictionary_of(clips: Sequence[Floats]) -> Dictionary:
    """A few blocks from different clips, at the paper's levels."""
    chosen = clips[:: math.ceil(len(clips) / _DICTIONARY_BLOCKS)]
    blocks = (quantised(blocks[0], level) for blocks, level in zip(chosen, cycle(_PAPER_LEVELS)))
    return Dictionary.of(b"".join(map(as_bytes, blocks)))
