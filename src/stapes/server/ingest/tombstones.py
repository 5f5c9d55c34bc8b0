"""A bit for each clip that retention has deleted or emptied, so that it is not taken a second time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Insert, bindparam, case, select, update

from stapes.server.db.database import upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, contacts, deleted_clips, signed
from stapes.server.ingest.contacts import Contact
from stapes.server.ingest.validation import Admitted, is_credible

COLUMNS = clips.c["sensor_id", "stream", "sequence", "time"]
_BLOCK = 63
_BITS = Prepared(
    select(deleted_clips.c.bits).where(*(key == bindparam(key.name) for key in deleted_clips.primary_key))
)
_LATER = case(
    (contacts.c.deleted_until > bindparam("until"), contacts.c.deleted_until), else_=bindparam("until")
)
_ADVANCE = Prepared(
    update(contacts).where(contacts.c.sensor_id == bindparam("sensor")).values(deleted_until=_LATER)
)


def _merging(dialect: str) -> Insert:
    adding = upsert(dialect, deleted_clips)
    merged = {"bits": deleted_clips.c.bits.bitwise_or(adding.excluded.bits)}
    return adding.on_conflict_do_update(index_elements=list(deleted_clips.primary_key), set_=merged)


_MERGE = Prepared(_merging)


def remember(connection: Connection, rows: Iterable[Sequence[Any]]) -> None:
    """Rows that begin with `COLUMNS`. It locks their sensors' contacts, so that none arrives meanwhile."""
    blocks: dict[tuple[int, int, int], int] = defaultdict(int)
    latest: dict[int, float] = defaultdict(float)
    for sensor_id, stream, sequence, time, *_ in rows:
        block, bit = divmod(sequence, _BLOCK)
        blocks[sensor_id, stream, block] |= 1 << bit
        latest[sensor_id] = max(latest[sensor_id], time)
    _ADVANCE.run(connection, *({"sensor": key, "until": until} for key, until in sorted(latest.items())))
    names = deleted_clips.c.keys()
    _MERGE.run(connection, *(dict(zip(names, (*key, bits), strict=True)) for key, bits in blocks.items()))


def not_deleted(
    connection: Connection, contact: Contact, admitted: Sequence[Admitted], now: float
) -> Sequence[Admitted]:
    """A clip that is dated after all the deleted ones needs no look-up."""
    if (until := contact.deleted_until) is None:
        return admitted
    found: dict[tuple[int, int], int] = {}

    def is_deleted(clip: Admitted) -> bool:
        record = clip.record
        if is_credible(record.time, now) and (record.time or 0) > until:
            return False
        stream, (block, bit) = signed(record.stream), divmod(record.sequence, _BLOCK)
        if (stream, block) not in found:
            row = _BITS.first(connection, {"sensor_id": contact.sensor_id, "stream": stream, "block": block})
            found[stream, block] = row.bits if row else 0
        return bool(found[stream, block] >> bit & 1)

    return [clip for clip in admitted if not is_deleted(clip)]
