"""The `digest` codec: a clip's statistics in 11 to 222 bytes, the most telling bits first.

This module turns a `Digest` into integers and back; csrc/core/digest_model.c orders and codes their bits.
docs/formats/digest.md specifies both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.codecs import _entropy
from stapes.codecs.base import Codec, Setting
from stapes.codecs.header import header, split
from stapes.errors import PacketError
from stapes.signal.digest_batch import DigestBatch, LineBatch
from stapes.signal.rungs import FLOOR_DB, Digest, Lines, Rung
from stapes.signal.statistics.digest import DIGEST_GRID, MOST_TONES, as_digest, usable_bands
from stapes.signal.statistics.impacts import MOST_IMPACTS
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.util.arrays import Bools, Floats
from stapes.util.blas import one_blas_thread

MIN_BYTES = 11
MAX_BYTES = 222

_LINES = [
    ("count", "i4"),
    ("rest", "i4"),
    ("prominence", "i4", MOST_TONES),
    ("position", "i4", MOST_TONES),
    ("harmonics", "i4", MOST_IMPACTS),
]
FIELDS = np.dtype(
    [
        ("level", "i4"),
        ("duration", "i4"),
        ("bandwidth", "i4"),
        ("plane", "i4"),
        ("steps", "i4"),
        ("whole", "i4"),
        ("steady", "i4", DIGEST_GRID.bands),
        ("transient", "i4", DIGEST_GRID.bands // BANDS_PER_GROUP),
        ("tones", _LINES),
        ("impacts", _LINES),
    ]
)
"""The layout of `stapes_digest` in csrc/core/digest_model.h."""

_LEVEL_STEP_DB = 0.5
_TEN_SECONDS = 136
_DURATIONS_PER_OCTAVE = 20
_BANDWIDTH_STEP_HZ = 100
_UNITS_PER_DB = 32
_STEADY_BELOW_LEVEL_DB = 25  # Where a typical band lies, so that the first coefficient is small.
_TRANSIENT_BELOW_LEVEL_DB = 15
_UNKNOWN = 63
_REACHES = np.array([1, 2, 4, np.inf])  # What each value of `harmonics` stands for.
_VERSIONS = {header("digest", version): version for version in (1, 2)}
_READ = np.dtype([*FIELDS.descr, ("header", "S4")])
_HEAD_BYTES = 3, 4, 5  # What header, level, duration and bandwidth take, but for a rare carry.
_WHOLE = slice(20, 24)  # The bytes of that field.
_BOUNDS = np.append(np.arange(_UNKNOWN), np.inf)  # What each value of `rest` stands for.
# Steps are 2 ** plane or twice that, and rounding errs by a step over the root of 12.
_PRECISIONS = np.array([2 ** (plane + 0.5) / _UNITS_PER_DB / math.sqrt(12) for plane in range(16)])
_SECONDS = np.array([10 * math.pow(2, (each - _TEN_SECONDS) / _DURATIONS_PER_OCTAVE) for each in range(256)])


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


@cache
def _dct(bands: int) -> Floats:
    """The orthonormal DCT-II, coefficients by bands."""
    index = np.arange(bands)
    basis: Floats = np.cos(np.pi * index[:, None] * (index + 0.5) / bands) * math.sqrt(2 / bands)
    basis[0] /= math.sqrt(2)
    return basis


def _quantised(digest: Digest) -> NDArray[Any]:
    fields = np.zeros((), FIELDS)
    fields["level"] = round((digest.level - FLOOR_DB) / _LEVEL_STEP_DB)
    fields["duration"] = _TEN_SECONDS + round(math.log2(digest.seconds / 10) * _DURATIONS_PER_OCTAVE)
    fields["bandwidth"] = digest.bandwidth // _BANDWIDTH_STEP_HZ
    level = FLOOR_DB + int(fields["level"]) * _LEVEL_STEP_DB
    bands = usable_bands(digest.bandwidth)
    groups, basis = bands // BANDS_PER_GROUP, _UNITS_PER_DB * _dct(bands)
    fields["steady"][:bands] = basis @ (digest.steady[:bands] - level + _STEADY_BELOW_LEVEL_DB)
    fields["transient"][:groups] = basis[:groups] @ (
        digest.transient[:bands] - level + _TRANSIENT_BELOW_LEVEL_DB
    )
    _TONES.store(digest.tones, fields["tones"])
    _IMPACTS.store(digest.impacts, fields["impacts"])
    return fields


def aligned(clip: Digest, other: Digest) -> Digest:
    """The clip's spectra without the differences from another's that come only of where each packet ends.

    The versions spend different shares of a packet on lines, so one holds a last bit of some coefficients
    that the other lacks. Where both agree up to that bit, the other's value is taken.
    """
    bands, spectra = usable_bands(clip.bandwidth), {}
    for part, below_level, count, step in [
        ("transient", _TRANSIENT_BELOW_LEVEL_DB, bands // BANDS_PER_GROUP, 0),
        ("steady", _STEADY_BELOW_LEVEL_DB, bands, 1),
    ]:
        basis, steps = _dct(bands)[:count], 2 * np.arange(count) + step
        ours, theirs = (
            np.rint(_UNITS_PER_DB * basis @ (getattr(each, part)[:bands] - each.level + below_level))
            for each in (clip, other)
        )
        our_unit, their_unit = (2 ** (plane + (steps >= read)) for plane, read in (clip.depth, other.depth))
        unit = np.maximum(our_unit, their_unit)
        moves = np.where(np.trunc(ours / unit) == np.trunc(theirs / unit), theirs - ours, 0)
        spectra[part] = getattr(clip, part).copy()
        spectra[part][:bands] += moves / _UNITS_PER_DB @ basis
    return replace(clip, steady=spectra["steady"], transient=spectra["transient"])


def is_digest(packet: object) -> bool:
    return isinstance(packet, bytes) and packet[:1] in _VERSIONS


def entropy_decoded(packet: bytes) -> bytes:
    """The integers that a packet holds, as `FIELDS` and then its header: the slow half of decoding."""
    if not MIN_BYTES <= len(packet) <= MAX_BYTES:
        raise PacketError(f"a digest has {MIN_BYTES} to {MAX_BYTES} bytes, not {len(packet)}")
    if (version := _VERSIONS.get(packet[:1])) is None:
        raise PacketError(f"no digest begins with the byte {packet[0]:#04x}")
    decoded = _entropy.decode_digest(version, packet[1:])
    if decoded is None:
        raise PacketError("the digest is damaged: it names no valid bandwidth")
    return decoded + packet[:1] + b"\0\0\0"


def is_whole(fields: bytes) -> bool:
    """Whether the packet of these ended before its budget did."""
    return any(fields[_WHOLE])


def read_fields(packet: bytes) -> np.void:
    fields: np.void = np.frombuffer(entropy_decoded(packet), FIELDS, count=1)[0]
    return fields


@lru_cache(1 << 14)
def _seconds_in(head: bytes) -> float | None:
    """The duration, if so few bytes tell it. They hold little else but the level, and so recur."""
    fields = _entropy.decode_digest(_VERSIONS[head[:1]], head[1:]) if head[:1] in _VERSIONS else None
    return float(_SECONDS[np.frombuffer(fields, FIELDS)[0]["duration"]]) if fields else None


def dequantised(clips: Sequence[bytes]) -> DigestBatch:
    """The other half, for many results of `entropy_decoded` at once."""
    fields = np.frombuffer(b"".join(clips), _READ)
    level = FLOOR_DB + fields["level"] * _LEVEL_STEP_DB
    bandwidth = fields["bandwidth"] * float(_BANDWIDTH_STEP_HZ)
    spectra, bandwidths = np.full((2, len(fields), DIGEST_GRID.bands), FLOOR_DB), set(bandwidth.tolist())
    for each in bandwidths:
        rows, bands = bandwidth == each if len(bandwidths) > 1 else slice(None), usable_bands(each)
        for spectrum, part, below_level, count in [
            (spectra[0], "steady", _STEADY_BELOW_LEVEL_DB, bands),
            (spectra[1], "transient", _TRANSIENT_BELOW_LEVEL_DB, bands // BANDS_PER_GROUP),
        ]:
            # A product for each clip: one for all would round a clip by its place among the others.
            levels = ((fields[part][rows, None, :count] / _UNITS_PER_DB) @ _dct(bands)[:count])[:, 0]
            levels += level[rows, None] - below_level
            spectrum[rows, :bands] = levels
    np.maximum(spectra, FLOOR_DB, out=spectra)
    is_version_1 = fields["header"] == header("digest", 1)
    return DigestBatch(
        level,
        spectra[0],
        spectra[1],
        _TONES.restore(fields["tones"], is_version_1),
        _IMPACTS.restore(fields["impacts"], is_version_1),
        _SECONDS.take(fields["duration"]),
        bandwidth,
        _PRECISIONS.take(fields["plane"]),
        np.array([fields["plane"], fields["steps"]]).T,
    )


class DigestCodec(Codec):
    """Writes version 2, and reads both. So its "body" is the whole packet, whose first byte says which."""

    name = "digest"
    version = 2
    rung = Digest
    setting = Setting("bytes a clip", MIN_BYTES, MAX_BYTES, default=51)
    shortest_prefix = MIN_BYTES
    fixed_cost = True

    @one_blas_thread()
    def encode(self, sound: Rung) -> bytes:
        """Any rung reduces to a digest, not only a waveform."""
        return self.encode_body(sound)

    def encode_body(self, sound: Rung) -> bytes:
        fields = _quantised(as_digest(sound)).tobytes()
        return header(self.name, self.version) + _entropy.encode_digest(fields, self.value - 1)

    @classmethod
    def body(cls, packet: bytes) -> bytes:
        if isinstance(packet, bytes) and packet[:1] in _VERSIONS:
            return packet
        name, version, stream = split(packet)
        if name != cls.name or version not in _VERSIONS.values():
            super().body(packet)  # Refuses it, and says why.
        return header(name, version) + stream

    def decode_body(self, body: bytes) -> Digest:
        return dequantised([entropy_decoded(body)])[0]

    @classmethod
    def value_of(cls, body: bytes) -> int:
        """A digest that ended before its budget did is as good as one of the largest size."""
        return MAX_BYTES if is_whole(entropy_decoded(body)) else len(body)

    @classmethod
    def description_of(cls, body: bytes) -> str:
        """A digest that ended before its budget did, as one of silence does, does not tell that budget."""
        size = len(body)
        return f"{cls.name}:{size}" if cls.value_of(body) == size else cls.name

    @classmethod
    def seconds(cls, body: bytes) -> float:
        if MIN_BYTES <= len(body) <= MAX_BYTES:
            for size in _HEAD_BYTES:
                if seconds := _seconds_in(body[:size]):
                    return seconds
        return float(_SECONDS[read_fields(body)["duration"]])
