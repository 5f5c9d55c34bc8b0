"""The picture that a backbone hears: log-mel, in thirds of a dB above the clip's floor, less silent ends."""

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.mel.analysis import clamped, floor_of, level_of
from stapes.errors import RungError
from stapes.signal.rungs import Digest, Rung, Tags
from stapes.util.arrays import Floats

Picture = NDArray[np.uint8]

CROP_FRAMES = 192
STEPS_PER_DB = 3
MIDDLE_DB, SPREAD_DB = 28.0, 18.0

_HEARD_FRAMES = 256
_SOUNDING_DB = 10
_MARGIN_FRAMES = 2


def picture_of(heard: Rung) -> tuple[Picture, float]:
    """The picture, which no gain changes, and the clip's level in dB."""
    if isinstance(heard, Digest | Tags):
        raise RungError("the packet holds no spectrogram to name a sound by: use the mel codec")
    db = clamped(heard).db
    level = level_of(db)
    above = db - floor_of(level)
    sounding = np.flatnonzero(above.max(axis=0) > _SOUNDING_DB)
    if len(sounding):
        above = above[:, max(sounding[0] - _MARGIN_FRAMES, 0) : sounding[-1] + 1 + _MARGIN_FRAMES]
    return np.clip(np.rint(above * STEPS_PER_DB), 0, 255).astype(np.uint8), level


def scaled(db: Floats) -> Floats:
    """From dB above the floor to the range that a pretrained network expects."""
    return ((db - MIDDLE_DB) / SPREAD_DB).astype(np.float32)


def loudest_part(picture: Picture) -> Floats:
    """The network's input. A sound shorter than a training crop repeats, as it did in training.

    Of a longer clip only the loudest stretch counts, or the background around a sound would outvote it.
    """
    if picture.shape[1] > _HEARD_FRAMES:
        power = np.sum(10 ** (picture / (10 * STEPS_PER_DB)), axis=0)
        start = int(np.convolve(power, np.ones(_HEARD_FRAMES), "valid").argmax())
        picture = picture[:, start : start + _HEARD_FRAMES]
    frames = np.arange(max(picture.shape[1], CROP_FRAMES))
    return scaled(picture.take(frames, axis=1, mode="wrap") / STEPS_PER_DB)
