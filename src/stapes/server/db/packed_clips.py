"""Moving plain digests between rows of `clips` and blocks, in which they take a third of the room.

A clip is in one or the other, under the same id. Whoever changes a sensor's blocks holds the sensor's lock.
`clip_search` reads both.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, exists, insert, or_, select, update

from stapes.codecs.container import Record
from stapes.server.db.block_format import Clip, decoded, encoded
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clip_blocks, clips, contacts, corrections, replays, signed
from stapes.server.db.sets import among, insert_all
from stapes.server.db.verdicts import ClipVerdict

BLOCK_CLIPS = 256
FEWEST_CLIPS = 8
"""Fewer would gain little."""
VERDICT_BITS = {ClipVerdict.LEARNING: 1, ClipVerdict.HEALTHY: 2, ClipVerdict.SILENT: 4}

_LATER = clips.alias("later")

PACKABLE = and_(
    clips.c.codec == "digest",
    ~clips.c.pending,
    clips.c.bytes > 0,
    or_(*(clips.c.verdict == each.value for each in VERDICT_BITS)),
    *(column.is_(None) for column in clips.c["alarm_id", "laeq", "label", "latitude"]),
    *(~exists().where(table.c.clip_id == clips.c.id) for table in (replays, corrections)),
    # A stream's last clip shows whose stream that is, and where an undated clip is to follow.
    exists().where(
        _LATER.c.sensor_id == clips.c.sensor_id,
        _LATER.c.stream == clips.c.stream,
        _LATER.c.sequence > clips.c.sequence,
    ),
)
"""The plain digests. Alarms, surveys and maps are of other clips, and so need to read only rows."""


class Key(NamedTuple):
    """A block holds clips of one stream whose sequence numbers differ only in the last eight bits."""

    sensor_id: int
    stream: int
    number: int

    @classmethod
    def of(cls, clip: Clip) -> Self:
        return cls(clip.sensor_id, clip.stream, clip.sequence // BLOCK_CLIPS)


KEY = tuple(clip_blocks.c[Key._fields])


def _of_stream(table: Any) -> ColumnElement[bool]:
    return and_(table.c.sensor_id == bindparam("sensor_id"), table.c.stream == bindparam("stream"))


_FIRST = bindparam("number", type_=clip_blocks.c.number.type) * BLOCK_CLIPS
_WITHIN = clips.c.sequence.between(_FIRST, _FIRST + (BLOCK_CLIPS - 1))
_LOOSE = Prepared(select(clips).where(_of_stream(clips), _WITHIN, PACKABLE))
_ONE = _of_stream(clip_blocks) & (clip_blocks.c.number == bindparam("number"))
_DATA, _DELETE = Prepared(select(clip_blocks.c.data).where(_ONE)), Prepared(delete(clip_blocks).where(_ONE))
_REACHING = Prepared(
    select(clip_blocks.c.data).where(_ONE, clip_blocks.c.last_sequence >= bindparam("sequence"))
)
_TOP = Prepared(
    select(clip_blocks.c.last_sequence)
    .where(_of_stream(clip_blocks))
    .order_by(clip_blocks.c.number.desc())
    .limit(1)
)
_ADD = Prepared(insert(clip_blocks))
_DELETE_ROWS = Prepared(lambda dialect: delete(clips).where(among(dialect, clips.c.id)))
_COUNT_CHANGE = Prepared(
    update(contacts)
    .where(contacts.c.sensor_id == bindparam("sensor"))
    .values(packings=contacts.c.packings + 1)
)
_NOTE_TOP = Prepared(update(contacts).where(contacts.c.sensor_id == bindparam("sensor")))


def pack(connection: Connection, key: Key) -> int:
    """Move the plain rows of that key into its block. Gives their number."""
    loose = _LOOSE.all(connection, key._asdict())
    if not loose or len(whole := clips_in(connection, key) + loose) < FEWEST_CLIPS:
        return 0
    rewrite(connection, key, whole)
    _DELETE_ROWS.run(connection, {"ids": [clip.id for clip in loose]})
    return len(loose)


def unpack(connection: Connection, key: Key, clip_ids: set[int] | None = None) -> None:
    """Make rows of these clips of the block, or of all."""
    held = clips_in(connection, key)
    staying = [] if clip_ids is None else [clip for clip in held if clip.id not in clip_ids]
    if len(staying) < len(held):
        rewrite(connection, key, staying)
        taken = (clip for clip in held if clip_ids is None or clip.id in clip_ids)
        insert_all(connection, clips, dict(zip(clips.c.keys(), zip(*taken, strict=True), strict=True)))


def unpack_clips(connection: Connection, clip_ids: set[int]) -> None:
    """So that rows can refer to them."""
    rows = connection.scalars(select(clips.c.id).where(clips.c.id.in_(clip_ids)))
    for clip_id in clip_ids - set(rows):
        if clip := packed_clip(connection, clip_id):
            unpack(connection, Key.of(clip), {clip_id})


@contextmanager
def as_rows(connection: Connection, times: Mapping[int, Sequence[float]]) -> Iterator[None]:
    """Each sensor's clips of these times are rows meanwhile. Those that stay plain are then packed again."""
    keys = []
    for sensor_id, its in times.items():
        if its:
            within = clip_blocks.c.last_time >= min(its), clip_blocks.c.first_time <= max(its)
            keys += keys_of(connection, clip_blocks.c.sensor_id == sensor_id, *within)
    for key in keys:
        unpack(connection, key)
    yield
    for key in keys:
        pack(connection, key)


def keys_of(connection: Connection, *conditions: ColumnElement[bool]) -> list[Key]:
    return [Key(*row) for row in connection.execute(select(*KEY).where(*conditions))]


def clips_in(connection: Connection, key: Key) -> list[Clip]:
    row = _DATA.first(connection, key._asdict())
    return decoded(row.data) if row else []


def rewrite(connection: Connection, key: Key, some: Sequence[Clip]) -> None:
    """The block then holds just these. It locks the sensor's contact, so that no clip arrives meanwhile."""
    _COUNT_CHANGE.run(connection, {"sensor": key.sensor_id})
    _DELETE.run(connection, key._asdict())
    if some:
        _ADD.run(connection, key._asdict() | _summary(sorted(some, key=attrgetter("sequence"))))
        (top,) = _TOP.first(connection, key._asdict())
        _NOTE_TOP.run(
            connection, {"sensor": key.sensor_id, "packed_stream": key.stream, "packed_sequence": top}
        )


def packed_packets(
    connection: Connection, contact: Any, records: Iterable[Record]
) -> dict[tuple[int, int], bytes]:
    """By stream and sequence, at least those of these clips that are packed. A new clip needs no look-up."""
    if contact.packed_stream is None:
        return {}
    lowest: dict[Key, int] = {}
    for record in records:
        stream, sequence = signed(record.stream), record.sequence
        if stream != contact.packed_stream or sequence <= contact.packed_sequence:
            key = Key(contact.sensor_id, stream, sequence // BLOCK_CLIPS)
            lowest[key] = min(sequence, lowest.get(key, sequence))
    rows = (_REACHING.first(connection, {**key._asdict(), "sequence": at}) for key, at in lowest.items())
    return {(clip.stream, clip.sequence): clip.packet for row in rows if row for clip in decoded(row.data)}


def packed_clip(connection: Connection, clip_id: int) -> Clip | None:
    """About one block of each sensor spans the id, and `id_ends` rules out nearly all of those."""
    forks = {(clip_id >> bits | 1) << bits for bits in range(63)}
    spanning = (
        clip_blocks.c.fork.in_(forks),
        clip_blocks.c.first_id <= clip_id,
        clip_blocks.c.last_id >= clip_id,
    )
    end = _id_ends([clip_id])
    for *key, ends in connection.execute(select(*KEY, clip_blocks.c.id_ends).where(*spanning)).all():
        for clip in clips_in(connection, Key(*key)) if end in ends else ():
            if clip.id == clip_id:
                return clip
    return None


def _id_ends(ids: Sequence[int]) -> bytes:
    return np.array(ids, np.int64).astype("<u2").tobytes()


def _summary(some: Sequence[Clip]) -> dict[str, Any]:
    ids, times = [clip.id for clip in some], [clip.time for clip in some]
    scores = [clip.score for clip in some if clip.score is not None]
    arrivals = [clip.received_at for clip in some]
    first, last = min(ids), max(ids)
    below = ((first - 1) ^ last).bit_length() - 1
    return {
        "clips": len(some),
        "last_sequence": some[-1].sequence,
        "first_time": min(times),
        "last_time": max(times),
        "first_arrival": min(arrivals),
        "last_arrival": max(arrivals),
        "min_score": min(scores, default=None),
        "max_score": max(scores, default=None),
        "verdicts": sum(VERDICT_BITS[each] for each in {clip.verdict for clip in some}),
        "first_id": first,
        "last_id": last,
        "fork": last >> below << below,
        "id_ends": _id_ends(ids),
        "data": encoded(some),
    }
