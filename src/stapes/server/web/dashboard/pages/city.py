"""One day or one hour of all places: their levels, and what was heard."""

import math
from collections import defaultdict
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import ColumnElement, Connection, func, select

from stapes.server.db.schema import AnyRow, quarter_sounds, quarters, sensors
from stapes.server.survey import totals
from stapes.server.survey.totals import LevelSums
from stapes.server.web.dashboard.charts import soundscape
from stapes.server.web.dashboard.charts.soundscape import MOST_LABELS, Share
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import Clock, Day, Viewer
from stapes.server.web.dashboard.paging import Page, natural, search_words
from stapes.server.web.dashboard.rendering import relinked, render
from stapes.server.web.dependencies import Db, Reader
from stapes.util.units import DAY, HOUR

router = APIRouter(include_in_schema=False)

Order = Literal["share", "level", "name"]
Hour = Annotated[int | None, Query(ge=0, le=1e11)]

# A place needs both to be ranked. A LoRaWAN sensor's clip in each quarter hour is 1% of the time.
_LEAST_COVERAGE, _LEAST_SECONDS = 0.005, 30


@router.get("/sounds")
def city(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    day: Day = None,
    hour: Hour = None,
    label: str = "",
    q: str = "",
    order: Order = "share",
    page: int = 1,
) -> Response:
    with db.read() as connection:
        start, end = window = _window(connection, day, hour, clock)
        shown_day, today = clock.local(end - 1).date(), clock.local(clock.now).date()
        values: dict[str, Any] = {"start": start, "end": end, "day": day, "hour": hour, "label": label}
        values |= {"q": q, "order": order, "total": None, "today": today, "earlier": shown_day - timedelta(1)}
        values["later"] = shown_day + timedelta(1) if shown_day < today else None
        values["opened_day"] = shown_day if day or hour else None
        within = quarters.c.start.between(start, end - 1)
        named_within = quarter_sounds.c.start.between(start, end - 1)
        of_all = quarters.c.sensor_id.in_(select(sensors.c.id))  # So that it reads only the index of sums.
        if heard := totals.heard_by(connection, quarters.c.sensor_id, of_all, within):
            total, x = totals.total_of(heard.values()), Axis(start, end, clock.ticks(start, end))
            places = _places(connection, heard, q, named_within, label)
            heard |= {row.id: heard[row.id].all_triggered() for row in places if row.triggered}
            coverage = {row.id: soundscape.coverage(heard[row.id], window, clock) for row in places}
            scant = {
                each
                for each, share in coverage.items()
                if share < _LEAST_COVERAGE or heard[each].all_seconds < _LEAST_SECONDS
            }
            listed = Page.of(_ordered(places, heard, scant, order), page)
            ids = [row.id for row in listed.items]
            values |= {"total": total, "page": listed, "heard": heard, "coverage": coverage, "scant": scant}
            values |= {
                "shares": None,
                "labels": _labels(connection, total, named_within),
                "strips": _strips(connection, ids, x, clock),
                "loudest": totals.loudest_clips(connection, quarters.c.sensor_id.in_(ids), within),
                "commonest": soundscape.commonest(
                    connection, quarter_sounds.c.sensor_id, quarter_sounds.c.sensor_id.in_(ids), named_within
                ),
            }
            if total.share is not None and not hour:
                by_hour = totals.heard_by(connection, totals.hour_from(start), of_all, within)
                values["shares"] = soundscape.share_plot(
                    by_hour, x, lambda at: relinked(request, hour=at, page=None), clock
                )
    return render(request, caller, "city.html", **values)


def _window(connection: Connection, day: date | None, hour: int | None, clock: Clock) -> tuple[int, int]:
    """An hour, a day, or else the 24 hours up to the latest clip of a place."""
    if hour:
        return clock.hour_of(hour), clock.hour_of(hour) + HOUR
    if day:
        return clock.whole_day(day)
    end = clock.hour_of(connection.scalar(select(func.max(quarters.c.start))) or clock.now) + HOUR
    return end - DAY, end


def _places(
    connection: Connection, heard: dict[int, LevelSums], query: str, within: ColumnElement[bool], label: str
) -> list[AnyRow]:
    """The sensors whose names match, and which heard the label if there is one."""
    chosen = select(*sensors.c["id", "name", "calibration", "triggered", "classifier_id"])
    if label:
        hearing = select(quarter_sounds.c.sensor_id).where(within, quarter_sounds.c.label == label)
        chosen = chosen.where(sensors.c.id.in_(hearing))
    words, rows = search_words(query), connection.execute(chosen)
    return [row for row in rows if row.id in heard and all(word in row.name.casefold() for word in words)]


def _ordered(
    places: list[AnyRow], heard: dict[int, LevelSums], scant: set[int], order: Order
) -> list[AnyRow]:
    """Whatever does not compare comes last: little sound, triggered sound, and uncalibrated levels."""

    def key(row: AnyRow) -> tuple[object, ...]:
        own = heard[row.id]
        if order == "share":
            return row.id in scant or not own.seconds, own.share is None, -(own.share or 0)
        quietness = math.inf if own.laeq is None else -own.laeq - (row.calibration or 0)
        return row.id in scant or not own.seconds, row.calibration is None, quietness

    by_name = sorted(places, key=lambda row: natural(row.name))
    return by_name if order == "name" else sorted(by_name, key=key)


def _labels(connection: Connection, total: LevelSums, within: ColumnElement[bool]) -> list[Share]:
    """Summed by quarter first, which needs only the index and no sort. Levels do not add across sensors."""
    label = quarter_sounds.c.label
    each = select(label, func.sum(quarter_sounds.c.seconds).label("seconds")).where(within, label != "")
    sums = each.group_by(quarter_sounds.c.start, label).subquery()
    seconds = func.sum(sums.c.seconds)
    query = select(sums.c.label, seconds).group_by(sums.c.label).order_by(seconds.desc(), sums.c.label)
    rows = connection.execute(query.limit(MOST_LABELS))
    return [Share(name, time / total.named_seconds, None) for name, time in rows]


def _strips(connection: Connection, ids: list[int], x: Axis, clock: Clock) -> dict[int, Plot]:
    start, end, span = int(x.low), int(x.high), 1 << 20
    key = quarters.c.sensor_id * span + (totals.hour_from(start) - start)
    own = quarters.c.sensor_id.in_(ids), quarters.c.start.between(start, end - 1)
    by_sensor: dict[int, dict[int, LevelSums]] = defaultdict(dict)
    for place, heard in totals.heard_by(connection, key.label("place"), *own).items():
        by_sensor[place // span][start + place % span] = heard
    return {each: soundscape.share_plot(by_sensor[each], x, None, clock) for each in ids}
