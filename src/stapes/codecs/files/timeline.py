"""The clips of a `.stapes` file, put in order on one time axis and decoded as they are needed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.digest import DigestCodec, dequantised, entropy_decoded
from stapes.codecs.files.records import stored_records
from stapes.codecs.registry import decoder_for, packet_class
from stapes.errors import PacketError, RungError
from stapes.signal.rungs import MAX_CLIP_SECONDS, ONLY_TAGS, Rung, Tags
from stapes.util.batching import batched
from stapes.util.progress import track

LONGEST_LEAD_IN = 3_600.0
"""A stream whose first clip starts later is an excerpt, and begins with that clip."""

_DIGESTS_AT_ONCE = 128
_SPOOL_BYTES = 1 << 24
_ROUNDING_SECONDS = 1e-5


@dataclass(frozen=True, slots=True)
class Slot:
    """A clip's place among all those of the file."""

    row: int
    start: float
    end: float


class _Stored(NamedTuple):
    start: float
    seconds: float
    offset: int
    length: int


class Timeline:
    """Streams follow one another in file order. Within each, a clip stays at its start whatever is lost."""

    def __init__(
        self, path: Path, weights: Archive | None, report: Callable[[str], None], spool: IO[bytes]
    ) -> None:
        self.path = path
        self._weights, self._report, self._spool = weights, report, spool
        self._decoders: dict[type[Codec], Codec] = {}
        self._clips = dict(_laid_out(self._read()))
        if not self._clips:
            raise PacketError("none of its packets can be decoded")
        rungs = {codec.rung for codec in self._decoders}
        if Tags in rungs:
            raise RungError(f"there is nothing to write: {ONLY_TAGS}")
        if len(rungs) > 1:
            names = " and ".join(sorted(codec.name for codec in self._decoders))
            raise RungError(f"it mixes {names} packets, which cannot be joined: decode each kind alone")
        self.rung = rungs.pop()
        last = next(reversed(self._clips))
        self.rows, self.seconds, self.count = last.row + 1, last.end, len(self._clips)
        self.missing_seconds = self.seconds - sum(slot.end - slot.start for slot in self._clips)

    def __iter__(self) -> Iterator[tuple[Slot, Rung]]:
        """A packet that cannot be decoded is reported once, and leaves a gap."""
        at_once = _DIGESTS_AT_ONCE if list(self._decoders) == [DigestCodec] else 1
        for slots in batched(track(list(self._clips), "Decoding"), at_once):
            yield from self._decoded(slots)
        if not self._clips:
            raise PacketError("none of its packets can be decoded")

    def _decoded(self, slots: list[Slot]) -> Iterator[tuple[Slot, Rung]]:
        """More than one are digests. If any of those is damaged, each is decoded alone."""
        if len(slots) > 1:
            with suppress(PacketError):
                digests = dequantised([entropy_decoded(self._packet(slot)) for slot in slots])
                yield from zip(slots, digests, strict=True)
                return
        for slot in slots:
            packet = self._packet(slot)
            try:
                heard = self._decoders[packet_class(packet)].decode(packet)
            except PacketError as error:
                del self._clips[slot]
                self._report(f"{self.path}: the clip at {slot.start:g} s: {error}")
            else:
                yield slot, heard

    def _packet(self, slot: Slot) -> bytes:
        stored = self._clips[slot]
        self._spool.seek(stored.offset)
        return self._spool.read(stored.length)

    def _read(self) -> dict[int, dict[int, _Stored]]:
        """Each stream's packets by sequence number. One that was stored twice counts once."""
        streams: dict[int, dict[int, _Stored]] = {}
        try:
            for record in stored_records(self.path):
                try:
                    if record.seconds > MAX_CLIP_SECONDS:
                        raise PacketError(f"it claims to last {record.seconds:g} s")
                    if (codec := packet_class(record.packet)) not in self._decoders:
                        self._decoders[codec] = decoder_for(record.packet, self._weights)
                except PacketError as error:
                    self._report(f"{self.path}: packet {record.sequence}: {error}")
                    continue
                stored = _Stored(record.start, record.seconds, self._spool.tell(), len(record.packet))
                streams.setdefault(record.stream, {}).setdefault(record.sequence, stored)
                self._spool.write(record.packet)
        except PacketError as error:
            if not streams:
                raise
            self._report(str(error))
        return streams


@contextmanager
def open_timeline(path: Path, weights: Archive | None, report: Callable[[str], None]) -> Iterator[Timeline]:
    """Damage goes to `report` as long as any packet is intact."""
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        yield Timeline(path, weights, report, spool)


def _laid_out(streams: dict[int, dict[int, _Stored]]) -> Iterator[tuple[Slot, _Stored]]:
    end, rows = 0.0, 0
    for packets in streams.values():
        origin, first_row = end, rows
        first = min(packets)
        lead_in = packets[first].start
        if lead_in > LONGEST_LEAD_IN:
            origin, lead_in = origin - lead_in, 0.0
        # A sequence number need not count from 0: a LoRaWAN frame is a stream of its own, with the device's
        # counter. So no more clips count as lost than fit before the first, at half its length each.
        first_row -= first - min(first, math.ceil(2 * lead_in / packets[first].seconds))
        for sequence, stored in sorted(packets.items()):
            start = origin + stored.start
            if start < end - _ROUNDING_SECONDS:  # Clips that overlap are laid end to end.
                start = end
            end, rows = start + stored.seconds, first_row + sequence + 1
            yield Slot(rows - 1, start, end), stored
