"""The `.stapes` file: a signature, then records that each stand alone. See docs/formats/stapes-file.md."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

from stapes.codecs.header import MAX_PACKET_BYTES
from stapes.errors import PacketError

SUFFIX = ".stapes"
MAGIC = b"\x89STP"
VERSION = 1
SIGNATURE = MAGIC + bytes([VERSION])

_SYNC = b"\xd3\x1e"
# Sync, flags, length, stream, sequence, time, start, duration, the packet's CRC; then the CRC of all those.
_FIELDS = struct.Struct(">2sBIQI6s6sII")
_HEAD_BYTES = _FIELDS.size + 4
_CONTINUED = 0x01
_UNKNOWN_TIME = b"\xff" * 6
_YEAR_10000_MS = 253_402_300_800_000
_TRIGGERED = 0x545247  # "TRG". It leaves 40 bits, since a recorder may make a stream each minute for years.
_READ_BYTES = 1 << 16
_NAMED_DAMAGE = 20


@dataclass(frozen=True)
class Record:
    packet: bytes
    stream: int
    """64 bits that name one recording, or one run of a sensor."""
    sequence: int
    """Counts the stream's packets from 0. With `stream`, it is the packet's identity."""
    time: float | None
    """When the clip began, in Unix seconds, kept to the millisecond."""
    start: float
    """Seconds from the start of the recording, kept to the microsecond."""
    seconds: float
    """The clip's duration, kept to the microsecond."""


@dataclass(frozen=True)
class Damage:
    """Bytes from `start` up to `end` that gave no record. The range is empty where bytes are missing."""

    start: int
    end: int
    cause: str

    def __str__(self) -> str:
        place = f"bytes {self.start} to {self.end - 1}" if self.end > self.start else f"at byte {self.start}"
        return f"{place}: {self.cause}"


def triggered_stream(stream: int) -> int:
    """The stream, marked as one whose clips were chosen for their loudness. The mark goes where they go."""
    return _TRIGGERED << 40 | stream & 0xFF_FFFF_FFFF


def is_triggered(stream: int) -> bool:
    return stream >> 40 == _TRIGGERED


def pack_record(record: Record, continued: bool = False) -> bytes:
    """One record, fit to append to a file. `continued` promises that the stream's next one follows it."""
    if not 0 < len(record.packet) <= MAX_PACKET_BYTES:
        raise PacketError(f"a packet has from 1 byte to {MAX_PACKET_BYTES >> 20} MiB")
    try:
        if record.time is not None and round(record.time * 1e3) >= _YEAR_10000_MS:
            raise ValueError("the time is past the year 9999")
        if round(record.seconds * 1e6) == 0:
            raise ValueError("the clip has no duration")
        fields = _FIELDS.pack(
            _SYNC,
            _CONTINUED if continued else 0,
            len(record.packet),
            record.stream,
            record.sequence,
            _UNKNOWN_TIME if record.time is None else round(record.time * 1e3).to_bytes(6),
            round(record.start * 1e6).to_bytes(6),
            round(record.seconds * 1e6),
            zlib.crc32(record.packet),
        )
    except (struct.error, OverflowError, ValueError) as error:
        raise PacketError(f"a record's identity, time, start or duration is out of range: {error}") from error
    return fields + zlib.crc32(fields).to_bytes(4) + record.packet


def write_records(file: BinaryIO, records: Iterable[Record]) -> int:
    """Write a whole file, and return the number of its records."""
    file.write(SIGNATURE)
    count = 0
    for record, following in pairwise(chain(records, [None])):
        if record is not None:
            file.write(pack_record(record, following is not None and _follows(record, following)))
            count += 1
    return count


def to_bytes(records: Iterable[Record]) -> bytes:
    buffer = io.BytesIO()
    write_records(buffer, records)
    return buffer.getvalue()


def read_records(source: bytes | BinaryIO) -> Iterator[Record]:
    """Yield every intact record; then, if anything was damaged, raise a `PacketError` that names it."""
    intact = damaged = 0
    named: list[Damage] = []
    for item in scan(source):
        if isinstance(item, Record):
            intact += 1
            yield item
        elif (damaged := damaged + 1) <= _NAMED_DAMAGE:
            named.append(item)
    places = "; ".join(map(str, named))
    if damaged > len(named):
        places += f"; and {damaged - len(named)} more places"
    if not intact:
        raise PacketError(f"no intact packet ({places})" if damaged else "it holds no packets")
    if damaged:
        raise PacketError(f"damaged, with {intact} intact packet{'s' * (intact != 1)} ({places})")


def scan(source: bytes | BinaryIO) -> Iterator[Record | Damage]:
    """The records and the damage in file order, in time linear in the size whatever the bytes are."""
    window = _Window(source)
    position = 0
    doubted_until = 0  # The farthest byte that a failed record has claimed.
    promised: Record | None = None  # The record before, if it said that the next one follows.
    while data := window.read(position, _HEAD_BYTES):
        window.forget(position)
        head = _head(data)
        if head is None:
            if (lead := data[: len(SIGNATURE)]) == SIGNATURE:
                position += len(lead)
                continue
            end = _next_head(window, position + 1)
            yield _unreadable(lead, position, end)
            position, promised = end, None
            continue

        body = position + _HEAD_BYTES
        end = body + head.length
        # Among doubted bytes, a packet that holds another head is not summed: no byte is then summed thrice.
        whole = position >= doubted_until or _next_head(window, position + 1, end) == end
        packet = window.read(body, head.length) if whole else b""
        if len(packet) == head.length and zlib.crc32(packet) == head.checksum:
            record = head.record(packet)
            if promised and not _follows(promised, record):
                yield _broken_promise(promised, position)
            yield record
            position, promised = end, record if head.flags & _CONTINUED else None
        else:
            # Bytes may be missing from the packet, so the next record can start before its claimed end.
            resume = _next_head(window, position + 1, end)
            cause = "is cut short" if resume < end else "fails its checksum"
            yield Damage(position, resume, f"packet {head.sequence} of stream {head.stream:016x} {cause}")
            position, promised, doubted_until = resume, None, max(doubted_until, end)
    if promised:
        yield _broken_promise(promised, position)


def _follows(record: Record, following: Record) -> bool:
    return following.sequence == record.sequence + 1 and following.stream == record.stream


def _broken_promise(last: Record, position: int) -> Damage:
    return Damage(position, position, f"stream {last.stream:016x} is cut off after packet {last.sequence}")


def _unreadable(lead: bytes, start: int, end: int) -> Damage:
    if lead[:-1] == MAGIC:
        cause = f"marked as format version {lead[-1]}, so damaged or from a later release of Stapes"
    elif start == 0:
        cause = "not the start of a .stapes file"
    else:
        cause = "no readable record"
    return Damage(start, end, cause)


class _Head(NamedTuple):
    sync: bytes
    flags: int
    length: int
    stream: int
    sequence: int
    time: bytes
    start: bytes
    duration: int
    checksum: int

    def record(self, packet: bytes) -> Record:
        milliseconds = int.from_bytes(self.time)
        time = milliseconds / 1e3 if milliseconds < _YEAR_10000_MS else None
        start = int.from_bytes(self.start) / 1e6
        return Record(packet, self.stream, self.sequence, time, start, self.duration / 1e6)


class _Window:
    """The part of a stream that is still needed, addressed by position in the stream."""

    def __init__(self, source: bytes | BinaryIO) -> None:
        self._held = bytearray()
        self._first = 0
        self._file = io.BytesIO(source) if isinstance(source, (bytes, bytearray, memoryview)) else source
        self._ended = False

    def read(self, position: int, count: int) -> bytes:
        """Fewer than `count` bytes only at the end of the stream."""
        start = position - self._first
        if start + count > len(self._held):
            self._fill(position + count)
        return memoryview(self._held)[start : start + count].tobytes()

    def find_sync(self, position: int, limit: int) -> int:
        """Where the next sync mark starts; else `limit`, or the stream's end if that comes first."""
        self._fill(limit + 1)
        found = self._held.find(_SYNC, position - self._first, limit + 1 - self._first)
        return self._first + found if found >= 0 else min(limit, self._first + len(self._held))

    def forget(self, before: int) -> None:
        del self._held[: before - self._first]
        self._first = before

    def _fill(self, end: int) -> None:
        while not self._ended and self._first + len(self._held) < end:
            more = self._file.read(_READ_BYTES)
            self._held += more
            self._ended = not more


def _head(data: bytes) -> _Head | None:
    if len(data) < _HEAD_BYTES or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:]):
        return None
    head = _Head(*_FIELDS.unpack_from(data))
    return head if head.sync == _SYNC and head.duration and 0 < head.length <= MAX_PACKET_BYTES else None


def _next_head(window: _Window, position: int, limit: int | None = None) -> int:
    """Where the next valid head starts; else `limit`, or the stream's end if that comes first.

    Without a limit, the bytes passed over are forgotten.
    """
    while True:
        reach = position + _READ_BYTES
        position = window.find_sync(position, reach if limit is None else min(reach, limit))
        if position == limit or not (data := window.read(position, _HEAD_BYTES)) or _head(data):
            return position
        if limit is None:
            window.forget(position)
        position += 1
