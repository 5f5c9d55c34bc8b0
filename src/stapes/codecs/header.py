"""A packet's first byte, which names its codec and that codec's format version."""

from typing import NamedTuple

from stapes.errors import PacketError

MAX_PACKET_BYTES = 1 << 27
ESCAPE = 0xFF
"""Followed by a version byte, a length byte and an ASCII name: for other packages' codecs."""

# A value, once released, keeps its meaning for good. 0x00 is never a packet.
_FORMATS = {
    0x01: ("digest", 1),
    0x02: ("mel", 1),
    0x03: ("raw", 1),
    0x04: ("opus", 1),
    0x05: ("aac", 1),
    0x06: ("vvc", 1),
    0x07: ("hevc", 1),
    0x08: ("fcm", 1),
    0x09: ("twostage", 1),
    0x0A: ("tags", 1),
    0x0B: ("digest", 2),
}
_FIRST_BYTES = {named: byte for byte, named in _FORMATS.items()}


class Parts(NamedTuple):
    name: str
    version: int
    body: bytes


def header(name: str, version: int) -> bytes:
    if (name, version) in _FIRST_BYTES:
        return bytes([_FIRST_BYTES[name, version]])
    return bytes([ESCAPE, version, len(name)]) + name.encode("ascii")


def split(packet: bytes) -> Parts:
    if not isinstance(packet, (bytes, bytearray, memoryview)):
        raise PacketError(f"a packet is bytes, not {type(packet).__name__}")
    if not 0 < len(packet) <= MAX_PACKET_BYTES:
        raise PacketError(
            f"a packet has from 1 byte to {MAX_PACKET_BYTES >> 20} MiB, not {len(packet)} bytes"
        )
    packet = bytes(packet)
    if named := _FORMATS.get(packet[0]):
        return Parts(named[0], named[1], packet[1:])
    if packet[0] != ESCAPE:
        raise PacketError(
            f"not a packet that this version of Stapes knows: its first byte is {packet[0]:#04x}"
        )
    if len(packet) < 3 or len(packet) < 3 + packet[2]:
        raise PacketError("the packet ends inside its codec's name")
    end = 3 + packet[2]
    return Parts(packet[3:end].decode("ascii", "replace"), packet[1], packet[end:])
