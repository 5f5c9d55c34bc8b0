"""Moving clips between rows and blocks. Whoever changes a sensor's blocks holds the sensor's lock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, bindparam, case, delete, insert, select, update

from stapes.server.db.blocks.encoding import Clip, encoded
from stapes.server.db.blocks.grouping import BLOCK_CLIPS, VERDICT_BITS, Key, loose_clips
from stapes.server.db.blocks.lookup import HAS_KEY, clips_in, id_columns, keys_of, packed_clip
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clip_blocks, clips, contacts
from stapes.server.db.sets import among, insert_all

_FEWEST_CLIPS = 8  # Fewer would gain little.
_MOST_CLIPS = 8 * BLOCK_CLIPS

_ADD, _DELETE = Prepared(insert(clip_blocks)), Prepared(delete(clip_blocks).where(HAS_KEY))
_DELETE_ROWS = Prepared(lambda dialect: delete(clips).where(among(dialect, clips.c.id)))

_CONTACT = update(contacts).where(contacts.c.sensor_id == bindparam("sensor"))
_COUNT_CHANGE = Prepared(_CONTACT.values(packings=contacts.c.packings + 1))
_HIGHEST = (
    select(clip_blocks.c.last_sequence)
    .where(clip_blocks.c.sensor_id == bindparam("sensor"), clip_blocks.c.stream == bindparam("own"))
    .where(clip_blocks.c.period == 0)
    .order_by(clip_blocks.c.number.desc())
    .limit(1)
)
_NOTE_STREAM = Prepared(
    _CONTACT.values(packed_stream=bindparam("own"), packed_sequence=_HIGHEST.scalar_subquery())
)
_LATER = case(
    (contacts.c.packed_until > bindparam("until"), contacts.c.packed_until), else_=bindparam("until")
)
_NOTE_FRAMES = Prepared(_CONTACT.values(packed_until=_LATER))


def pack(connection: Connection, key: Key) -> None:
    """Move the rows that belong there into the block."""
    held = clips_in(connection, key)
    loose = loose_clips(connection, key, _MOST_CLIPS - len(held))
    if loose and len(held) + len(loose) >= _FEWEST_CLIPS:
        rewrite(connection, key, held + loose)
        _DELETE_ROWS.run(connection, {"ids": [clip.id for clip in loose]})


def unpack(connection: Connection, key: Key, clip_ids: set[int] | None = None) -> None:
    """Make rows of these clips of the block, or of all."""
    held = clips_in(connection, key)
    staying = [] if clip_ids is None else [clip for clip in held if clip.id not in clip_ids]
    if len(staying) < len(held):
        rewrite(connection, key, staying)
        taken = (clip for clip in held if clip_ids is None or clip.id in clip_ids)
        columns = dict(zip(clips.c.keys(), zip(*taken, strict=True), strict=True))
        insert_all(connection, clips, columns, "ON CONFLICT DO NOTHING")


def unpack_clips(connection: Connection, clip_ids: set[int]) -> None:
    """So that rows can refer to them."""
    rows = connection.scalars(select(clips.c.id).where(clips.c.id.in_(clip_ids)))
    for clip_id in clip_ids - set(rows):
        if found := packed_clip(connection, clip_id):
            unpack(connection, found[0], {clip_id})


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


def rewrite(connection: Connection, key: Key, some: Sequence[Clip]) -> None:
    """The block then holds just these. It locks the sensor's contact, so that no clip arrives meanwhile."""
    _COUNT_CHANGE.run(connection, {"sensor": key.sensor_id})
    _DELETE.run(connection, key._asdict())
    if not some:
        return
    row = _row(sorted(some, key=attrgetter("id")))
    _ADD.run(connection, key._asdict() | row)
    if key.period:
        _NOTE_FRAMES.run(connection, {"sensor": key.sensor_id, "until": row["last_time"]})
    else:
        _NOTE_STREAM.run(connection, {"sensor": key.sensor_id, "own": key.stream})


def _row(some: Sequence[Clip]) -> dict[str, Any]:
    times, arrivals = [clip.time for clip in some], [clip.received_at for clip in some]
    scores = [clip.score for clip in some if clip.score is not None]
    return {
        "clips": len(some),
        "verdicts": sum(VERDICT_BITS[each] for each in {clip.verdict for clip in some}),
        "last_sequence": max(clip.sequence for clip in some),
        "first_time": min(times),
        "last_time": max(times),
        "first_arrival": min(arrivals),
        "last_arrival": max(arrivals),
        "min_score": min(scores, default=None),
        "max_score": max(scores, default=None),
        **id_columns([clip.id for clip in some]),
        "data": encoded(some),
    }
