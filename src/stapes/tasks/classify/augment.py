"""Training crops: each class equally often, each crop a little different."""

from collections.abc import Sequence

import numpy as np

from stapes.arrays import Floats, Ints
from stapes.tasks.classify.picture import CROP_FRAMES, STEPS_PER_DB, Picture, scaled

_ATTENTION_DB = 15.0  # A moment this much fainter is 1/e as likely to be in the crop's focus.
_GAIN_DB = 5.0
_NARROW_SHARE = 0.1
_FEWEST_BANDS = 42  # Those below 4 kHz.


def balanced_order(labels: Ints, count: int, rng: np.random.Generator) -> Ints:
    """`count` clips, as many of each class. A class repeats a clip only once it has used all."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = -(-count // len(classes))
    order = np.concatenate([np.resize(rng.permutation(clips), each) for clips in classes])
    return rng.permutation(order)[:count]


def random_crop(codings: Sequence[Picture], rng: np.random.Generator) -> Floats:
    """A stretch that holds sound, from one of a clip's codings."""
    picture = codings[rng.integers(len(codings))]
    frames = picture.shape[1]
    odds = np.exp(picture.max(axis=0) / (STEPS_PER_DB * _ATTENTION_DB))
    start = rng.choice(frames, p=odds / odds.sum()) - round(rng.uniform(0.1, 0.9) * CROP_FRAMES)
    if frames > CROP_FRAMES:
        start = np.clip(start, 0, frames - CROP_FRAMES)
    db = picture.take(start + np.arange(CROP_FRAMES), axis=1, mode="wrap") / STEPS_PER_DB
    if rng.random() < _NARROW_SHARE:  # As from a sensor with a lower sample rate.
        db[rng.integers(_FEWEST_BANDS, len(db)) :] = 0
    return scaled(db + rng.uniform(-_GAIN_DB, _GAIN_DB))
