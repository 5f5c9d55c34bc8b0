"""Rate control: the finest quantiser whose stream fits a number of bytes."""

import math

import numpy as np

from stapes.codecs import _entropy
from stapes.codecs.mel.blocks import LARGEST, SILENT, SIZE, STEP, Candidates

_COARSEST = 63
_THRIFT = 130
_TYPICAL_SLOPE = 0.14
_FULL_ENOUGH = 0.985
_PASSES = 8


def step_db(step: float) -> float:
    return 2 * math.pow(2, step / 8)


def finest_step(bitrate: int) -> float:
    """No step is finer than this, so that simple sound leaves bytes unspent."""
    return 8 * math.log2(6 * (400 / bitrate) ** 0.6)


def fitted(picture: Candidates, header: tuple[int, int, int], level: int, bitrate: int, room: int) -> bytes:
    """A stream of at most `room` bytes or, where there is none, the shortest stream."""
    finest = finest_step(bitrate)
    step = tiled_at = finest + 6
    blocks, values = picture.tiled(step_db(step))
    output = bytearray(max(room, 1))
    best = b""
    too_fine, fits = -math.inf, math.inf
    for attempt in range(_COARSEST):
        blocks[:, STEP] = whole = min(round(step), _COARSEST)
        thrift = round(_THRIFT * 2 ** ((step - whole) / 2))
        length = _entropy.mel_encode(header, level, thrift, blocks, values.copy(), output)
        if length <= room:
            fits, best = step, max(best, bytes(output[:length]), key=len)
            if length >= int(_FULL_ENOUGH * room) or step <= finest:
                break
        else:
            too_fine = step
        if too_fine >= _COARSEST or (best and attempt >= _PASSES):
            break
        change = math.log2(length / max(1, room * (1 + _FULL_ENOUGH) / 2)) / _TYPICAL_SLOPE
        step += change if best else max(change, 0.1 * attempt**2)
        step = min(max(step, finest), _COARSEST)
        if not too_fine < step < fits:
            step = (too_fine + fits) / 2
        if abs(step - tiled_at) > 5 and not best:
            tiled_at = step
            blocks, values = picture.tiled(step_db(step))
    if best:
        return best
    blocks[:, SIZE], blocks[:, SILENT] = LARGEST, True
    output = bytearray(16 + len(blocks) // 8)
    length = _entropy.mel_encode(
        (*header[:2], 64), level, 0, blocks, np.zeros((len(blocks), 64), np.int32), output
    )
    return bytes(output[:length])
