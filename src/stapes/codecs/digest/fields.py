"""The integers that a digest packet holds."""

from functools import lru_cache

import numpy as np

from stapes.codecs import _entropy
from stapes.codecs.header import header
from stapes.errors import PacketError
from stapes.signal.statistics.digest import DIGEST_GRID, MOST_TONES
from stapes.signal.statistics.impacts import MOST_IMPACTS
from stapes.signal.statistics.transients import BANDS_PER_GROUP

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

DECODED = np.dtype([*FIELDS.descr, ("header", "S4")])
"""The layout of what `entropy_decoded` gives."""
VERSIONS = {header("digest", version): version for version in (1, 2)}

_HEAD_BYTES = 3, 4, 5  # What header, level, duration and bandwidth take, but for a rare carry.
_WHOLE = slice(20, 24)  # The bytes of that field.


def is_digest(packet: object) -> bool:
    return isinstance(packet, bytes) and packet[:1] in VERSIONS


def entropy_decoded(packet: bytes) -> bytes:
    """The integers that a packet holds: the slow half of decoding."""
    if not MIN_BYTES <= len(packet) <= MAX_BYTES:
        raise PacketError(f"a digest has {MIN_BYTES} to {MAX_BYTES} bytes, not {len(packet)}")
    if (version := VERSIONS.get(packet[:1])) is None:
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


def read_duration(packet: bytes) -> int:
    """That one field, in a fraction of the time."""
    if MIN_BYTES <= len(packet) <= MAX_BYTES and is_digest(packet):
        for size in _HEAD_BYTES:
            if (duration := _duration_in(packet[:size])) is not None:
                return duration
    return int(read_fields(packet)["duration"])


@lru_cache(1 << 14)
def _duration_in(head: bytes) -> int | None:
    """If so few bytes tell it. They hold little else but the level, and so recur."""
    fields = _entropy.decode_digest(VERSIONS[head[:1]], head[1:])
    return int(np.frombuffer(fields, FIELDS)[0]["duration"]) if fields else None
