"""Healthy clips as a model keeps them: digest packets, decoded only when they are needed."""

from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import overload

from stapes.codecs.base import Codec
from stapes.codecs.digest import MAX_BYTES, DigestCodec, dequantised, entropy_decoded
from stapes.signal.digest_batch import Batchable, DigestBatch
from stapes.signal.rungs import Digest

DIGESTS = DigestCodec(MAX_BYTES)


def digest_packet(codec: Codec, packet: bytes) -> bytes:
    """The packet itself if it is a digest, and otherwise the largest digest of what it decodes to."""
    return bytes(packet) if isinstance(codec, DigestCodec) else DIGESTS.encode(codec.decode(packet))


def digest_size(packet: bytes) -> int:
    return DigestCodec.value_of(DigestCodec.body(packet))


def common_size(digests: Sequence[bytes]) -> int:
    """The largest size that half of these digests reach."""
    return median_high(map(digest_size, digests))


def reaching(digests: Sequence[bytes], size: int) -> list[bytes]:
    """Those that say as much as a digest of this size."""
    return [packet for packet in digests if len(packet) >= size or digest_size(packet) >= size]


def decode_digest(packet: bytes, size: int = MAX_BYTES) -> Digest:
    return DIGESTS.decode_body(packet[:size])


def decode_digests(packets: Iterable[bytes], size: int = MAX_BYTES) -> DigestBatch:
    return dequantised([entropy_decoded(packet[:size]) for packet in packets])


class Decoded(Batchable):
    """Digest packets as they are at one size. A decoded digest takes thirty times the memory."""

    def __init__(self, packets: Sequence[bytes], size: int) -> None:
        self._packets, self._size = packets, size

    def __len__(self) -> int:
        return len(self._packets)

    def batch(self) -> DigestBatch:
        return decode_digests(self._packets, self._size)

    @overload
    def __getitem__(self, index: int) -> Digest: ...
    @overload
    def __getitem__(self, index: slice) -> "Decoded": ...
    def __getitem__(self, index: int | slice) -> "Digest | Decoded":
        if isinstance(index, slice):
            return Decoded(self._packets[index], self._size)
        return decode_digest(self._packets[index], self._size)

    def packet(self, index: int) -> bytes:
        return self._packets[index][: self._size]


def picked(places: Sequence[tuple[Sequence[Digest], int]]) -> DigestBatch:
    """For each of these, the clip at that index. Those that are kept as packets are decoded together."""
    packets = [clips.packet(index) for clips, index in places if isinstance(clips, Decoded)]
    if len(packets) == len(places):
        return decode_digests(packets)
    return DigestBatch.of([clips[index] for clips, index in places])
