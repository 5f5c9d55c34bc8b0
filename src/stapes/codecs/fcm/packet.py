"""The body of an fcm packet. docs/formats/fcm-packet.md gives the layout."""

import struct
from typing import NamedTuple, Self

from stapes.codecs.clip_header import Extent
from stapes.codecs.learned import FINGERPRINT_BYTES
from stapes.codecs.video import HIGHEST_QP, Standard
from stapes.errors import PacketError
from stapes.signal.rungs import FLOOR_DB

STEPS_PER_DB = 100
INNER_CODECS: tuple[Standard, ...] = ("vvc", "hevc")

_LAYOUT = struct.Struct(f"<BB{FINGERPRINT_BYTES}shhff")
_CEILING_DB = 80
_MAX_LATENT = 1e6


class Body(NamedTuple):
    extent: Extent
    inner: Standard
    qp: int
    fingerprint: bytes
    db_range: tuple[int, int]
    """The levels, in `STEPS_PER_DB`, of the picture's 0 and 1."""
    latent_range: tuple[float, float]
    stream: bytes

    def to_bytes(self) -> bytes:
        fields = INNER_CODECS.index(self.inner), self.qp, self.fingerprint
        return (
            self.extent.to_bytes() + _LAYOUT.pack(*fields, *self.db_range, *self.latent_range) + self.stream
        )

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        extent, rest = Extent.split(body)
        if len(rest) <= _LAYOUT.size:
            raise PacketError("the packet ends inside its header")
        inner, qp, fingerprint, low, high, least, most = _LAYOUT.unpack_from(rest)
        if not (
            inner < len(INNER_CODECS)
            and qp <= HIGHEST_QP[INNER_CODECS[inner]]
            and FLOOR_DB * STEPS_PER_DB <= low <= high <= _CEILING_DB * STEPS_PER_DB
            and -_MAX_LATENT <= least <= most <= _MAX_LATENT
        ):
            raise PacketError("the fcm packet's header is damaged")
        stream = rest[_LAYOUT.size :]
        return cls(extent, INNER_CODECS[inner], qp, fingerprint, (low, high), (least, most), stream)
