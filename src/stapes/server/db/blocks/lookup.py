"""Finding packed clips by their block, their id, or their stream and sequence."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, bindparam, select

from stapes.codecs.container import Record
from stapes.server.db.blocks.encoding import Clip, DamagedBlockError, decoded
from stapes.server.db.blocks.grouping import KEY, Key
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clip_blocks, signed

SAME_FRAME_SECONDS = 600
"""A LoRaWAN frame that comes again is dated within so long of the first."""

HAS_KEY = and_(*(column == bindparam(column.name) for column in KEY))
_DATA = Prepared(select(clip_blocks.c.data).where(HAS_KEY, clip_blocks.c.last_sequence >= bindparam("reach")))


def keys_of(connection: Connection, *conditions: ColumnElement[bool]) -> list[Key]:
    return [Key(*row) for row in connection.execute(select(*KEY).where(*conditions))]


def clips_in(connection: Connection, key: Key, reach: int = 0) -> list[Clip]:
    """Empty if there is no such block, or if its sequence numbers are all below `reach`."""
    row = _DATA.first(connection, {**key._asdict(), "reach": reach})
    try:
        return decoded(row.data) if row else []
    except DamagedBlockError as error:
        error.key = key
        raise


def packed_packets(
    connection: Connection, contact: Any, records: Iterable[Record]
) -> dict[tuple[int, int], bytes]:
    """By stream and sequence, at least those of these clips that are packed. A new clip needs no look-up."""
    last_stream, until = contact.packed_stream, contact.packed_until
    if last_stream is None and until is None:
        return {}
    reaches: dict[Key, int] = {}
    for record in records:
        stream, sequence, keys = signed(record.stream), record.sequence, []
        if last_stream is not None and (stream != last_stream or sequence <= contact.packed_sequence):
            keys.append(Key.in_stream(contact.sensor_id, stream, sequence))
        if until is not None and record.time and 0 < record.time <= until + SAME_FRAME_SECONDS:
            keys += frame_keys(contact.sensor_id, record.time, sequence)
        for key in keys:
            reaches[key] = min(sequence, reaches.get(key, sequence))
    held = (clip for key, reach in reaches.items() for clip in clips_in(connection, key, reach))
    return {(clip.stream, clip.sequence): clip.packet for clip in held}


def frame_keys(sensor_id: int, time: float, sequence: int) -> set[Key]:
    """Of the blocks that may hold an earlier copy of a frame."""
    return {Key.of_frame(sensor_id, time + side * SAME_FRAME_SECONDS, sequence) for side in (-1, 1)}


def packed_clip(connection: Connection, clip_id: int) -> tuple[Key, Clip] | None:
    """It asks for the blocks whose range of ids spans this one, which is about one of each sensor.

    An index cannot find those by their two ends. So each block has a `fork`: the number in its range with the
    most trailing zero bits. A range that spans a given id has one of only 63 forks, one for each count of
    zeros. `id_ends` then rules out nearly all of these blocks unopened.
    """
    forks = {(clip_id >> bits | 1) << bits for bits in range(63)}
    spanning = select(*KEY, clip_blocks.c.id_ends).where(clip_blocks.c.fork.in_(forks))
    spanning = spanning.where(clip_blocks.c.first_id <= clip_id, clip_blocks.c.last_id >= clip_id)
    end = _id_ends([clip_id])
    for key in [Key(*row[:-1]) for row in connection.execute(spanning) if end in row[-1]]:
        for clip in clips_in(connection, key):
            if clip.id == clip_id:
                return key, clip
    return None


def id_columns(ids: Sequence[int]) -> dict[str, Any]:
    """Those of `clip_blocks` by which `packed_clip` finds these."""
    first, last = min(ids), max(ids)
    below = ((first - 1) ^ last).bit_length() - 1
    return {"first_id": first, "last_id": last, "fork": last >> below << below, "id_ends": _id_ends(ids)}


def _id_ends(ids: Sequence[int]) -> bytes:
    return np.array(ids, np.int64).astype("<u2").tobytes()
