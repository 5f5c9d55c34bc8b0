"""The demo's simulated phone walk, and its simulated air."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from stapes.codecs.container import Record, to_bytes
from stapes.server.admin import manage
from stapes.server.air import readings
from stapes.server.air.hourly import hours_of
from stapes.server.air.tables import AirReading
from stapes.server.db.database import Database
from stapes.server.demo.streets import STREET_SECONDS, STREETS, Street
from stapes.server.fleet.sensor import find_sensor, get_sensor
from stapes.server.ingest import store
from stapes.server.places.geometry import Position
from stapes.util.arrays import Floats
from stapes.util.units import HOUR

_STEP_DEGREES = 0.0002
_RUSH_HOUR = 17
# Each walk's calibration, and its corners.
_WALKS = {
    "Survey walk": (120, [(48.0046, 7.992), (48.0046, 8.003), (48.0018, 8.0075), (48.0018, 8.002)]),
    "Volunteer's walk": (None, [(48.0002, 8.003), (47.9995, 7.9935), (47.9975, 7.9965), (47.9975, 8.0005)]),
}


def send_walks(database: Database, now: float) -> None:
    for name, (calibration, corners) in _WALKS.items():
        sensor_id, _ = manage.add_sensor(database, name, "phone", calibration=calibration)
        places = list(_along(np.array(corners)))
        for step, place in enumerate(places):
            nearness = [1 / (20 + place.metres_to(Position(*street.position))) ** 3 for street in STREETS]
            traffic = np.exp(np.average(np.log([street.traffic for street in STREETS]), weights=nearness))
            start = step * STREET_SECONDS
            packet = Street(name, float(traffic)).packet(step, _RUSH_HOUR)
            record = Record(
                packet, 1, step, now - STREET_SECONDS * len(places) + start, start, STREET_SECONDS
            )
            store.take_packets(database, sensor_id, to_bytes([record]), place)


def send_air(database: Database, start: float, end: float) -> None:
    """For the first street. It follows the time of day and its own weather, and not the sound."""
    with database.read() as connection:
        sensor = get_sensor(connection, find_sensor(connection, STREETS[0].name))
        hours = hours_of(connection, sensor, start, end)
    of_day, random = hours.of_week % 24, np.random.default_rng(0)
    rush = sum(np.exp(-(((of_day - peak) / 3) ** 2)) for peak in (9, 17))
    weather = np.convolve(random.normal(0, 0.3, len(of_day)), np.hanning(12), "same")
    series = {
        "no2": (18 + 35 * rush) * np.exp(0.3 * weather + random.normal(0, 0.08, len(of_day))),
        "temperature": 11 + 4 * np.cos((of_day - 15) * np.pi / 12) - weather,
    }
    simulated = [
        AirReading(name, hour + HOUR // 2, round(value, 1))
        for name, values in series.items()
        for hour, value in zip(hours.starts.tolist(), values.tolist(), strict=True)
    ]
    readings.store(database, sensor, "Simulated station", None, simulated)


def _along(corners: Floats) -> Iterator[Position]:
    for here, there in pairwise(corners):
        steps = int(np.hypot(*(there - here)) / _STEP_DEGREES)
        yield from map(Position._make, np.linspace(here, there, steps, endpoint=False).round(4).tolist())
