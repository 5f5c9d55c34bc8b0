"""Sound and air on one grid of hours. An hour without a value is NaN."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sqlalchemy import Connection, func, select

from stapes.server.air.quantities import QUANTITIES
from stapes.server.air.readings import readings_between
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import air_readings, quarters
from stapes.server.fleet.sensor import Sensor
from stapes.server.survey import totals
from stapes.server.survey.indicators import site_zone
from stapes.util.arrays import Floats, Ints
from stapes.util.units import HOUR


@dataclass(frozen=True)
class Hours:
    starts: Ints
    of_week: Ints
    """On the site's clock, from 0 for Monday's first."""
    sound: dict[str, Floats]
    """`laeq`, with any calibration added, and the pollution-related `share`."""
    air: dict[str, Floats]


def hours_of(connection: Connection, sensor: Sensor, start: float, end: float) -> Hours:
    zone = site_zone(sensor)
    local = datetime.fromtimestamp(int(start), zone)
    first = int(start) - 60 * local.minute - local.second
    starts = np.arange(first, max(int(end), first + 1), HOUR)
    last = int(starts[-1]) + HOUR - 1
    clocks = (datetime.fromtimestamp(each, zone) for each in starts.tolist())
    of_week = np.array([24 * each.weekday() + each.hour for each in clocks])

    sound = {name: np.full(len(starts), np.nan) for name in ("laeq", "share")}
    own = quarters.c.sensor_id == sensor.id, quarters.c.start.between(first, last)
    for hour, heard in totals.heard_by(connection, totals.hour_from(first), *own).items():
        sound["laeq"][(hour - first) // HOUR] = None if sensor.triggered else heard.laeq
        sound["share"][(hour - first) // HOUR] = heard.share
    sound["laeq"] += sensor.calibration or 0

    # Each station counts once, however often it reads.
    sums, stations = ({name: np.zeros(len(starts)) for name in QUANTITIES} for _ in range(2))
    for name, times, values in readings_between(connection, sensor.id, first, last):
        counts, own_sums = (
            np.bincount((times - first) // HOUR, each, len(starts)) for each in (None, values)
        )
        sums[name] += own_sums / np.maximum(counts, 1)
        stations[name] += counts > 0
    air: dict[str, Floats] = {
        name: sums[name] / np.where(each, each, np.nan) for name, each in stations.items() if each.any()
    }
    return Hours(starts, of_week, sound, air)


def latest_end(connection: Connection, sensor_id: int) -> int | None:
    """The end of the last hour with sound in the span of the readings, or else of the last with readings."""
    own = air_readings.c.sensor_id == sensor_id
    first, last = connection.execute(
        select(func.min(air_readings.c.first), func.max(air_readings.c.last)).where(own)
    ).one()
    if last is None:
        return None
    meanwhile = quarters.c.sensor_id == sensor_id, quarters.c.start.between(hour_of(first), last)
    return hour_of(connection.scalar(select(func.max(quarters.c.start)).where(*meanwhile)) or last) + HOUR
