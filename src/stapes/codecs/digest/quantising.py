"""From a `Digest` to the integers of its packet, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.digest.fields import DECODED, FIELDS
from stapes.codecs.digest.spectra import UNITS_PER_DB, restore_spectra, store_spectra
from stapes.codecs.header import header
from stapes.signal.digest_batch import DigestBatch, LineBatch
from stapes.signal.rungs import FLOOR_DB, Digest, Lines
from stapes.util.arrays import Bools, Floats

_LEVEL_STEP_DB = 0.5
_TEN_SECONDS = 136
_DURATIONS_PER_OCTAVE = 20
_BANDWIDTH_STEP_HZ = 100
_UNKNOWN = 63
_REACHES = np.array([1, 2, 4, np.inf])  # What each value of `harmonics` stands for.
_VERSION_1 = header("digest", 1)
_BOUNDS = np.append(np.arange(_UNKNOWN), np.inf)  # What each value of `rest` stands for.
# Steps are 2 ** plane or twice that, and rounding errs by a step over the root of 12.
_PRECISIONS = np.array([2 ** (plane + 0.5) / UNITS_PER_DB / math.sqrt(12) for plane in range(16)])
SECONDS = np.array([10 * math.pow(2, (each - _TEN_SECONDS) / _DURATIONS_PER_OCTAVE) for each in range(256)])


@dataclass(frozen=True)
class _LineScale:
    """Position p stands for `(lowest + knee) * 2 ** (p / per_octave) - knee` Hz."""

    lowest: float
    knee: float
    per_octave: int
    has_harmonics: bool = False

    def store(self, lines: Lines, fields: NDArray[Any]) -> None:
        count = len(lines.hertz)
        octaves = np.log2((lines.hertz + self.knee) / (self.lowest + self.knee))
        fields["count"] = count
        fields["position"][:count] = np.rint(octaves * self.per_octave).clip(0, 1023)
        fields["prominence"][:count] = np.rint(lines.prominence).clip(0, _UNKNOWN - 1)
        if lines.reach is not None:
            fields["harmonics"][:count] = _REACHES.searchsorted(lines.reach)
        known = math.isfinite(lines.rest_below)
        fields["rest"] = min(round(lines.rest_below), _UNKNOWN - 1) if known else _UNKNOWN

    @cached_property
    def _hertz(self) -> Floats:
        return (self.lowest + self.knee) * 2 ** (np.arange(1024) / self.per_octave) - self.knee

    def restore(self, fields: NDArray[Any], is_version_1: Bools) -> LineBatch:
        counts, folded, reach = fields["count"], is_version_1 & self.has_harmonics, None
        ranks = np.s_[:, : counts.max(initial=0)]
        if self.has_harmonics:
            reach = _REACHES.take(fields["harmonics"][ranks])
            reach[folded] = np.inf
        hertz, prominence = self._hertz.take(fields["position"][ranks]), fields["prominence"][ranks]
        return LineBatch(
            counts.copy(), hertz, prominence.astype(float), _BOUNDS.take(fields["rest"]), reach, folded
        )


_TONES = _LineScale(lowest=20, knee=700, per_octave=288)
_IMPACTS = _LineScale(lowest=2, knee=0, per_octave=128, has_harmonics=True)


def quantised(digest: Digest) -> NDArray[Any]:
    fields = np.zeros((), FIELDS)
    fields["level"] = round((digest.level - FLOOR_DB) / _LEVEL_STEP_DB)
    fields["duration"] = _TEN_SECONDS + round(math.log2(digest.seconds / 10) * _DURATIONS_PER_OCTAVE)
    fields["bandwidth"] = digest.bandwidth // _BANDWIDTH_STEP_HZ
    store_spectra(digest, FLOOR_DB + int(fields["level"]) * _LEVEL_STEP_DB, fields)
    _TONES.store(digest.tones, fields["tones"])
    _IMPACTS.store(digest.impacts, fields["impacts"])
    return fields


def dequantised(clips: Sequence[bytes]) -> DigestBatch:
    """The quick half of decoding, for many results of `entropy_decoded` at once."""
    fields = np.frombuffer(b"".join(clips), DECODED)
    level = FLOOR_DB + fields["level"] * _LEVEL_STEP_DB
    bandwidth = fields["bandwidth"] * float(_BANDWIDTH_STEP_HZ)
    transient, steady = restore_spectra(fields, level, bandwidth)
    is_version_1 = fields["header"] == _VERSION_1
    return DigestBatch(
        level,
        steady,
        transient,
        _TONES.restore(fields["tones"], is_version_1),
        _IMPACTS.restore(fields["impacts"], is_version_1),
        SECONDS.take(fields["duration"]),
        bandwidth,
        _PRECISIONS.take(fields["plane"]),
        np.array([fields["plane"], fields["steps"]]).T,
    )
