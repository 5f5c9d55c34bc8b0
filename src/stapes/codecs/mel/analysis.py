"""The picture that the codec sends: its grid, its level and its floor."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from stapes.signal.grid import Grid, mel_edges
from stapes.signal.rungs import FLOOR_DB, Spectrogram, Waveform, decibels
from stapes.signal.spectrum import as_spectrogram, log_mel
from stapes.util.arrays import Floats

GRID = Grid(24_000, 960, 480, mel_edges(64, 20, 11_025))
"""What every packet decodes to: 64 bands up to 11 kHz, and a 40 ms frame every 20 ms."""

RANGE_DB = 60.0
"""How far below the clip's level its floor lies."""

_FRAME_RATE = GRID.rate // GRID.hop
_NEPERS = np.float32(np.log(10) / 10)
_PEAK_RANGE_DB = 20.0
_HEADROOM_DB = 50.0  # More than one cell can stand above the level of the longest clip.


def analyse(sound: Waveform) -> Spectrogram:
    """The sound on `GRID`. Frames of 40 ms give the same bins at any rate, so few rates need resampling."""
    hop, rest = divmod(sound.rate, _FRAME_RATE)
    if rest or sound.rate > 2 * GRID.rate:
        return log_mel(sound, GRID)
    native = log_mel(sound, Grid(sound.rate, 2 * hop, hop, GRID.edges))
    return Spectrogram(lengthened(native.db, sound.seconds), GRID, sound.seconds, native.bandwidth)


def lengthened(db: Floats, seconds: float) -> Floats:
    """The picture with its last frame repeated, if rounding the duration has added one."""
    missing = GRID.frames(seconds) - db.shape[1]
    return np.pad(db, ((0, 0), (0, missing)), "edge") if missing else db


def clamped(heard: Waveform | Spectrogram) -> Spectrogram:
    """The picture before quantisation: what the codec would deliver at an unlimited bitrate."""
    exact = analyse(heard) if isinstance(heard, Waveform) else as_spectrogram(heard, GRID)
    bands = bands_below(exact.bandwidth)
    floor = floor_of(level_of(exact.db[:bands]))
    db = np.maximum(exact.db, floor, dtype=np.float32)
    db[bands:] = floor
    return replace(exact, db=db)


def bands_below(bandwidth: float) -> int:
    return bisect_left(GRID.edges[1:-1], bandwidth)


def level_of(db: Floats) -> float:
    """The mean power of a frame, in dB. Cells that hold no energy add none."""
    power = np.exp(db * _NEPERS)
    power[db < FLOOR_DB + 0.01] = 0
    return float(decibels(power.sum() / db.shape[1]))


def floor_of(level: float) -> float:
    return max(level - RANGE_DB, FLOOR_DB)


def at_level(db: Floats, level: float) -> Floats:
    """The picture with its power put right.

    Smoothing in dB loses power, and loses it at the peaks. So the loudest cells move most, and those
    far below them stay.
    """
    db = np.minimum(db, level + _HEADROOM_DB)
    top = float(db.max())
    loud = db > top - _PEAK_RANGE_DB
    below = db[loud].astype(np.float64) - top
    share = 1 + below / _PEAK_RANGE_DB
    wanted = db.shape[1] * 10 ** ((level - top) / 10)
    rest = np.exp((db[~loud] - top) * _NEPERS).sum()
    low, high = -_PEAK_RANGE_DB / 2, _PEAK_RANGE_DB / 2
    for _ in range(12):
        lift = (low + high) / 2
        power = rest + np.exp((below + lift * share) * _NEPERS).sum()
        low, high = (lift, high) if power < wanted else (low, lift)
    db[loud] += lift * share
    db += 10 * np.log10(wanted / power)
    return db
