"""A sensor's score over time, and its bytes a day."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import find_clips
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import alarms, hours
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.charts.time_ranges import History, SpanName
from stapes.server.web.dashboard.local_time import Clock
from stapes.server.web.dashboard.rendering import counted
from stapes.util.units import DAY, HOUR

LATEST_CLIPS = 200
MOST_CLIPS = 2_000
"""A span with more clips is drawn from the hourly sums."""
TRAFFIC_DAYS = 14
MOST_ALARMS = 200


class Trend(NamedTuple):
    plot: Plot | None
    """None if no clip of the span has a score."""
    caption: str


class Traffic(NamedTuple):
    plot: Plot
    unit: str
    bytes_a_day: float
    clips_a_day: float
    days: int
    """The whole days of which those two are the mean. If there is none, they are the totals so far."""


def score_trend(
    connection: Connection, sensor_id: int, history: History, span: SpanName, clock: Clock
) -> Trend:
    if span == "latest":
        # Evenly spaced, since a folder's recordings may all bear one time.
        rows = find_clips(connection, sensor_id, LATEST_CLIPS)[::-1]
        if not rows:
            return Trend(None, "Its clips have been deleted. The longer spans show their hourly sums.")
        places = range(len(rows))
        labelled = places[:: len(rows) // 6 + 1]
        moments = [clock.local(rows[at].time) for at in labelled]
        is_long = rows[-1].time - rows[0].time > DAY
        labels = (f"{each.day} {each:%b}" if is_long else f"{each:%H:%M}" for each in moments)
        ticks = list(zip(labelled, labels, strict=True))
        plot = _by_clip(rows, places, Axis(-1, len(rows), ticks))
        period = _period(rows[0].time, rows[-1].time, clock)
        return Trend(plot, f"The latest {counted(len(rows), 'clip')}, in order, {period}.")

    start, end = history.window(span, clock.now)
    own = hours.c.sensor_id == sensor_id
    summed = connection.scalar(select(func.sum(hours.c.clips)).where(own, hours.c.hour >= start)) or 0
    if (
        start > history.deleted_until
        and summed <= MOST_CLIPS
        and len(rows := find_clips(connection, sensor_id, MOST_CLIPS + 1, ClipFilter(since=start))[::-1])
        <= MOST_CLIPS
    ):
        plot = _by_clip(rows, [row.time for row in rows], Axis(start, end, clock.ticks(start, end)))
        caption = f"Each clip {_period(start, end, clock)}."
    else:
        step, name = (HOUR, "hour") if end - start <= 31 * DAY else (DAY, "day (UTC)")
        plot = _by_step(connection, sensor_id, step, Axis(start, end, clock.ticks(start, end)))
        caption = f"By {name}, {_period(start, end, clock)}."
    if plot:
        recent = select(*alarms.c["started_at", "last_at"]).where(alarms.c.sensor_id == sensor_id)
        episodes = connection.execute(recent.order_by(alarms.c.id.desc()).limit(MOST_ALARMS))
        shown = ((first, last, plot.y.low, plot.y.high) for first, last in episodes if last >= start)
        plot.boxes("episode", shown, "alarm")
    return Trend(plot, caption)


def _period(start: float, end: float, clock: Clock) -> str:
    return f"from {clock.text(start)} to {clock.text(end)}"


def _score_plot(x: Axis, values: Sequence[float]) -> Plot:
    return Plot("Score against the threshold", x, Axis.covering(values).snug(values))


def _by_clip(rows: Sequence[Clip], places: Sequence[float], x: Axis) -> Plot | None:
    scored = [(at, row) for at, row in zip(places, rows, strict=True) if row.score is not None]
    if not scored:
        return None
    plot = _score_plot(
        x, [value for _, row in scored for value in (row.score, row.threshold, 1.1 * row.threshold)]
    )
    runs = [
        next(run) for _, run in groupby(((at, row.threshold) for at, row in scored), lambda pair: pair[1])
    ]
    edges = [x.low, *(at for at, _ in runs[1:]), x.high]
    plot.dots(
        "score", ((at, row.score) for at, row in scored if row.verdict != ClipVerdict.ANOMALY), "healthy clip"
    )
    plot.steps("threshold", zip(edges, edges[1:], (limit for _, limit in runs), strict=False), "threshold")
    taken = set()  # Of marks that would hide each other, one is drawn.
    for at, row in zip(places, rows, strict=True):
        if row.verdict in (ClipVerdict.ANOMALY, ClipVerdict.SILENT):
            height = plot.y.low if row.score is None else row.score
            cell = row.verdict, round(2 * plot.left(at)), round(plot.top(height) / 3)
            if cell not in taken:
                taken.add(cell)
                symbol, key = ("cross", "silent clip") if row.score is None else ("flag", "flagged clip")
                title = key if row.score is None else f"score {row.score:.1f}"
                plot.mark(symbol, (at, height), key, f"/clips/{row.id}", title)
    return plot


def _by_step(connection: Connection, sensor_id: int, step: int, x: Axis) -> Plot | None:
    bucket = (hours.c.hour // step).label("bucket")
    sums = func.sum(hours.c.scored), func.sum(hours.c.score_sum), func.sum(hours.c.threshold_sum)
    query = select(bucket, *sums, func.max(hours.c.score_max)).group_by("bucket").order_by("bucket")
    query = query.where(hours.c.sensor_id == sensor_id, hours.c.hour >= hour_of(x.low), hours.c.scored > 0)
    rows = [
        (at * step, (at + 1) * step, scores / int(count), limits / int(count), highest)
        for at, count, scores, limits, highest in connection.execute(query)
    ]
    if not rows:
        return None
    plot = _score_plot(
        x, [each for *_, mean, limit, top in rows for each in (mean, limit, 1.1 * limit, top or mean)]
    )
    reaches = ((start, end, mean, highest) for start, end, mean, _, highest in rows if highest is not None)
    plot.boxes("range", reaches, "up to the highest clip")
    plot.boxes("over", ((start, end, limit, mean) for start, end, mean, limit, _ in rows if mean > limit))
    plot.steps("score", ((start, end, mean) for start, end, mean, _, _ in rows), "mean score")
    plot.steps("threshold", ((start, end, limit) for start, end, _, limit, _ in rows), "threshold")
    return plot


def traffic(connection: Connection, sensor_id: int, history: History, clock: Clock) -> Traffic:
    """By the viewer's days, up to that of the last clip."""
    began, last = (clock.local(each).date() for each in (history.first, history.last))
    days = [last - timedelta(back) for back in reversed(range(TRAFFIC_DAYS))]
    since = hours.c.hour >= clock.midnight(days[0])
    sizes, counts = Counter[date](), Counter[date]()
    for row in connection.execute(
        select(*hours.c["hour", "bytes", "clips"]).where(hours.c.sensor_id == sensor_id, since)
    ):
        day = clock.local(row.hour).date()
        sizes[day] += row.bytes
        counts[day] += row.clips
    most = max(sizes.values(), default=0)
    unit, scale = ("MB", 1e6) if most >= 1e6 else ("kB", 1e3) if most >= 1e3 else ("bytes", 1)
    ticks = [(at + 0.5, f"{days[at].day} {days[at]:%b}") for at in range(1, TRAFFIC_DAYS, 3)]
    plot = Plot("Bytes a day", Axis(0, TRAFFIC_DAYS, ticks), Axis.covering([0, most / scale]))
    plot.bars("amount", ((at, at + 1, sizes[day] / scale) for at, day in enumerate(days) if sizes[day]))
    if whole := [day for day in days[:-1] if day > began]:
        means = (sum(each[day] for day in whole) / len(whole) for each in (sizes, counts))
        return Traffic(plot, unit, next(means), next(means), len(whole))
    return Traffic(plot, unit, sizes.total(), counts.total(), 0)
