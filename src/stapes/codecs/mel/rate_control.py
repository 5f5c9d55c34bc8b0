"""Rate control: the finest quantiser whose stream fits a number of bytes.

A step is an index: eight to the octave, from 2 dB. The search moves between whole steps too, by
changing how much error the encoder accepts to save a bit.
"""

import math

import numpy as np

from stapes.codecs import _entropy
from stapes.codecs.mel.blocks import LARGEST, SILENT, SIZE, STEP, Transform
from stapes.util.arrays import Floats

Header = tuple[int, int, int, int]
"""Milliseconds, bandwidth, bands and bitrate."""

_COARSEST = 63
_THRIFT = 125
_FULL_ENOUGH = 0.98
_PASSES = 5
# A stream takes about this many bytes for each coefficient above this share of the step.
_BYTES_EACH = 0.7
_SURVIVING = 0.85


def step_db(step: float) -> float:
    return 2 * math.pow(2, step / 8)


def finest_step(bitrate: int) -> float:
    """No step is finer than this, so that simple sound leaves bytes unspent.

    At 9 dB the flicker of steady noise is still left out. Ceilings above 400 bit/s go finer.
    """
    return 8 * math.log2(9 / 2 * min(1.0, 400 / bitrate) ** 0.6)


def fitted(picture: Transform, header: Header, level: int, room: int) -> bytes:
    """A stream of at most `room` bytes or, where there is none, the shortest stream."""
    finest = finest_step(bitrate=header[3])
    magnitudes = picture.magnitudes()
    aim = max(1.0, room * (1 + _FULL_ENOUGH) / 2)
    step = min(_likely_step(magnitudes, aim, finest), _COARSEST)
    blocks, values = picture.tiled(step_db(step))
    output = bytearray(max(room, 1))
    best = b""
    too_fine, fits = -math.inf, math.inf
    passes = 0
    while too_fine < _COARSEST and not (best and passes >= _PASSES):
        blocks[:, STEP] = whole = round(step)
        thrift = round(_THRIFT * 2 ** ((step - whole) / 2))
        length = _entropy.mel_encode(header, level, thrift, blocks, values.copy(), output)
        passes += 1
        if length > room:
            too_fine = step
        else:
            fits, best = step, max(best, bytes(output[:length]), key=len)
            if length >= int(_FULL_ENOUGH * room) or step <= finest:
                break
        change = math.log(length / aim) * _steps_per_nat(magnitudes, step)
        if not best and passes > 2:
            change = max(change, 2.0 ** (passes - 5))  # Growing strides bound the search.
        step = min(max(step + change, finest), _COARSEST)
        if not too_fine < step < fits:
            step = (too_fine + fits) / 2
    return best or _level_only(header, level, len(blocks))


def _likely_step(magnitudes: Floats, length: float, finest: float) -> float:
    count = math.ceil(length / _BYTES_EACH)
    large = magnitudes.compress(magnitudes > _SURVIVING * step_db(finest))
    return 8 * math.log2(np.sort(large)[-count] / _SURVIVING / 2) if count <= len(large) else finest


def _steps_per_nat(magnitudes: Floats, step: float) -> float:
    """By how many steps the quantiser must coarsen here for the stream to shrink by a factor of e."""
    more, fewer = (1 + np.count_nonzero(magnitudes >= _SURVIVING * step_db(step + by)) for by in (-2, 2))
    return 4 / max(math.log(more / fewer), 0.25)


def _level_only(header: Header, level: int, rows: int) -> bytes:
    """A stream whose blocks are all silent. It decodes to a flat picture at the right level."""
    blocks = np.zeros((rows, 3), np.uint8)
    blocks[:, SIZE], blocks[:, SILENT] = LARGEST, True
    output = bytearray(16 + rows // 8)
    length = _entropy.mel_encode(header, level, 0, blocks, np.zeros((rows, header[2]), np.int32), output)
    return bytes(output[:length])
