"""How far a machine's sound has moved from its first baseline, over all its life."""

from sqlalchemy import BigInteger, Connection, Double, cast, func, literal, select, text

from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.blocks.lookup import clips_in, keys_of
from stapes.server.db.clip_search import sort_key
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import alarms, clip_blocks, clips, hours
from stapes.server.web.dashboard.charts.scores import MOST_ALARMS, Trend
from stapes.server.web.dashboard.charts.svg import Axis, Plot, Point
from stapes.server.web.dashboard.charts.time_ranges import History
from stapes.server.web.dashboard.local_time import Clock
from stapes.util.units import HOUR, MINUTE

_LEAST_DB = 6
_POINTS = 400
"""A longer life is sampled at so many times, so that its length does not slow the page."""
_MOST_HOURS, _MOST_CLIPS = 100, 20_000
"""A longer or fuller life is drawn from the hourly sums, since each packed clip would have to be read."""

_FIRST = select(literal(0).label("number")).cte("places", recursive=True)
_PLACES = _FIRST.union_all(select(_FIRST.c.number + 1).where(_FIRST.c.number < _POINTS))


def life_trend(connection: Connection, sensor_id: int, history: History, clock: Clock) -> Trend | None:
    """None until a clip has been judged."""
    start, end = history.first, max(history.last, history.first + 5 * MINUTE)
    if end - start > _MOST_HOURS * HOUR or history.deleted_until or _is_full(connection, sensor_id):
        points, caption = _of_hours(connection, sensor_id, history), "Hourly means"
    else:
        points, caption = _of_clips(connection, sensor_id, history), "Clips"
    if not points:
        return None
    y = Axis.covering([0, *(trend for _, trend in points)], least_range=_LEAST_DB)
    plot = Plot("Trend in dB", Axis(start, end, clock.ticks(start, end)), y)
    spans = select(*alarms.c["started_at", "danger_at", "last_at"]).where(alarms.c.sensor_id == sensor_id)
    rows = connection.execute(spans.order_by(alarms.c.id.desc()).limit(MOST_ALARMS)).all()
    warnings = ((first, danger or last) for first, danger, last in rows)
    plot.boxes("warning", ((*span, y.low, y.high) for span in warnings), "warning")
    plot.boxes("episode", ((danger, last, y.low, y.high) for _, danger, last in rows if danger), "danger")
    plot.steps("threshold", [(start, end, 0)], "first baseline")
    plot.dots("score", points)
    return Trend(plot, f"{caption} from {clock.text(start)} to {clock.text(end)}.")


def _is_full(connection: Connection, sensor_id: int) -> bool:
    count = connection.scalar(select(func.sum(hours.c.clips)).where(hours.c.sensor_id == sensor_id))
    return bool(count and count > _MOST_CLIPS)


def _of_hours(connection: Connection, sensor_id: int, history: History) -> list[Point]:
    """From each place on, the first hour in which the machine ran."""
    first, later = hour_of(history.first), hours.alias("later")
    place = first + _PLACES.c.number * cast(hour_of(history.last) - first, BigInteger) // _POINTS
    ran = select(func.min(later.c.hour)).where(later.c.sensor_id == sensor_id, text("later.trend_clips > 0"))
    hour = ran.where(later.c.hour >= place).correlate(_PLACES).scalar_subquery()
    query = select(hours.c.hour, hours.c.trend_sum / hours.c.trend_clips).select_from(
        _PLACES.outerjoin(hours, (hours.c.sensor_id == sensor_id) & (hours.c.hour == hour))
    )
    return sorted({(at + HOUR / 2, mean) for at, mean in connection.execute(query) if at is not None})


def _of_clips(connection: Connection, sensor_id: int, history: History) -> list[Point]:
    """From each place to the next, the first clip of the running machine."""
    step, later = max(history.last - history.first, 1e-3) / _POINTS, clips.alias("later")
    place = history.first + cast(_PLACES.c.number, Double) * step - step / 2
    ran = select(later.c.id).where(later.c.sensor_id == sensor_id, later.c.trend.is_not(None))
    clip = ran.where(later.c.time.between(place, place + step)).order_by(later.c.time, later.c.id).limit(1)
    query = select(*clips.c["time", "id", "trend"]).select_from(
        _PLACES.outerjoin(clips, clips.c.id == clip.correlate(_PLACES).scalar_subquery())
    )
    found: list[Clip] = [row for row in connection.execute(query) if row.id]
    for key in keys_of(connection, clip_blocks.c.sensor_id == sensor_id):
        found += [clip for clip in clips_in(connection, key) if clip.trend is not None]
    found.sort(key=sort_key("newest"), reverse=True)
    firsts = {round((clip.time - history.first) / step): clip for clip in found}
    return sorted((clip.time, clip.trend) for clip in firsts.values())
