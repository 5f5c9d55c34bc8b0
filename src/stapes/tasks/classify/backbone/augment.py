"""Training crops: each class equally often, each crop a little different."""

from collections.abc import Sequence

import numpy as np

from stapes.tasks.classify.backbone.inputs import CROP_FRAMES, STEPS_PER_DB, Picture, scaled
from stapes.util.arrays import Floats, Ints

_ATTENTION_DB = 15.0  # A moment this much fainter is 1/e as likely to be in the crop's focus.
_GAIN_DB = 5.0
_TILT_DB = 6.0
_STRETCH = 0.15
_SHIFT_BANDS = 2
_NARROW_SHARE = 0.1
_FEWEST_BANDS = 42  # Those below 4 kHz.


def balanced_order(labels: Ints, count: int, rng: np.random.Generator) -> Ints:
    """`count` clips, as many of each class. A class repeats a clip only once it has used all."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = -(-count // len(classes))
    order = np.concatenate([np.resize(rng.permutation(clips), each) for clips in classes])
    return rng.permutation(order)[:count]


def random_crop(codings: Sequence[Picture], rng: np.random.Generator) -> Floats:
    """The network's input, from one of a clip's codings."""
    return scaled(coloured(narrowed(excerpt(codings[int(rng.integers(len(codings)))], rng), rng), rng))


def excerpt(picture: Picture, rng: np.random.Generator, repeat: bool = True) -> Floats:
    """A stretch that holds sound, in dB, at a slightly other speed and pitch.

    A short sound repeats to fill it, or else lies in silence.
    """
    frames = picture.shape[1]
    odds = np.exp(picture.max(axis=0) / (STEPS_PER_DB * _ATTENTION_DB))
    span = CROP_FRAMES * np.exp(rng.uniform(-_STRETCH, _STRETCH))
    start = rng.choice(frames, p=odds / odds.sum()) - rng.uniform(0.1, 0.9) * span
    if frames > span:
        start = np.clip(start, 0, frames - span)
    moments = np.floor(np.linspace(start, start + span, CROP_FRAMES, endpoint=False)).astype(int)
    bands = np.arange(len(picture)) + rng.integers(-_SHIFT_BANDS, _SHIFT_BANDS + 1)
    db: Floats = picture.take(bands, axis=0, mode="clip").take(moments, axis=1, mode="wrap") / STEPS_PER_DB
    return db if repeat else db * ((moments >= 0) & (moments < frames))


def narrowed(values: Floats, rng: np.random.Generator) -> Floats:
    """Now and then without its top bands, as from a sensor with a lower sample rate. Works in place."""
    if rng.random() < _NARROW_SHARE:
        values[rng.integers(_FEWEST_BANDS, len(values)) :] = 0
    return values


def coloured(db: Floats, rng: np.random.Generator) -> Floats:
    """With a random tilt and gain."""
    tilt = rng.uniform(-_TILT_DB, _TILT_DB) * np.linspace(-1, 1, len(db))[:, None]
    return db + tilt + rng.uniform(-_GAIN_DB, _GAIN_DB)
