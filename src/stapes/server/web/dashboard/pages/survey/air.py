"""Air and weather beside a sensor's sound, and importing their files."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from stapes.errors import SettingError
from stapes.server.air import forecast, readings
from stapes.server.air.association import LEAST_HOURS
from stapes.server.air.comparison import compare
from stapes.server.air.hourly import hours_of, latest_end
from stapes.server.air.quantities import QUANTITIES
from stapes.server.air.stamps import Stamps
from stapes.server.db.database import Database
from stapes.server.db.schema import air_readings, sensors
from stapes.server.fleet.sensor import find_sensor, get_sensor
from stapes.server.text import printable
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.charts.air import air_plots
from stapes.server.web.dashboard.local_time import Day, Viewer
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.util.units import DAY

router = APIRouter(include_in_schema=False)

_DAYS = {"day": 1, "days": 3, "week": 7, "month": 30}
_STAMPS: dict[str, Stamps] = {"end": "end", "start": "start", "instant": "instant"}


@router.get("/air")
def overview(request: Request, db: Db, caller: Reader, sensor: str = "") -> Response:
    has_readings = select(air_readings).where(air_readings.c.sensor_id == sensors.c.id).exists()
    listed = select(*sensors.c["id", "name"], has_readings.label("has_readings")).order_by(sensors.c.name)
    with db.read() as connection:
        places = connection.execute(listed.where(has_readings | (sensors.c.task != "detect"))).all()
    return render(request, caller, "survey/air_import.html", places=places, chosen=sensor)


@router.post("/air/import")
async def upload(request: Request, db: Db, caller: Admin) -> Response:
    form = await request.form()
    sent = [each for each in form.getlist("files") if isinstance(each, UploadFile) and each.filename]
    files = [(printable(each.filename, 100), await each.read()) for each in sent]
    typed = (str(form.get(name, "")).strip() for name in ("sensor", "zone", "stamps", "station"))
    results = await run_in_threadpool(_import, db, files, *typed)
    return render(request, caller, "survey/air_imported.html", results=results)


def _import(
    database: Database, files: list[tuple[str, bytes]], sensor: str, zone: str, stamps: str, station: str
) -> list[tuple[str, list[readings.Stored], str]]:
    """Each file's name, with what was stored or else why nothing was."""
    with database.read() as connection:
        sensor_id = find_sensor(connection, sensor) if sensor else None
    results = []
    for name, data in files:
        try:
            stored = readings.import_file(
                database, data, name, sensor_id, zone or None, _STAMPS.get(stamps), station=station
            )
            results.append((name, stored, ""))
        except SettingError as error:
            results.append((name, [], str(error)))
    if all(problem for *_, problem in results):
        raise SettingError(results[0][2] if results else "choose one or more CSV files")
    return results


@router.get("/sensors/{sensor_id}/air")
def beside_sound(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    sensor_id: Id,
    span: Literal["day", "days", "week", "month"] = "days",
    until: Day = None,
) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        end = clock.whole_day(until)[1] if until else latest_end(connection, sensor_id) or clock.now
        start = end - _DAYS[span] * DAY
        hours = hours_of(connection, sensor, start, end)
        values: dict[str, Any] = {
            "stations": readings.stations_of(connection, sensor_id),
            "found": compare(connection, sensor),
        }
    days = {
        "correlation": LEAST_HOURS // 24,
        "forecast": forecast.TRAINING_DAYS + forecast.LEAST_HELD_OUT_DAYS,
    }
    return render(
        request,
        caller,
        "survey/air.html",
        sensor=sensor,
        plots=list(air_plots(hours, sensor.calibration, clock)),
        has_sound=np.isfinite(list(hours.sound.values())).any(),
        window=(start, end),
        span=span,
        until=until,
        quantities=QUANTITIES,
        least_days=days,
        ahead=forecast.AHEAD,
        **values,
    )


@router.post("/sensors/{sensor_id}/air/forget")
def forget(db: Db, _: Admin, sensor_id: Id, station: Annotated[str, Form()] = "") -> Response:
    if not station.startswith("of "):  # The prefix tells a station without a name from no choice.
        raise SettingError("choose the station whose readings are to go")
    readings.forget(db, sensor_id, station.removeprefix("of "))
    return RedirectResponse(f"/sensors/{sensor_id}/air", 303)
