"""The CSV export, for people and for programs."""

import codecs
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from stapes.server.db.schema import sensors
from stapes.server.fleet.export import csv_of
from stapes.server.web.dashboard.local_time import Viewer
from stapes.server.web.dashboard.paging import natural
from stapes.server.web.dashboard.rendering import attachment, render
from stapes.server.web.dependencies import Db, Reader

router = APIRouter()

Names = Annotated[list[str] | None, Query(description="A sensor's name. Repeatable; by default all.")]
Moment = Annotated[str, Query(description="ISO 8601, in UTC unless it has an offset; or Unix seconds")]


@router.get("/export", include_in_schema=False)
def export_form(request: Request, db: Db, caller: Reader, sensor: str = "") -> Response:
    with db.read() as connection:
        names = sorted(connection.scalars(select(sensors.c.name)), key=natural)
    return render(request, caller, "export.html", sensor=sensor, names=names)


@router.get("/export.csv", include_in_schema=False)
def download(
    db: Db, _: Reader, clock: Viewer, sensor: Names = None, since: Moment = "", until: Moment = ""
) -> Response:
    """Without a byte order mark, Excel garbles every name that is not ASCII."""
    return _file(
        chain([codecs.BOM_UTF8], csv_of(db, sensor or (), since, until, clock.zone)), sensor, since, until
    )


@router.get("/api/v1/export.csv", tags=["clips"], response_class=Response)
def export_clips(db: Db, _: Reader, sensor: Names = None, since: Moment = "", until: Moment = "") -> Response:
    """A header, then a row a clip. A day given as `until` is included."""
    return _file(csv_of(db, sensor or (), since, until), sensor, since, until)


def _file(pieces: Iterable[bytes], names: list[str] | None, since: str, until: str) -> Response:
    """Named for what it holds, such as `stapes-clips-pump-1-from-2026-03-01-to-2026-03-07.csv`."""
    names = [name for name in names or () if name.strip()]
    whose = names[0] if len(names) == 1 else f"{len(names) or 'all'} sensors"
    span = f"{since.strip() and 'from'} {since} to {until.strip() or f'{datetime.now(UTC):%Y-%m-%d-%H%M}'}"
    headers = attachment(f"stapes clips {whose[:40]} {span}", "csv")
    return StreamingResponse(pieces, headers=headers, media_type="text/csv")
