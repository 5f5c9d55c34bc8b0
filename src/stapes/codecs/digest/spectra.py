"""A digest's two spectra as the integer coefficients of a cosine transform, and back."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import FLOOR_DB, Digest
from stapes.signal.statistics.digest import DIGEST_GRID, usable_bands
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.util.arrays import Bools, Floats

UNITS_PER_DB = 32


class _Spectrum(NamedTuple):
    name: str
    bands_a_coefficient: int
    below_level_db: int
    """Where a typical band lies, so that the first coefficient is small."""


_SPECTRA = _Spectrum("transient", BANDS_PER_GROUP, 15), _Spectrum("steady", 1, 25)  # In the stream's order.


@cache
def _dct(bands: int) -> Floats:
    """The orthonormal DCT-II, coefficients by bands."""
    index = np.arange(bands)
    basis: Floats = np.cos(np.pi * index[:, None] * (index + 0.5) / bands) * math.sqrt(2 / bands)
    basis[0] /= math.sqrt(2)
    return basis


def _inverse(coefficients: NDArray[Any], bands: int) -> Floats:
    """In dB. A product for each clip: one for all would round a clip by its place among the others."""
    db: Floats = (coefficients[:, None] / UNITS_PER_DB) @ _dct(bands)[: coefficients.shape[1]]
    return db[:, 0]


def _by_bands(bandwidths: Floats) -> Iterator[tuple[int, Bools | slice]]:
    """Each bandwidth's number of bands, and its clips."""
    distinct = set(bandwidths.tolist())
    for each in distinct:
        yield usable_bands(each), bandwidths == each if len(distinct) > 1 else slice(None)


def store_spectra(digest: Digest, level: float, fields: NDArray[Any]) -> None:
    bands = usable_bands(digest.bandwidth)
    basis = UNITS_PER_DB * _dct(bands)
    for name, each, below_level in _SPECTRA:
        count = bands // each
        fields[name][:count] = basis[:count] @ (getattr(digest, name)[:bands] - level + below_level)


def restore_spectra(fields: NDArray[Any], levels: Floats, bandwidths: Floats) -> Floats:
    """The transient and the steady spectra, each as clips by bands."""
    spectra = np.full((len(_SPECTRA), len(fields), DIGEST_GRID.bands), FLOOR_DB)
    for bands, rows in _by_bands(bandwidths):
        for index, (name, each, below_level) in enumerate(_SPECTRA):
            count = bands // each
            db = _inverse(fields[name][rows, :count], bands)
            db += levels[rows, None] - below_level
            spectra[index, rows, :bands] = db
    np.maximum(spectra, FLOOR_DB, out=spectra)
    return spectra


def aligned(clips: DigestBatch, others: DigestBatch) -> DigestBatch:
    """The clips without the differences from the others that come only of where each packet ends.

    The versions spend different shares of a packet on lines, so one holds a last bit of some coefficients
    that the other lacks. Where both agree up to that bit, the other's value is taken.
    """
    spectra = {name: getattr(clips, name).copy() for name, _, _ in _SPECTRA}
    for bands, rows in _by_bands(clips.bandwidth):
        levels = np.array([clips.level[rows], others.level[rows]])[:, :, None]
        planes, read = np.array([clips.depth[rows].T, others.depth[rows].T]).swapaxes(0, 1)[..., None]
        for turn, (name, each, below_level) in enumerate(_SPECTRA):
            count = bands // each
            both = np.array([spectra[name][rows, :bands], getattr(others, name)[rows, :bands]])
            ours, theirs = np.rint(UNITS_PER_DB * (both - levels + below_level) @ _dct(bands)[:count].T)
            unit = 1 << (planes + (2 * np.arange(count) + turn >= read)).max(axis=0)
            moves = (theirs - ours) * (np.trunc(ours / unit) == np.trunc(theirs / unit))
            spectra[name][rows, :bands] += _inverse(moves, bands)
    return replace(clips, **spectra)
