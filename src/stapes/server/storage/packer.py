"""Packs plain digests into blocks. It walks the clips in the order of their arrival."""

from sqlalchemy import Connection, case, func, select

from stapes.server.db.blocks.grouping import BLOCK_CLIPS, IS_FOLLOWED, IS_FRAME, PLAIN, Key
from stapes.server.db.blocks.packing import pack
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, clips, sensors
from stapes.server.storage.stored_facts import read_fact, write_fact
from stapes.server.storage.upkeep import STEP_BLOCKS, STEP_ROWS, lock_sensors, stepping
from stapes.util.units import DAY

_FACT = "packing"
"""The id that the walk has reached."""
_IN_STREAM, _FRAME = 1, 2
# Phones' clips are looked up across their links, and so stay rows.
_FOLLOWING = (
    select(
        *clips.c["id", "received_at", "pending", "sensor_id", "stream", "sequence", "time"],
        case((~PLAIN | (sensors.c.kind == "phone"), 0), (IS_FOLLOWED, _IN_STREAM), (IS_FRAME, _FRAME)).label(
            "kind"
        ),
    )
    .join(sensors)
    .order_by(clips.c.id)
    .limit(STEP_ROWS)
)


def pack_some(database: Database, now: float) -> bool:
    """One short step. Says whether more may be left."""
    with database.read() as connection:
        reached = read_fact(connection, _FACT) or 0
        due, last = _due(connection, reached, now)
    if last == reached:
        return False
    with stepping(database) as connection:
        lock_sensors(connection, (key.sensor_id for key in due))
        for key in sorted(due):
            pack(connection, key)
        write_fact(connection, _FACT, last)
    return True


def _due(connection: Connection, reached: int, now: float) -> tuple[set[Key], int]:
    """The next blocks to pack, and the id that the walk then has reached.

    A row waits for the rest of its block: until so many have come that each sensor could fill one, or a day.
    """
    fleet = connection.execute(select(func.count()).select_from(sensors)).scalar_one()
    followed = (connection.scalar(select(func.max(clips.c.id))) or 0) - BLOCK_CLIPS * fleet
    due: set[Key] = set()
    with connection.execute(_FOLLOWING.where(clips.c.id > reached)) as rows:  # Most steps read only a few.
        for row in rows:
            if abs(now - row.received_at) < DAY and (row.pending or row.id > followed):
                break
            if key := _key_of(row):
                if key not in due and len(due) == STEP_BLOCKS:
                    break
                due.add(key)
            reached = row.id
    return due, reached


def _key_of(row: AnyRow) -> Key | None:
    if row.kind == _IN_STREAM:
        return Key.in_stream(row.sensor_id, row.stream, row.sequence)
    return Key.of_frame(row.sensor_id, row.time, row.sequence) if row.kind == _FRAME else None
