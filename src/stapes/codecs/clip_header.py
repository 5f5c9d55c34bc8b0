"""A clip's sample rate and length, with which the body of every anchor codec's packet begins."""

import struct
from typing import NamedTuple, Self

from stapes.codecs.base import Codec
from stapes.errors import AudioError, PacketError
from stapes.signal.rungs import MAX_CLIP_SECONDS, MAX_RATE, MIN_CLIP_SECONDS, MIN_RATE, Waveform

MAX_SAMPLES = 60_000_000
"""The longest clip at 96 kHz fits. This bounds the memory that a packet can ask of its decoder."""

_LAYOUT = struct.Struct("<II")


class Extent(NamedTuple):
    rate: int
    samples: int

    @property
    def seconds(self) -> float:
        return self.samples / self.rate

    @classmethod
    def of(cls, sound: Waveform) -> Self:
        extent = cls(sound.rate, len(sound.samples))
        if not extent._allowed():
            raise AudioError(
                f"this codec takes clips of {MIN_CLIP_SECONDS:g} to {MAX_CLIP_SECONDS:g} s and at most "
                f"{MAX_SAMPLES:,} samples, not {extent.samples:,} samples at {extent.rate} Hz"
            )
        return extent

    def to_bytes(self) -> bytes:
        return _LAYOUT.pack(*self)

    @classmethod
    def split(cls, body: bytes) -> tuple[Self, bytes]:
        """The extent, and the bytes after it."""
        if len(body) <= _LAYOUT.size:
            raise PacketError("the packet ends inside its header")
        extent = cls(*_LAYOUT.unpack_from(body))
        if not extent._allowed():
            raise PacketError(
                f"the packet claims {extent.samples} samples at {extent.rate} Hz: it is damaged"
            )
        return extent, body[_LAYOUT.size :]

    def _allowed(self) -> bool:
        return (
            MIN_RATE <= self.rate <= MAX_RATE
            and self.samples <= MAX_SAMPLES
            and MIN_CLIP_SECONDS <= self.seconds <= MAX_CLIP_SECONDS
        )


class ExtentCodec(Codec):
    """A codec whose packets' bodies begin with an `Extent`."""

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return Extent.split(body)[0].seconds

    @classmethod
    def samples(cls, body: bytes) -> int:
        return Extent.split(body)[0].samples
