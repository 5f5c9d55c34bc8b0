"""The fleet, worst first, and its alarms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, func, select, text

from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import (
    AnyRow,
    Assessment,
    State,
    alarms,
    channels,
    clips,
    hours,
    sensors,
    set_aside,
    undelivered,
)
from stapes.server.fleet import coverage
from stapes.server.fleet.asset_filter import choices
from stapes.server.fleet.listing import LISTING, WITH_ALARM, WORST_FIRST
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.parameters import Assets, Before, OptionalId
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import Viewer
from stapes.server.web.dashboard.paging import PAGE_ROWS, Page, natural, search_words
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader, public_url
from stapes.tasks.monitor import Severity
from stapes.util.units import DAY, HOUR

router = APIRouter(include_in_schema=False)

ALARMS = select(alarms, sensors.c.name).join(sensors).order_by(alarms.c.id.desc())

_BACKLOG = 1_000
_EVERYONE = select(
    *sensors.c["id", "name", "dev_eui", "severity"],
    coverage.STATE,
    alarms.c.acknowledged_at,
    func.rank().over(order_by=WORST_FIRST).label("place"),
).select_from(WITH_ALARM)


@router.get("/")
def fleet(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    assets: Assets,
    q: str = "",
    state: State | Literal["danger", "warning", "notice"] | None = None,
    page: int = 1,
) -> Response:
    with db.read() as connection:
        everyone = connection.execute(_EVERYONE).all()
        if not everyone:
            return render(
                request, caller, "welcome.html", url=public_url(request), **_troubles(connection, clock.now)
            )
        chosen = assets.conditions(connection)
        found = connection.execute(_EVERYONE.where(*chosen)).all() if chosen else everyone
        for word in search_words(q):
            found = [row for row in found if word in f"{row.name} {row.dev_eui or ''}".casefold()]
        counts = Counter(each for row in found for each in _states(row))
        listed = Page.of(
            sorted((row for row in found if not state or state in _states(row)), key=_urgency), page
        )
        ids = [row.id for row in listed.items]
        rows = {row.id: row for row in connection.execute(LISTING.where(sensors.c.id.in_(ids)))}
        return render(
            request,
            caller,
            "fleet.html",
            rows=[rows[each] for each in ids if each in rows],
            trends=_trends(connection, ids, clock.now),
            page=listed,
            counts=counts,
            found=len(found),
            unacknowledged=sum(row.severity.is_alarm and row.acknowledged_at is None for row in everyone),
            q=q,
            assets=assets,
            choices=choices(connection),
            state=state,
            **_troubles(connection, clock.now),
        )


@router.get("/alarms")
def alarm_history(
    request: Request,
    db: Db,
    caller: Reader,
    assets: Assets,
    sensor: OptionalId = None,
    outcome: Literal["", "none"] | Assessment = "",
    before: Before = None,
) -> Response:
    query = ALARMS if before is None else ALARMS.where(alarms.c.id < before)
    with db.read() as connection:
        owner = None if sensor is None else get_sensor(connection, sensor)
        if owner:
            query = query.where(alarms.c.sensor_id == owner.id)
        if outcome:
            query = query.where(alarms.c.assessment == (None if outcome == "none" else outcome))
        rows = connection.execute(query.where(*assets.conditions(connection)).limit(PAGE_ROWS + 1)).all()
        used = choices(connection)
    return render(
        request,
        caller,
        "alarms.html",
        alarms=rows[:PAGE_ROWS],
        more=len(rows) > PAGE_ROWS,
        sensor=owner,
        assets=assets,
        choices=used,
        outcome=outcome,
        before=before,
    )


def _states(row: AnyRow) -> set[str]:
    """A severity holds while its sensor is silent or has no data, and the sensor counts under both."""
    if row.severity == Severity.NONE:
        return {row.state}
    return ({row.state, row.severity} | ({"alarm"} if row.severity.is_alarm else set())) - {
        "healthy",
        "listening",
    }


def _urgency(row: AnyRow) -> tuple[int, str]:
    return row.place, natural(row.name)


def _trends(connection: Connection, ids: Sequence[int], now: float) -> dict[int, Plot]:
    """Each sensor's mean score and threshold by hour, over the last day."""
    end = hour_of(now) + HOUR
    means = hours.c.score_sum / hours.c.scored, hours.c.threshold_sum / hours.c.scored
    query = select(hours.c.sensor_id, hours.c.hour, *means).where(
        hours.c.sensor_id.in_(ids), hours.c.scored > 0
    )
    by_sensor = defaultdict(list)
    for sensor_id, *hour in connection.execute(query.where(hours.c.hour.between(end - DAY, end - HOUR))):
        by_sensor[sensor_id].append(hour)
    plots = {}
    for sensor_id, rows in by_sensor.items():
        values = [0, *(value for _, score, limit in rows for value in (score, 1.3 * limit))]
        y = Axis(min(values), max(*values, 1))
        plot = plots[sensor_id] = Plot("Mean score by hour", Axis(end - DAY, end), y)
        rows.sort()
        plot.boxes(
            "over", ((hour, hour + HOUR, limit, score) for hour, score, limit in rows if score > limit)
        )
        plot.steps("threshold", ((hour, hour + HOUR, limit) for hour, _, limit in rows))
        plot.steps("score", ((hour, hour + HOUR, score) for hour, score, _ in rows))
    return plots


def _troubles(connection: Connection, now: float) -> dict[str, Any]:
    """What is wrong with the server rather than with a sensor."""
    waiting = select(clips.c.id).where(text("pending")).limit(_BACKLOG).subquery()
    failing = select(*channels.c["name", "error"]).where(
        (channels.c.failures > 0) | channels.c.id.in_(select(undelivered.c.channel_id)),
        channels.c.address.is_not(None) | (channels.c.seen_at > now - DAY),
    )
    strays = select(*set_aside.c["dev_eui", "received_at"]).where(set_aside.c.sensor_id.is_(None))
    latest = connection.execute(strays.order_by(set_aside.c.id.desc()).limit(100))
    heard = dict.fromkeys(row.dev_eui for row in latest if row.dev_eui and row.received_at > now - DAY)
    known = set(connection.scalars(select(sensors.c.dev_eui).where(sensors.c.dev_eui.in_(heard))))
    is_behind = connection.scalar(select(func.count()).select_from(waiting)) == _BACKLOG
    return {
        "backlog": _BACKLOG if is_behind else 0,
        "failing": connection.execute(failing.limit(5)).all(),
        "strangers": [each for each in heard if each not in known][:5],
    }
