"""Applies the retention, step by step.

Blocks go first. It then walks the rows in the order of their arrival, once to delete them and once to empty
those that hold sound. It passes over rows that are not yet scored, and comes back for them every hour.
"""

from itertools import accumulate

from sqlalchemy import ColumnElement, Connection, case, delete, func, select, true, update

from stapes.server.db.blocks.grouping import KEY, Key
from stapes.server.db.blocks.lookup import clips_in
from stapes.server.db.blocks.packing import rewrite, unpack
from stapes.server.db.database import Database
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import AnyRow, alarms, clip_blocks, clips, replays, set_aside
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.ingest import tombstones
from stapes.server.storage.retention import DISPENSABLE, FACT, HOLDS_SOUND, old_replays, retention_of, revisit
from stapes.server.storage.stored_facts import read_fact, write_fact
from stapes.server.storage.upkeep import STEP_BLOCKS, STEP_ROWS, lock_sensors, stepping
from stapes.util.units import DAY

STEP_BYTES = 4_000_000
_WAITS = clips.c.verdict == ClipVerdict.WAITING
_EMPTY = update(clips).values(
    packet=b"",
    bytes=0,
    verdict=case((_WAITS, ClipVerdict.HEARD.value), else_=clips.c.verdict),
    reason=case((_WAITS, "its sound was deleted before a model could hear it"), else_=clips.c.reason),
)


class Pruner:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_in_log = True
        """Whether SQLite's log may hold what was deleted, as it may after a crash."""

    def step(self, now: float) -> bool:
        """Whether more may be left."""
        with self._database.read() as connection:
            cutoffs = retention_of(connection).cutoffs(now)
        if not any(cutoffs):
            return False
        has_worked = True
        with stepping(self._database) as connection:
            has_worked = _delete_packed(connection, cutoffs[0], now) or _step(connection, now)
        has_worked = has_worked or _delete_loose_sound(self._database, *cutoffs)
        self._is_in_log = has_worked or (self._is_in_log and not self._database.empty_log())
        return has_worked


def _delete_packed(connection: Connection, cutoff: float, now: float) -> bool:
    oldest = select(*KEY).where(clip_blocks.c.first_arrival < cutoff).order_by(clip_blocks.c.first_arrival)
    if not (keys := sorted(Key(*row) for row in connection.execute(oldest.limit(STEP_BLOCKS)))):
        return False
    lock_sensors(connection, (key.sensor_id for key in keys))
    read_fact(connection, FACT, lock=True)
    cutoff, _ = retention_of(connection).cutoffs(now)
    for key in keys:
        worst = select(alarms.c.clip_id).where(alarms.c.sensor_id == key.sensor_id)
        unpack(connection, key, set(connection.scalars(worst)))
        held = clips_in(connection, key)
        tombstones.remember_packed(connection, key, [clip for clip in held if clip.received_at < cutoff])
        rewrite(connection, key, [clip for clip in held if clip.received_at >= cutoff])
    return True


def _step(connection: Connection, now: float) -> bool:
    stored = read_fact(connection, FACT, lock=True)  # A new choice waits.
    of_clips, of_sound = retention_of(connection).cutoffs(now)
    reached, unscored = stored["reached"], stored.get("unscored")
    walks = [("clips", of_clips, _delete), ("sound", of_sound if of_sound > of_clips else 0, _empty)]
    for walk, cutoff, act in walks:
        if cutoff and (rows := _next_due(connection, reached[walk], cutoff, now, act is _delete)):
            last, pending = rows[-1].id, [row.id for row in rows if row.pending]
            passed = clips.c.id.between(reached[walk] + 1, last) & clips.c.id.not_in(pending)
            act(connection, passed & (clips.c.received_at < cutoff))
            if pending:
                unscored = unscored or {"id": pending[0], "hour": hour_of(now)}
                unscored["id"] = min(unscored["id"], pending[0])
            write_fact(connection, FACT, stored | {"reached": reached | {walk: last}, "unscored": unscored})
            return True
    if not unscored or unscored["hour"] == hour_of(now):
        return False
    write_fact(connection, FACT, stored | {"unscored": None})
    revisit(connection, unscored["id"])
    return True


def _next_due(
    connection: Connection, after: int, cutoff: float, now: float, is_deleting: bool
) -> list[AnyRow]:
    """The rows of the next step. An arrival in the far future holds up none."""
    following = select(*clips.c["id", "received_at", "pending", "bytes"]).where(clips.c.id > after)
    blocks = select(clip_blocks.c.first_id).where(clip_blocks.c.first_arrival < now + DAY)
    oldest = blocks.order_by(clip_blocks.c.first_arrival).limit(1)
    if is_deleting and (packed := connection.scalar(oldest)):  # Its clips are young, and may yet become rows.
        following = following.where(clips.c.id < packed)
    due, size = [], 0
    for row in connection.execute(following.order_by(clips.c.id).limit(STEP_ROWS)).all():
        if cutoff <= row.received_at < now + DAY or size > STEP_BYTES:
            break
        due.append(row)
        size += row.bytes
    return due


def _delete(connection: Connection, due: ColumnElement[bool]) -> None:
    connection.execute(delete(clips).where(_doomed(connection, due, true())))


def _empty(connection: Connection, due: ColumnElement[bool]) -> None:
    connection.execute(_EMPTY.where(_doomed(connection, due, HOLDS_SOUND)))


def _doomed(
    connection: Connection, due: ColumnElement[bool], chosen: ColumnElement[bool]
) -> ColumnElement[bool]:
    """Their sensors are locked first, so that none is corrected between the choice and its deletion."""
    if connection.dialect.name != "sqlite":
        lock_sensors(connection, connection.scalars(select(clips.c.sensor_id).where(due, chosen)))
    rows = connection.execute(select(*tombstones.COLUMNS, clips.c.id).where(due, chosen, DISPENSABLE)).all()
    tombstones.remember(connection, rows)
    return clips.c.id.in_([row.id for row in rows])


def _delete_loose_sound(database: Database, of_clips: float, of_sound: float) -> bool:
    """Replays, and what was set aside, which may be a recording. A LoRaWAN frame may yet become a clip."""
    cutoff = case((set_aside.c.device.is_(None), of_sound), else_=of_clips)
    aside = select(set_aside.c.id).where(set_aside.c.received_at < cutoff)
    for data, old in ((replays.c.packet, old_replays(of_sound)), (set_aside.c.data, aside)):
        with database.read() as connection:  # No index serves this search, so it holds no lock.
            rows = connection.execute(old.add_columns(func.length(data)).limit(STEP_ROWS)).all()
        if rows:
            sizes_before = accumulate((size for _, size in rows), initial=0)
            ids = [row[0] for row, size in zip(rows, sizes_before, strict=False) if size <= STEP_BYTES]
            with database.write() as connection:
                connection.execute(delete(data.table).where(old.selected_columns[0].in_(ids)))
            return True
    return False
