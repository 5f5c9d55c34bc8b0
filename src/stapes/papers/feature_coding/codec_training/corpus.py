"""The pictures that the codec trains on, and random crops of them."""

from collections.abc import Sequence

import numpy as np

from stapes.codecs.fcm.geometry import unit_scaled
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import log_mel
from stapes.util.arrays import Floats

_MAX_BAND_SHIFT = 8
_MAX_CONTRAST_CHANGE = 0.2


def training_picture(sound: Waveform) -> Floats | None:
    """A clip as a picture in [0, 1], unless it is silent."""
    db = log_mel(sound, PAPER_GRID).db
    return unit_scaled(db, db.min(), db.max()).astype(np.float16) if np.ptp(db) > 0 else None


def crops(pictures: Sequence[Floats], count: int, frames: int, rng: np.random.Generator) -> Floats:
    """A batch of one-channel pictures. Every second of sound is about as likely as any other.

    A codec must also carry sounds that it never met, such as faults, so each crop is moved in
    frequency, changed in contrast and perhaps reversed in time.
    """
    lengths = np.array([picture.shape[1] for picture in pictures])
    chosen = rng.choice(len(pictures), count, p=lengths / lengths.sum())
    return np.stack([_crop(pictures[index], frames, rng) for index in chosen])[:, None]


def _crop(picture: Floats, frames: int, rng: np.random.Generator) -> Floats:
    start = rng.integers(max(picture.shape[1] - frames, 0) + 1)
    crop: Floats = picture[:, start : start + frames].astype(np.float32)[:, :: rng.choice([1, -1])]
    lowest = rng.integers(2 * _MAX_BAND_SHIFT + 1)
    crop = np.pad(crop, ((_MAX_BAND_SHIFT, _MAX_BAND_SHIFT), (0, 0)), "reflect")[lowest : lowest + len(crop)]
    crop = 0.5 + (crop - 0.5) * (1 + rng.uniform(-_MAX_CONTRAST_CHANGE, _MAX_CONTRAST_CHANGE))
    # A short clip is filled as the encoder fills it, but on both sides, to vary where the blocks fall.
    missing = frames - crop.shape[1]
    before = int(rng.integers(missing + 1))
    return np.pad(crop, ((0, 0), (before, missing - before)), "mean")
