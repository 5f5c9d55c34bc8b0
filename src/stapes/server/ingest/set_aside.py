"""What arrived and could not become a clip. It is kept to be looked at, within limits."""

import hashlib
import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, func, select

from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import set_aside
from stapes.server.ingest.validation import SAMPLE_BYTES, Refused
from stapes.server.text import printable

HARMFUL = "the packet crashes or hangs its decoder, so it was set aside"
MOST_ROWS = 10_000
MOST_BYTES = 32 << 20
"""These two hold for each sensor. The devices that are no sensors share the second, and `MOST_STRAYS`."""
MOST_STRAYS = 100_000

_SIZE = func.length(set_aside.c.data)


def put_aside(
    connection: Connection, sensor_id: int | None, refused: Sequence[Refused], dev_eui: str | None = None
) -> None:
    """Bytes that were set aside before are not kept twice."""
    if not refused:
        return
    source = {"sensor_id": sensor_id, "dev_eui": dev_eui, "received_at": time.time()}
    rows = []
    for reason, data in refused:
        fingerprint = hashlib.sha256(f"{sensor_id} {dev_eui} ".encode() + data).hexdigest()
        rows.append({**source, "reason": printable(reason), "data": data, "fingerprint": fingerprint})
    connection.execute(upsert(connection, set_aside).on_conflict_do_nothing(), rows)
    if sum(len(data) for _, data in refused) > SAMPLE_BYTES:  # Less can wait for `trim_all`.
        _trim(connection, sensor_id)


def trim_all(database: Database) -> None:
    crowded = select(set_aside.c.sensor_id).group_by(set_aside.c.sensor_id)
    crowded = crowded.having((func.count() > MOST_ROWS) | (func.sum(_SIZE) > MOST_BYTES))
    with database.read() as connection:
        sensor_ids = connection.scalars(crowded).all()
    for sensor_id in sensor_ids:
        with database.write() as connection:
            _trim(connection, sensor_id)


def _trim(connection: Connection, sensor_id: int | None) -> None:
    """Keep the newest that fit. Harmful packets were clips, and so are kept for good."""
    its: ColumnElement[bool] = (set_aside.c.sensor_id == sensor_id) & (set_aside.c.reason != HARMFUL)
    newest_first = set_aside.c.id.desc()
    sums = select(
        set_aside.c.id,
        func.count().over(order_by=newest_first).label("rows"),
        func.sum(_SIZE).over(order_by=newest_first).label("bytes"),
    )
    running = sums.where(its).subquery()
    beyond = (running.c.rows > (MOST_ROWS if sensor_id else MOST_STRAYS)) | (running.c.bytes > MOST_BYTES)
    if last := connection.scalar(select(func.max(running.c.id)).where(beyond)):
        connection.execute(delete(set_aside).where(its, set_aside.c.id <= last))
