"""The groups, a group's sisters side by side, and the report."""

from collections import Counter, defaultdict
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from stapes.server.assets.groups import compare_group
from stapes.server.assets.report import Period, make_report
from stapes.server.db.schema import sensors
from stapes.server.fleet.asset_filter import choices
from stapes.server.fleet.listing import LISTING
from stapes.server.web.api.parameters import Assets
from stapes.server.web.dashboard.local_time import Day, Viewer
from stapes.server.web.dashboard.paging import Page
from stapes.server.web.dashboard.rendering import render, standing
from stapes.server.web.dependencies import Db, Reader

router = APIRouter(include_in_schema=False)


@router.get("/groups")
def group_list(request: Request, db: Db, caller: Reader) -> Response:
    counts = defaultdict[str, Counter[str]](Counter)
    with db.read() as connection:
        names = choices(connection)["group"]
        for row in connection.execute(LISTING.where(sensors.c.group_name.is_not(None))):
            counts[row.group_name.casefold()][standing(row)] += 1
    groups = {name: counts[name.casefold()] for name in names}
    return render(request, caller, "assets/groups.html", groups=groups)


@router.get("/sisters")
def sisters(request: Request, db: Db, caller: Reader, group: str, page: int = 1) -> Response:
    with db.read() as connection:
        members = compare_group(connection, group)
    return render(request, caller, "assets/sisters.html", group=group, page=Page.of(members, page))


@router.get("/report")
def report_page(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    assets: Assets,
    period: Period = "week",
    day: Day = None,
) -> Response:
    with db.read() as connection:
        day = day or clock.local(clock.now).date()
        report = make_report(connection, period, day, clock.zone, clock.now, assets)
        used = choices(connection)
    return render(
        request,
        caller,
        "assets/report.html",
        report=report,
        period=period,
        day=day,
        earlier=report.first_day - timedelta(1),
        later=report.last_day + timedelta(1),
        assets=assets,
        choices=used,
    )
