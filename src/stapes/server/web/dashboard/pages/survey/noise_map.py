"""The map of fixed sensors and of phones' cells."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from stapes.server.places.cells import CELL_METRES
from stapes.server.places.noise_map import DEFAULT_METRES, FOREVER, noise_map
from stapes.server.web.dashboard.charts import map_marks
from stapes.server.web.dashboard.local_time import Viewer
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader, settings_of
from stapes.server.web.middleware import CONTENT_POLICY
from stapes.util.units import DAY

router = APIRouter(include_in_schema=False)

_DAYS = {"day": 1, "week": 7, "month": 30}


@router.get("/map")
def show_map(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    colour: map_marks.Colouring = "level",
    span: Literal["day", "week", "month", "all"] = "month",
    metres: Annotated[int, Query(ge=1, le=CELL_METRES[-1])] = DEFAULT_METRES,
) -> Response:
    start = int(clock.now) - _DAYS[span] * DAY if span in _DAYS else 0
    with db.read() as connection:
        found = noise_map(connection, start, FOREVER, metres)
    palette, tiles = map_marks.Palette(colour), settings_of(request).tiles
    legends = palette.legends([*(site.sound for site in found.sites), *found.cells.values()])
    values: dict[str, Any] = {
        "span": span,
        "since": start,
        "tiles": tiles,
        "marks": map_marks,
        "legends": legends,
    }
    page = render(request, caller, "survey/map.html", found=found, palette=palette, **values)
    if tiles:
        page.headers["Content-Security-Policy"] = CONTENT_POLICY.replace("img-src", f"img-src {tiles.site}")
        page.headers["Referrer-Policy"] = "strict-origin-when-cross-origin"  # OpenStreetMap asks for one.
    return page
