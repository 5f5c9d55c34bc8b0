"""The map, air and weather, and corrected labels."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from stapes.errors import SettingError
from stapes.server.air import readings
from stapes.server.air.comparison import compare
from stapes.server.air.hourly import hours_of, latest_end
from stapes.server.air.quantities import QUANTITIES
from stapes.server.air.stamps import Stamps
from stapes.server.air.tables import AirReading
from stapes.server.fleet.sensor import get_sensor
from stapes.server.labels import corrections, site_head
from stapes.server.places.cells import CELL_METRES
from stapes.server.places.geometry import Position
from stapes.server.places.noise_map import DEFAULT_METRES, FOREVER, noise_map
from stapes.server.text import checked_name
from stapes.server.web.api.ingest_routes import raw_body
from stapes.server.web.api.parameters import Id, OptionalId, Time
from stapes.server.web.api.schemas import Attached
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.util.units import DAY

router = APIRouter(prefix="/api/v1", tags=["survey"])

_MOST_DAYS = 366
_YEARS = 631_152_000, 7_258_118_400  # From 1990 to 2200.
Moment = Annotated[float | None, Query(ge=_YEARS[0], le=_YEARS[1], description="Unix seconds")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class NewReading(_Body):
    time: AwareDatetime = Field(description="Unix seconds or ISO 8601 with an offset. Of a mean, its middle")
    quantity: str = Field(description=", ".join(QUANTITIES))
    value: float | None
    unit: str = Field("", description="If it is not the quantity's own")


class NewReadings(_Body):
    sensor_id: int | None = Field(None, description="Otherwise the nearest to the position")
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    station: str = ""
    readings: list[NewReading]


class Correction(_Body):
    label: str
    source: str | None = Field(None, description="A new label needs this and the next")
    pollution: corrections.Pollution | None = None


@router.get("/map.geojson")
def geojson(
    db: Db,
    _: Reader,
    since: Time = None,
    until: Time = None,
    metres: Annotated[
        int, Query(ge=1, le=CELL_METRES[-1], description="A cell's least side")
    ] = DEFAULT_METRES,
) -> Response:
    """Fixed sensors as points and phones' cells as polygons, by RFC 7946."""
    with db.read() as connection:
        found = noise_map(connection, int(since or 0), FOREVER if until is None else int(until), metres)
    return JSONResponse(found.geojson(), media_type="application/geo+json")


@router.post("/air")
def add_readings(db: Db, _: Admin, body: NewReadings) -> readings.Stored:
    """One that is sent again replaces the earlier one."""
    position = (
        None if body.latitude is None or body.longitude is None else Position(body.latitude, body.longitude)
    )
    with db.read() as connection:
        sensor = readings.sensor_for(connection, body.sensor_id, position)
    taken = []
    for each in body.readings:
        if (quantity := QUANTITIES.get(each.quantity)) is None:
            raise SettingError(f"a quantity is one of {', '.join(QUANTITIES)}")
        if not _YEARS[0] <= each.time.timestamp() <= _YEARS[1]:
            raise SettingError(f"{each.time} is no time of a reading")
        scale, offset = quantity.conversion(each.unit)
        if each.value is not None and quantity.lowest <= each.value * scale + offset <= quantity.highest:
            taken.append(AirReading(quantity.name, int(each.time.timestamp()), each.value * scale + offset))
    station = body.station and checked_name(body.station)
    return readings.store(db, sensor, station, position, taken, len(body.readings) - len(taken))


@router.post("/air/csv", openapi_extra=raw_body("text/csv"))
async def import_readings(
    request: Request,
    db: Db,
    _: Admin,
    sensor_id: OptionalId = None,
    zone: str | None = None,
    stamps: Stamps | None = None,
    station: str = "",
) -> list[readings.Stored]:
    """The body is a file as it is published. Without a sensor, each station goes to the nearest."""
    data = await request.body()
    return await run_in_threadpool(
        readings.import_file, db, data, "the file", sensor_id, zone, stamps, None, station
    )


@router.get("/sensors/{sensor_id}/air")
def hourly(
    db: Db, _: Reader, sensor_id: Id, since: Moment = None, until: Moment = None
) -> list[dict[str, float | None]]:
    """Each hour's `time`, `laeq`, `share` and readings. By default, the latest week that has readings."""
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        if (end := until or latest_end(connection, sensor_id)) is None:
            return []
        start = since or end - 7 * DAY
        if end - start > _MOST_DAYS * DAY:
            raise SettingError(f"ask for at most {_MOST_DAYS} days at once")
        hours = hours_of(connection, sensor, start, end)
    columns = {"time": hours.starts, **hours.sound, **hours.air}
    if sensor.calibration is None:
        columns["laeq_dbfs"] = columns.pop("laeq")
    rows = zip(*(each.round(3).tolist() for each in columns.values()), strict=True)
    return [
        {name: None if math.isnan(value) else value for name, value in zip(columns, row, strict=True)}
        for row in rows
        if not all(map(math.isnan, row[1:]))
    ]


@router.delete("/sensors/{sensor_id}/air", status_code=204)
def forget_readings(db: Db, _: Admin, sensor_id: Id, station: str | None = None) -> None:
    """All of them, or one station's."""
    readings.forget(db, sensor_id, station)


@router.get("/sensors/{sensor_id}/air/comparison")
def comparison(db: Db, _: Reader, sensor_id: Id) -> list[dict[str, Any]]:
    """For each quantity, its correlations with sound and the forecast's gain, with their intervals."""
    with db.read() as connection:
        return [each.as_row() for each in compare(connection, get_sensor(connection, sensor_id))]


@router.put("/clips/{clip_id}/label", status_code=204)
def correct_label(db: Db, caller: Admin, clip_id: Id, body: Correction) -> None:
    """It counts in the sums at once, and stands when the clip is scored again."""
    corrections.correct(db, clip_id, caller.name, body.label, body.source, body.pollution)


@router.delete("/clips/{clip_id}/label", status_code=204)
def take_back(request: Request, _: Admin, clip_id: Id) -> None:
    corrections.take_back(request.app.state.models, clip_id)


@router.get("/sensors/{sensor_id}/head")
def try_head(db: Db, _: Admin, sensor_id: Id) -> site_head.Trial:
    """Fit a head on the sensor's corrections, and tell its held-out accuracy. Nothing is stored."""
    return site_head.try_head(db, sensor_id)[0]


@router.post("/sensors/{sensor_id}/head")
def use_head(db: Db, _: Admin, sensor_id: Id, version: str, rescore: bool = False) -> Attached:
    """Attach the head of that trial's `version`. With `rescore`, it also names the stored clips."""
    return Attached(model_id=site_head.use_head(db, sensor_id, version, rescore), kind="classifier")
