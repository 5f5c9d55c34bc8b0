"""Which clips may be packed, and into which block."""

from typing import NamedTuple, Self

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    and_,
    bindparam,
    exists,
    func,
    or_,
    select,
)

from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clip_blocks, clips, corrections, replays, sensors
from stapes.server.db.verdicts import ClipVerdict
from stapes.util.units import DAY

BLOCK_CLIPS = 256
PERIOD = 2 * DAY
VERDICT_BITS = {ClipVerdict.LEARNING: 1, ClipVerdict.HEALTHY: 2, ClipVerdict.SILENT: 4}


class Key(NamedTuple):
    """A block's clips have sequence numbers that differ only in the last eight bits, and are of one stream.

    A LoRaWAN frame has a stream of its own, so frames go by their `PERIOD` of time instead. The other is 0.
    """

    sensor_id: int
    stream: int
    period: int
    number: int

    @classmethod
    def in_stream(cls, sensor_id: int, stream: int, sequence: int) -> Self:
        return cls(sensor_id, stream, 0, sequence // BLOCK_CLIPS)

    @classmethod
    def of_frame(cls, sensor_id: int, time: float, sequence: int) -> Self:
        return cls(sensor_id, 0, int(time // PERIOD), sequence // BLOCK_CLIPS)


KEY = tuple(clip_blocks.c[Key._fields])

PLAIN = and_(
    clips.c.codec == "digest",
    ~clips.c.pending,
    clips.c.bytes > 0,
    clips.c.verdict.is_not(None),
    or_(*(clips.c.verdict == each.value for each in VERDICT_BITS)),
    *(column.is_(None) for column in clips.c["alarm_id", "laeq", "label", "latitude"]),
    *(~exists().where(table.c.clip_id == clips.c.id) for table in (replays, corrections)),
)
"""Alarms, surveys and maps are of other clips, and so need to read only rows."""


def _of_its_stream(table: FromClause, end: ColumnElement[int]) -> ColumnElement[int]:
    """A least or greatest value comes from the index. For an `EXISTS`, PostgreSQL may scan the table."""
    same = table.c.sensor_id == clips.c.sensor_id, table.c.stream == clips.c.stream
    return select(end).where(*same).correlate(clips).scalar_subquery()


_OTHER = clips.alias("other")
_LAST_SEQUENCE = _of_its_stream(_OTHER, func.max(_OTHER.c.sequence))
IS_FOLLOWED = clips.c.sequence < _LAST_SEQUENCE
"""A stream's last clip stays a row. It shows whose stream that is, and where an undated clip is to follow."""
IS_FRAME = and_(
    exists().where(sensors.c.id == clips.c.sensor_id, sensors.c.dev_eui.is_not(None)).correlate(clips),
    clips.c.sensor_time == clips.c.time,
    _of_its_stream(_OTHER, func.min(_OTHER.c.sequence)) == _LAST_SEQUENCE,
    _of_its_stream(clip_blocks, func.min(clip_blocks.c.period)).is_(None),
)
"""A LoRaWAN device's dated clip that is alone in its stream."""

_FIRST = bindparam("number", type_=BigInteger) * BLOCK_CLIPS
_LOOSE = select(clips).where(clips.c.sensor_id == bindparam("sensor_id"), PLAIN)
_LOOSE = _LOOSE.where(clips.c.sequence.between(_FIRST, _FIRST + (BLOCK_CLIPS - 1)))
_IN_STREAM = Prepared(_LOOSE.where(clips.c.stream == bindparam("stream"), IS_FOLLOWED))
_FRAMES = Prepared(
    _LOOSE.where(clips.c.time >= bindparam("since"), clips.c.time < bindparam("until"), IS_FRAME)
    .order_by(clips.c.time)
    .limit(bindparam("most"))
)


def loose_clips(connection: Connection, key: Key, most: int) -> list[Clip]:
    """The rows that belong in this block. Frames can be more than `BLOCK_CLIPS`, if a counter starts over."""
    if not key.period:
        return _IN_STREAM.all(connection, key._asdict())
    within = {"since": key.period * PERIOD, "until": (key.period + 1) * PERIOD, "most": most}
    return _FRAMES.all(connection, key._asdict() | within)
