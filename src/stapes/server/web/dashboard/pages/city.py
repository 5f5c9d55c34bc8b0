"""One day of named sounds, across all sensors."""

import math
from collections import defaultdict
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator
from sqlalchemy import Connection, func, select

from stapes.errors import SettingError
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import AnyRow, hour_labels, hours, sensors
from stapes.server.web.dashboard.charts import soundscape
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import DAY, HOUR, Clock, Viewer
from stapes.server.web.dashboard.paging import Page, natural, search_words
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader

router = APIRouter(include_in_schema=False)

Day = Annotated[date | None, BeforeValidator(lambda text: text or None), Query()]
Order = Literal["share", "level", "name"]


@router.get("/sounds")
def city(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    day: Day = None,
    q: str = "",
    order: Order = "share",
    page: int = 1,
) -> Response:
    with db.read() as connection:
        start, end = _window(connection, day, clock)
        shown_day = day or clock.local(end - HOUR).date()
        values: dict[str, Any] = {
            "start": start,
            "end": end,
            "day": day,
            "q": q,
            "order": order,
            "total": None,
        }
        values |= {
            "earlier": shown_day - timedelta(1),
            "later": shown_day + timedelta(1) if end < clock.now else None,
        }
        within = hours.c.hour.between(start, end - 1)
        # The + keeps SQLite on the index of hours: to save a sort, it would walk all of every sensor's.
        if by_sensor := soundscape.heard_by(connection, hours.c.sensor_id + 0, within):
            total, x = soundscape.total_of(by_sensor.values()), Axis(start, end, clock.ticks(start, end))
            share = func.sum(hours.c.related_seconds) / func.sum(hours.c.named_seconds)
            by_hour = select(hours.c.hour, share).where(within, hours.c.named > 0).group_by(hours.c.hour)
            named_within = hour_labels.c.hour.between(start, end - 1)
            listed = Page.of(_ordered(connection, by_sensor, q, order), page)
            ids = [row.id for row in listed.items]
            values |= {
                "total": total,
                "shares": soundscape.share_plot(connection.execute(by_hour), x) if total.sorted else None,
                "labels": soundscape.city_labels(connection, total, named_within),
                "page": listed,
                "heard": by_sensor,
                "strips": _strips(connection, ids, x),
                "commonest": soundscape.commonest(
                    connection, hour_labels.c.sensor_id, hour_labels.c.sensor_id.in_(ids), named_within
                ),
            }
    return render(request, caller, "city.html", **values)


def _window(connection: Connection, day: date | None, clock: Clock) -> tuple[int, int]:
    """The whole hours of a day, or else the 24 up to the latest named clip."""
    if day is None:
        latest = connection.scalar(select(func.max(sensors.c.clip_time)).where(sensors.c.label.is_not(None)))
        end = hour_of(latest or clock.now) + HOUR
        return end - DAY, end
    if not 1999 <= day.year < 3000:
        raise SettingError(f"there are no clips from the year {day.year}")
    start, end = (math.ceil(clock.midnight(each) / HOUR) * HOUR for each in (day, day + timedelta(1)))
    return start, max(end, start + HOUR)


def _ordered(
    connection: Connection, heard: dict[int, soundscape.Heard], query: str, order: Order
) -> list[AnyRow]:
    def loudness(row: AnyRow) -> tuple[bool, float]:
        """Levels against full scale do not compare with sound pressure, so they come after."""
        level = heard[row.id].level
        return row.calibration is None, math.inf if level is None else -level - (row.calibration or 0)

    words = search_words(query)
    rows = connection.execute(select(*sensors.c["id", "name", "calibration"]))
    found = [row for row in rows if row.id in heard and all(word in row.name.casefold() for word in words)]
    found.sort(key=lambda row: natural(row.name))
    if order == "share":
        found.sort(key=lambda row: -heard[row.id].share)
    elif order == "level":
        found.sort(key=loudness)
    return found


def _strips(connection: Connection, ids: list[int], x: Axis) -> dict[int, Plot]:
    query = select(hours.c.sensor_id, hours.c.hour, hours.c.related_seconds / hours.c.named_seconds)
    query = query.where(
        hours.c.sensor_id.in_(ids), hours.c.hour.between(x.low, x.high - 1), hours.c.named > 0
    )
    shares = defaultdict(list)
    for sensor_id, hour, share in connection.execute(query):
        shares[sensor_id].append((hour, share))
    return {sensor_id: soundscape.share_plot(shares[sensor_id], x) for sensor_id in ids}
