"""Digests' two spectra as rows of an array, and robust statistics of those."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import Digest
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.util.arrays import Floats, median

MAD = 1.4826  # A normal distribution's standard deviation, in median absolute deviations.
_NOISE_CREST_DB = 3.5  # The loudest moments of plain noise stand up to this far above its mean.


def spectra(clips: Sequence[Digest], bands: int) -> Floats:
    """A row a clip, in dB: the steady spectrum's bands, then the transient spectrum's groups."""
    if isinstance(clips, DigestBatch):
        steady, transient = clips.steady, clips.transient
    else:
        steady, transient = np.array([(clip.steady, clip.transient) for clip in clips]).swapaxes(0, 1)
    return np.concatenate([steady[:, :bands], transient[:, 2:bands:BANDS_PER_GROUP]], axis=1)


def bands_of(rows: Floats) -> int:
    return int(rows.shape[-1]) * BANDS_PER_GROUP // (BANDS_PER_GROUP + 1)


@cache
def _grouping(bands: int) -> Floats:
    groups = bands // BANDS_PER_GROUP
    group = np.concatenate([np.arange(bands) // BANDS_PER_GROUP, groups + np.arange(groups)])
    members = group[:, None] == np.arange(2 * groups)
    means: Floats = members / members.sum(axis=0)
    return means


def grouped(rows: Floats) -> Floats:
    """Rows of `spectra` with the steady spectrum in groups too, so that each spectrum is one half."""
    return rows @ _grouping(bands_of(rows))


def scatter(rows: Floats) -> Floats:
    """Each column's standard deviation, unmoved by a few odd rows."""
    return MAD * median(np.abs(rows - median(rows)))


def crest(groups: Floats) -> Floats:
    """For `grouped` values: how far each group's loudest moments stand above those of plain noise."""
    half = groups.shape[-1] // 2
    steady, transient = groups[..., :half], groups[..., half:]
    return np.maximum(transient - steady - _NOISE_CREST_DB, 0)
