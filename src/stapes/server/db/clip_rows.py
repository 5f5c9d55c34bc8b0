"""Clips as scoring reads them, and what it writes back."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, Select, select, text

from stapes.server.db.clip_search import SMALL_PACKET
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, contacts
from stapes.server.db.sets import among, update_all
from stapes.server.db.verdicts import ClipVerdict
from stapes.tasks.monitor import Severity

SOUNDLESS = ("digest", "tags")
"""The codecs from whose packets no sound can be made. They also cost little to decode."""
MOST_CLIPS = 500
"""A sensor's batch takes at most this many clips, and of codecs that hold sound up to `MOST_SECONDS`."""
MOST_SECONDS = 120
GROUP_CLIPS = 2_000
"""The sensors that are scored together have at most this many."""


class Finding(Struct):
    """The columns of `schema.clips` that scoring fills."""

    verdict: ClipVerdict | None = None
    reason: str | None = None
    level: float | None = None
    score: float | None = None
    threshold: float | None = None
    model_id: int | None = None
    severity: Severity | None = None
    diagnosis: str | None = None
    trend: float | None = None
    laeq: float | None = None
    lafmax: float | None = None
    la90: float | None = None
    source: str | None = None
    label: str | None = None
    probability: float | None = None
    unknown: bool | None = None
    sound_group: str | None = None
    pollution: str | None = None
    classifier_id: int | None = None


class StoredClip(Struct):
    id: int
    time: float
    dated: bool
    """Whether `time` is the sensor's own."""
    received_at: float
    seconds: float
    codec: str
    packet: bytes
    before: Finding | None
    """What an earlier scoring found."""
    found: Finding


_FOUND = Finding.__struct_fields__
SELECTION = select(
    *clips.c["id", "time", "sensor_time", "received_at", "seconds", "codec"],
    SMALL_PACKET,
    *(clips.c[name] for name in _FOUND),
).limit(MOST_CLIPS)


def _pending(dialect: str, columns: Sequence[Any]) -> Select[Any]:
    """A flag on each clip, not a position: ids need not commit in order."""
    query = select(*columns, clips.c.sensor_id).where(text("pending"), among(dialect, clips.c.sensor_id))
    return query.order_by(clips.c.sensor_id, clips.c.id).limit(GROUP_CLIPS)


_PENDING = Prepared(partial(_pending, columns=list(SELECTION.selected_columns)))
_UP_TO_VERDICT = Prepared(partial(_pending, columns=list(SELECTION.selected_columns)[:8]))


def pending_rows(connection: Connection, sensor_ids: Sequence[int]) -> list[Any]:
    """For `one_batch`, in the order of their `sensor_id`. Few have been scored before, and have findings."""
    rows = _UP_TO_VERDICT.all(connection, {"ids": sensor_ids})
    return _PENDING.all(connection, {"ids": sensor_ids}) if any(row.verdict for row in rows) else rows


def one_batch(connection: Connection, rows: Iterable[Sequence[Any]]) -> list[StoredClip]:
    """As many rows of `SELECTION` as one batch takes."""
    taken, work = [], 0.0
    for row in rows:
        clip_id, time, sensor_time, received_at, seconds, codec, packet, verdict = row[:8]
        before = None if verdict is None else Finding(ClipVerdict(verdict), *row[8 : 7 + len(_FOUND)])
        packet = packet or packets_of(connection, [clip_id])[0]
        finding = copy(before) if before else Finding()
        taken.append(
            StoredClip(
                clip_id, time, time == sensor_time, received_at, seconds, codec, packet, before, finding
            )
        )
        work += 0 if codec in SOUNDLESS else max(seconds, 2)
        if work >= MOST_SECONDS:
            break
    return taken


def packets_of(connection: Connection, clip_ids: Sequence[int]) -> list[bytes]:
    """In the order of their arrival."""
    return list(
        connection.scalars(select(clips.c.packet).where(clips.c.id.in_(clip_ids)).order_by(clips.c.id))
    )


def deleted_until(connection: Connection, sensor_id: int) -> float | None:
    """The time of the sensor's latest clip that retention has deleted or emptied."""
    query = select(contacts.c.deleted_until).where(contacts.c.sensor_id == sensor_id)
    until: float | None = connection.scalar(query)
    return until


def save_findings(connection: Connection, scored: Sequence[StoredClip]) -> None:
    found = dict(zip(_FOUND, zip(*[astuple(clip.found) for clip in scored], strict=True), strict=False))
    update_all(
        connection, clips, {"id": [clip.id for clip in scored], "pending": [False] * len(scored), **found}
    )
