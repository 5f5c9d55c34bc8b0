"""The pictures that the codec trains on: a bounded sample of a folder, and random crops of it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from stapes.arrays import Floats
from stapes.codecs.fcm.geometry import unit_scaled
from stapes.errors import AudioError, StapesError
from stapes.progress import track
from stapes.signal.grid import PAPER_GRID
from stapes.signal.reading import read_clips
from stapes.signal.spectrum import log_mel

_TEST_FOLDER = re.compile(r"(source_|target_)?test", re.IGNORECASE)
_MAX_BAND_SHIFT = 8
_MAX_CONTRAST_CHANGE = 0.2


def is_held_out(path: Path, folder: Path) -> bool:
    """Whether a file lies in a test folder of the DCASE layouts, somewhere below `folder`."""
    return any(_TEST_FOLDER.fullmatch(name) for name in path.relative_to(folder).parent.parts)


def read_pictures(
    paths: Sequence[Path], seconds: float, seed: int, on_error: Callable[[StapesError], None]
) -> list[Floats]:
    """About `seconds` of sound at most, as one picture in [0, 1] a clip. Silent clips are left out.

    Files are taken in random order, each from its start and for no more than its share.
    """
    pictures: list[Floats] = []
    left = seconds
    for done, index in enumerate(track(np.random.default_rng(seed).permutation(len(paths)), "Reading")):
        share = left / (len(paths) - done)
        try:
            for clip in read_clips(paths[index]):
                db = log_mel(clip.sound, PAPER_GRID).db
                if np.ptp(db) > 0:
                    pictures.append(unit_scaled(db, db.min(), db.max()).astype(np.float16))
                    left -= clip.sound.seconds
                    share -= clip.sound.seconds
                if share <= 0:
                    break
        except AudioError as error:
            on_error(error)
        if left <= 0:
            break
    return pictures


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
