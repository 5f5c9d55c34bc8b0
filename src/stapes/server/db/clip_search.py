"""Finding a sensor's clips, whether they are rows or packed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from operator import attrgetter
from typing import Any, Literal

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Select,
    bindparam,
    case,
    func,
    literal_column,
    or_,
    select,
    tuple_,
)

from stapes.codecs.container import Record
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.blocks.grouping import KEY, VERDICT_BITS, Key
from stapes.server.db.blocks.lookup import clips_in, packed_clip
from stapes.server.db.clip_filter import CONDITIONS, ClipFilter
from stapes.server.db.database import snapshot
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clip_blocks, clips, contacts, unsigned
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import NotFoundError

Order = Literal["newest", "oldest", "score"]

SMALL_PACKET = case((clips.c.bytes <= 2_048, clips.c.packet)).label("packet")
"""Null for a large one, which is read only when it is needed."""
_FIRST_BLOCKS = 12
_PACKINGS = Prepared(select(contacts.c.packings).where(contacts.c.sensor_id == bindparam("sensor")))


_EVERY = ClipFilter()


def find_clips(
    connection: Connection,
    sensor_id: int,
    count: int,
    chosen: ClipFilter = _EVERY,
    order: Order = "newest",
    after: tuple[float, int] | None = None,
    whole: bool = False,
    only: tuple[str, ...] = (),
) -> list[Clip]:
    """The first so many, or those that follow the `sort_key` a clip. By score, the highest come first.

    Unless they are to be `whole`, they have only a `SMALL_PACKET`. With `only`, a row has just those columns
    and its `sort_key`, which is much quicker to read.
    """
    given = chosen.given
    verdicts = None if chosen.verdicts is None else frozenset(chosen.verdicts)
    shape = tuple(given), order, after is not None
    value, clip_id = after or (0, 0)
    values = given | {"sensor": sensor_id, "value": value, "clip": clip_id}
    wanted = sum(bit for each, bit in VERDICT_BITS.items() if verdicts is None or each in verdicts)
    may_be_packed = wanted and given.keys().isdisjoint(["label", "source", "alarm"])

    def search(connection: Connection, has_blocks: bool) -> list[Clip]:
        found = _rows(*shape, verdicts, whole, only).all(connection, values | {"count": count})
        if not (has_blocks and may_be_packed):
            return found
        listed = _listed(connection, _blocks(*shape), values | {"wanted": wanted})
        return _with_packed(connection, found, listed, count, chosen, order, after)

    packings = _PACKINGS.first(connection, {"sensor": sensor_id})
    found = search(connection, has_blocks=bool(packings and packings[0]))
    if packings == _PACKINGS.first(connection, {"sensor": sensor_id}):
        return found
    with snapshot(connection) as still:  # Clips have moved meanwhile, and may go on moving for hours.
        return search(still, has_blocks=True)


def every_clip(
    connect: Callable[[], AbstractContextManager[Connection]],
    sensor_id: int,
    at_once: int,
    chosen: ClipFilter = _EVERY,
) -> Iterator[list[Clip]]:
    """Oldest first, in pieces. Between them, a slow reader holds no connection and no snapshot."""
    after = None
    while True:
        with connect() as connection:
            some = find_clips(connection, sensor_id, at_once, chosen, "oldest", after)
        if some:
            yield some
        if len(some) < at_once:
            return
        after = sort_key("oldest")(some[-1])


def time_span(connection: Connection, sensor_id: int) -> tuple[float, float] | None:
    """Of the sensor's first and last clips."""
    columns = clips.c.time, *clip_blocks.c["first_time", "last_time"]
    own = [(column, column.table.c.sensor_id == sensor_id) for column in columns]
    each = [select(func.min(column)).where(its) for column, its in own]
    each += [select(func.max(column)).where(its) for column, its in own]
    times = connection.execute(select(*(query.scalar_subquery() for query in each))).one()
    return (min(known), max(known)) if (known := [time for time in times if time is not None]) else None


def sort_key(order: Order) -> Callable[[Clip], tuple[float, int]]:
    return attrgetter("score" if order == "score" else "time", "id")


def clip_by_id(connection: Connection, clip_id: int, whole: bool = False) -> Clip | None:
    query = select(*_columns(whole)).where(clips.c.id == clip_id)
    if not 0 < clip_id < 1 << 63:
        return None
    # It may become a row between the first two.
    return (
        connection.execute(query).first()
        or (packed_clip(connection, clip_id) or (None, None))[1]
        or connection.execute(query).first()
    )


def require_clip(connection: Connection, clip_id: int, whole: bool = False) -> Clip:
    if (clip := clip_by_id(connection, clip_id, whole)) is None:
        may_be_deleted = connection.scalar(select(func.max(contacts.c.deleted_until))) is not None
        cause = ": old clips are deleted, as this server's retention says" * may_be_deleted
        raise NotFoundError(f"there is no clip {clip_id}{cause}")
    return clip


def record_of(clip: Clip) -> Record:
    return Record(
        clip.packet, unsigned(clip.stream), clip.sequence, clip.sensor_time, clip.start, clip.seconds
    )


def _with_packed(
    connection: Connection,
    found: list[Clip],
    listed: Iterator[Any],
    count: int,
    chosen: ClipFilter,
    order: Order,
    after: tuple[float, int] | None,
) -> list[Clip]:
    """Opens the blocks in the order of the first clip that each may hold, until none can get a place."""
    place, rising = sort_key(order), order == "oldest"
    for *key, bound in listed:
        if len(found) == count and (bound > place(found[-1])[0] if rising else bound < place(found[-1])[0]):
            break
        packed = chosen.among(clips_in(connection, Key(*key)))
        if order == "score":
            packed = [clip for clip in packed if clip.score is not None]
        if after:
            packed = [clip for clip in packed if (place(clip) > after if rising else place(clip) < after)]
        found = sorted(found + packed, key=place, reverse=not rising)[:count]
    return found


def _listed(connection: Connection, query: Prepared, values: dict[str, Any]) -> Iterator[Any]:
    """Most searches end within the first few."""
    done, count = 0, _FIRST_BLOCKS
    while True:
        rows = query.all(connection, values | {"count": count})
        yield from rows[done:]
        if len(rows) < count:
            return
        done, count = count, 16 * count


def _columns(whole: bool) -> list[Any]:
    return [column if whole or column.name != "packet" else SMALL_PACKET for column in clips.c]


@cache
def _rows(
    given: tuple[str, ...],
    order: Order,
    follows: bool,
    verdicts: frozenset[ClipVerdict | None] | None,
    whole: bool,
    only: tuple[str, ...],
) -> Prepared:
    key: list[Any] = [clips.c.score if order == "score" else clips.c.time, clips.c.id]
    if "alarm" in given and order != "score":  # By arrival, as the index has them.
        del key[0]
    names = {*only, "id", "time", "score"}
    query = select(*(each for each in _columns(whole) if not only or each.name in names)).where(
        clips.c.sensor_id == bindparam("sensor"), *(CONDITIONS[name] for name in given)
    )
    if verdicts is not None:
        query = query.where(or_(*(clips.c.verdict == (each and each.value) for each in verdicts)))
    if order == "score":
        query = query.where(clips.c.score.is_not(None))
    if follows:
        after = tuple_(*[bindparam("value", type_=Double), bindparam("clip", type_=BigInteger)][-len(key) :])
        query = query.where(tuple_(*key) > after if order == "oldest" else tuple_(*key) < after)
    ordered = query.order_by(*(column if order == "oldest" else column.desc() for column in key))
    return Prepared(ordered.limit(bindparam("count")))


@cache
def _blocks(given: tuple[str, ...], order: Order, follows: bool) -> Prepared:
    return Prepared(partial(_listing, given=given, order=order, follows=follows))


def _listing(dialect: str, given: tuple[str, ...], order: Order, follows: bool) -> Select[Any]:
    """Each block's key, and the first time or score that it may hold."""
    times, scores = clip_blocks.c["first_time", "last_time"], clip_blocks.c["min_score", "max_score"]
    low, high = scores if order == "score" else times
    bound, other = (low, high) if order == "oldest" else (high, low)

    def compared(column: ColumnElement[Any]) -> ColumnElement[Any]:
        """SQLite would choose the other end's index, and then read and sort all the blocks that follow."""
        return column + 0 if column is other and dialect == "sqlite" else column

    conditions = {
        "since": compared(clip_blocks.c.last_time) >= bindparam("since"),
        "until": compared(clip_blocks.c.first_time) < bindparam("until"),
        "min_score": clip_blocks.c.max_score >= bindparam("min_score"),
        "max_score": clip_blocks.c.min_score <= bindparam("max_score"),
    }
    query = select(*KEY, bound).where(clip_blocks.c.sensor_id == bindparam("sensor"), bound.is_not(None))
    query = query.where(clip_blocks.c.verdicts.bitwise_and(bindparam("wanted")) > 0)
    query = query.where(*(conditions[name] for name in given if name in conditions))
    if follows:
        end = compared(other)
        query = query.where(end >= bindparam("value") if order == "oldest" else end <= bindparam("value"))
    # SQLite's indexes end in the rowid. If one gives only a part of the order, it may rather sort them all.
    ties: Sequence[ColumnElement[Any]] = [literal_column("rowid")] if dialect == "sqlite" else KEY[1:]
    ordered = query.order_by(*(each if order == "oldest" else each.desc() for each in (bound, other, *ties)))
    return ordered.limit(bindparam("count"))
