"""Storing readings with a sensor. A reading that is stored again replaces the earlier one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import BigInteger, Connection, bindparam, cast, delete, func, insert, select

from stapes.errors import SettingError
from stapes.server.air.stamps import Stamps
from stapes.server.air.tables import AirReading, AirTable
from stapes.server.db.database import Database
from stapes.server.db.prepared import Prepared, Values
from stapes.server.db.schema import AnyRow, air_readings, quarters, sensors
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.places.geometry import Position
from stapes.server.text import checked_name
from stapes.signal.reading.timestamps import parse_zone
from stapes.util.arrays import Floats, Ints
from stapes.util.units import DAY

NEAREST_METRES = 2_000
READING = np.dtype([("time", "<i8"), ("value", "<f8")])
"""A row packs these in time order. A value is in its `Quantity`'s unit, and a mean's time is its middle."""
_DAYS_AT_ONCE = 100
_OWN = [column == bindparam(column.name) for column in air_readings.primary_key]
_STORED = Prepared(select(air_readings.c.packed).where(*_OWN))
_DELETING, _ADDING = Prepared(delete(air_readings).where(*_OWN)), Prepared(insert(air_readings))


@dataclass(frozen=True)
class Stored:
    sensor: str
    sensor_id: int
    metres: int | None
    """From the station to the sensor, if both have a position."""
    station: str
    quantities: list[str]
    readings: int
    new: int
    changed: int
    """Those that replaced another value."""
    missing: int
    """Values that were empty or impossible, and are left out."""
    stamps: Stamps

    def __str__(self) -> str:
        names = ", ".join(self.quantities) or "nothing"
        away = "" if self.metres is None else f" ({self.metres:,} m away)"
        marks = (
            "" if self.stamps == "instant" else f" Each time was taken as the {self.stamps} of its period."
        )
        return (
            f"{self.readings:,} readings of {names} for {self.sensor}{away}: "
            f"{self.new:,} new, {self.changed:,} changed, "
            f"and {self.missing:,} missing or impossible values left out.{marks}"
        )


def import_file(
    database: Database,
    data: bytes,
    source: str,
    sensor_id: int | None = None,
    zone: str | None = None,
    stamps: Stamps | None = None,
    position: Position | None = None,
    station: str = "",
) -> list[Stored]:
    """Each station goes to the sensor, or else to the nearest. A file with an error stores nothing."""
    table, given_zone, found = AirTable(data, source), parse_zone(zone), []
    with database.read() as connection:
        for own_name, place in table.stations():
            try:
                sensor = sensor_for(connection, sensor_id, place or position)
            except SettingError as error:
                raise SettingError(f"{source}: {error}") from None
            name = own_name or station
            read = table.read(own_name, given_zone, stamps)
            found.append((sensor, name and checked_name(name), place or position, *read))
    return [store(database, *each) for each in found]


def sensor_for(connection: Connection, sensor_id: int | None, position: Position | None) -> Sensor:
    """The one that is named, or else the nearest that listens to a place."""
    if sensor_id is not None:
        return get_sensor(connection, sensor_id)
    if position is None:
        raise SettingError("the readings have no position: name their sensor")
    listens = (sensors.c.task == "classify") | select(quarters).where(
        quarters.c.sensor_id == sensors.c.id
    ).exists()
    placed = select(*sensors.c["id", "latitude", "longitude"]).where(sensors.c.latitude.is_not(None), listens)
    distances = [(position.metres_to(Position(*place)), each) for each, *place in connection.execute(placed)]
    if not distances:
        raise SettingError("no sensor of a place has a position: give one its position, or name the sensor")
    metres, nearest = min(distances)
    sensor = get_sensor(connection, nearest)
    if metres > NEAREST_METRES:
        raise SettingError(
            f"the nearest sensor, {sensor.name}, is {metres / 1000:,.1f} km away: name it to take them anyway"
        )
    return sensor


def store(
    database: Database,
    sensor: Sensor,
    station: str,
    position: Position | None,
    readings: Sequence[AirReading],
    missing: int = 0,
    stamps: Stamps = "instant",
) -> Stored:
    by_day: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
    for quantity, time, value in readings:
        by_day[quantity, time - time % DAY][time] = value
    days, new, changed = list(by_day), 0, 0
    for first in range(0, len(days), _DAYS_AT_ONCE):  # In turns, so that sensors can write between them.
        with database.write() as connection:
            get_sensor(connection, sensor.id, lock=True)
            for quantity, day in days[first : first + _DAYS_AT_ONCE]:
                key = {"sensor_id": sensor.id, "day": day, "quantity": quantity, "station": station}
                added, replaced = _merge(connection, key, by_day[quantity, day])
                new, changed = new + added, changed + replaced
    quantities, count = list(dict.fromkeys(quantity for quantity, _ in days)), sum(map(len, by_day.values()))
    metres = None
    if position and sensor.latitude is not None and sensor.longitude is not None:
        metres = round(position.metres_to(Position(sensor.latitude, sensor.longitude)))
    return Stored(sensor.name, sensor.id, metres, station, quantities, count, new, changed, missing, stamps)


def _merge(connection: Connection, key: Values, values: dict[int, float]) -> tuple[int, int]:
    """Put values by their times into a day's row. Gives how many were new, and how many replaced another."""
    row = _STORED.first(connection, key)
    stored = dict(np.frombuffer(row.packed if row else b"", READING).tolist())
    if differing := sum(stored.get(time) != value for time, value in values.items()):
        merged = sorted((stored | values).items())
        day = {"readings": len(merged), "first": merged[0][0], "last": merged[-1][0]}
        _DELETING.run(connection, key)
        _ADDING.run(connection, {**key, **day, "packed": np.array(merged, READING).tobytes()})
    new = len(values.keys() - stored.keys())
    return new, differing - new


def readings_between(
    connection: Connection, sensor_id: int, first: int, last: int
) -> Iterator[tuple[str, Ints, Floats]]:
    """For each station and quantity, the quantity and its times and values."""
    query = select(*air_readings.c["quantity", "station", "packed"]).where(
        air_readings.c.sensor_id == sensor_id, air_readings.c.day.between(first - DAY + 1, last)
    )
    days = defaultdict(list)
    for quantity, station, packed in connection.execute(query.order_by(air_readings.c.day)).all():
        days[quantity, station].append(packed)
    for (quantity, _), parts in sorted(days.items()):
        found = np.frombuffer(b"".join(parts), READING)
        within = found[slice(*np.searchsorted(found["time"], [first, last + 1]))]
        yield quantity, within["time"], within["value"]


def stations_of(connection: Connection, sensor_id: int) -> Sequence[AnyRow]:
    """Each station and quantity, with its `readings` and its `first` and `last` times."""
    keys, days = air_readings.c["station", "quantity"], air_readings.c
    count = cast(func.sum(days.readings), BigInteger).label("readings")
    query = select(*keys, count, func.min(days.first).label("first"), func.max(days.last).label("last"))
    return connection.execute(query.where(days.sensor_id == sensor_id).group_by(*keys).order_by(*keys)).all()


def forget(database: Database, sensor_id: int, station: str | None = None) -> int:
    """Delete a sensor's readings, or those of one of its stations. Gives how many."""
    deleting = delete(air_readings).where(air_readings.c.sensor_id == sensor_id)
    with database.write() as connection:
        get_sensor(connection, sensor_id, lock=True)
        chosen = deleting if station is None else deleting.where(air_readings.c.station == station)
        return sum(connection.scalars(chosen.returning(air_readings.c.readings)))
