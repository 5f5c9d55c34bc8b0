"""Adding the clips that are new. Every clip enters the database here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, select

from stapes.codecs.container import Record, pack_record
from stapes.server.db.blocks.lookup import packed_packets
from stapes.server.db.schema import clips, signed
from stapes.server.db.sets import insert_new
from stapes.server.ingest.contacts import Contact
from stapes.server.ingest.dating import dated
from stapes.server.ingest.tombstones import not_deleted
from stapes.server.ingest.validation import Admitted, Arrival, Refused

_COLUMNS = (
    *("sensor_id", "stream", "sequence"),
    *("sensor_time", "start", "seconds", "received_at", "time"),
    *("codec", "bytes", "packet", "latitude", "longitude", "pending"),
)


def add_clips(
    connection: Connection, contacts: Mapping[int, Contact], arrivals: Sequence[Arrival], now: float
) -> list[tuple[int, list[Refused]]]:
    """For each arrival, how many of its clips are new, and those whose identity belongs to other bytes.

    No two arrivals are of one sensor, and their contacts are locked.
    """
    rows: list[tuple[Any, ...]] = []
    offered = []
    for arrival in arrivals:
        sensor_id, (latitude, longitude) = arrival.sensor_id, arrival.location or (None, None)
        admitted = not_deleted(connection, contacts[sensor_id], arrival.admitted, now)
        packed = packed_packets(connection, contacts[sensor_id], (clip.record for clip in admitted))
        offered.append((sensor_id, admitted, packed))
        for when, (record, codec, seconds) in dated(connection, sensor_id, admitted, now):
            identity = sensor_id, signed(record.stream), record.sequence
            if packed and identity[1:] in packed:
                continue
            times = record.time, record.start, seconds, now, when
            rows.append((*identity, *times, codec, len(record.packet), record.packet, latitude, longitude))
    new: Counter[int] = Counter()
    if rows:
        columns = dict(zip(_COLUMNS, (*zip(*rows, strict=True), [True] * len(rows)), strict=True))
        new = insert_new(connection, clips, columns)
    return [
        (new[each], _clashing(connection, each, admitted, packed) if new[each] < len(admitted) else [])
        for each, admitted, packed in offered
    ]


def _clashing(
    connection: Connection, sensor_id: int, admitted: Sequence[Admitted], packed: dict[tuple[int, int], bytes]
) -> list[Refused]:
    kept = packed | _stored_packets(connection, sensor_id, [clip.record for clip in admitted])
    return [
        Refused("another packet has the same stream and sequence", pack_record(record))
        for record, _, _ in admitted
        if kept.get((signed(record.stream), record.sequence)) != record.packet
    ]


def _stored_packets(
    connection: Connection, sensor_id: int, records: list[Record]
) -> dict[tuple[int, int], bytes]:
    """By identity, those that may equal these records' packets."""
    by_stream = defaultdict(list)
    for record in records:
        by_stream[signed(record.stream)].append(record)
    found: dict[tuple[int, int], bytes] = {}
    for stream, its in by_stream.items():
        same = select(clips.c.sequence, clips.c.packet).where(
            clips.c.sensor_id == sensor_id,
            clips.c.stream == stream,
            clips.c.sequence.in_([record.sequence for record in its]),
            clips.c.bytes.in_({len(record.packet) for record in its}),
        )
        found |= {(stream, sequence): packet for sequence, packet in connection.execute(same)}
    return found
