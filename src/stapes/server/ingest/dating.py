"""The time of each arriving clip: its own if that is credible, or else one that keeps the order."""

from collections.abc import Sequence
from operator import itemgetter

from sqlalchemy import Connection, bindparam, select

from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, sensors
from stapes.server.ingest.validation import Admitted, is_credible
from stapes.signal.rungs import MAX_CLIP_SECONDS

_LATEST_UNDATED = Prepared(
    select(clips.c.time, clips.c.seconds, clips.c.received_at)
    .where(
        clips.c.sensor_id == bindparam("sensor"),
        clips.c.time.between(bindparam("since"), bindparam("now")),
        clips.c.sensor_time.is_distinct_from(clips.c.time),
    )
    .order_by(clips.c.time.desc(), clips.c.id.desc())
    .limit(1)
)
_ADDED = select(sensors.c.created_at).where(sensors.c.id == bindparam("sensor"))


def dated(
    connection: Connection, sensor_id: int, admitted: Sequence[Admitted], now: float
) -> list[tuple[float, Admitted]]:
    """Each clip with its time, in the order in which to score them: by time if all tell theirs.

    Streams without times follow one another and end `now`. If they would then reach back past earlier such
    clips, or to before the sensor was added, they are drawn closer together.
    """
    undated = [clip for clip in admitted if not is_credible(clip.record.time, now)]
    if not undated:
        return sorted([(clip.record.time or 0, clip) for clip in admitted], key=itemgetter(0))
    origins, span = _end_to_end(undated)
    first = now - span
    asked = {"sensor": sensor_id, "since": first - MAX_CLIP_SECONDS, "now": now}
    if before := _LATEST_UNDATED.first(connection, asked):
        first = max(first, min(before.time + before.seconds, before.received_at, now))
    if len(undated) > 1:  # A lone clip is live, and may well have begun before its sensor was added.
        first = max(first, min(connection.scalar(_ADDED, {"sensor": sensor_id}) or 0, now))
    scale = (now - first) / span
    timed = []
    for clip in admitted:
        told = clip.record.time if is_credible(clip.record.time, now) else None
        timed.append((told or first + scale * (origins[clip.record.stream] + clip.record.start), clip))
    return timed


def _end_to_end(undated: list[Admitted]) -> tuple[dict[int, float], float]:
    """Where each stream's second 0 lies on one axis that begins with the first clip, and where that ends."""
    extents: dict[int, tuple[float, float]] = {}
    for record, _, seconds in undated:
        start, end = extents.get(record.stream, (record.start, 0))
        extents[record.stream] = min(start, record.start), max(end, record.start + seconds)
    origins, span = {}, 0.0
    for stream, (start, end) in extents.items():
        origins[stream] = span - start
        span += end - start
    return origins, span
