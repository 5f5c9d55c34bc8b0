"""Storing readings with a sensor. A reading that is stored again replaces the earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select

from stapes.errors import SettingError
from stapes.server.air.stamps import Stamps
from stapes.server.air.tables import AirReading, AirTable
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import AnyRow, air_readings, quarters, sensors
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.places.geometry import Position
from stapes.server.text import checked_name
from stapes.signal.reading.timestamps import parse_zone

NEAREST_METRES = 2_000
_AT_ONCE = 10_000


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
    values = {(quantity, time): value for quantity, time, value in readings}
    rows = [
        {"sensor_id": sensor.id, "station": station, "quantity": quantity, "time": time, "value": value}
        for (quantity, time), value in values.items()
    ]
    quantities, new, changed = list(dict.fromkeys(quantity for quantity, _ in values)), 0, 0
    if values:
        times = [time for _, time in values]
        earlier = select(*air_readings.c["quantity", "time", "value"]).where(
            air_readings.c.sensor_id == sensor.id,
            air_readings.c.quantity.in_(quantities),
            air_readings.c.time.between(min(times), max(times)),
            air_readings.c.station == station,
        )
        with database.read() as connection:
            stored = {(quantity, time): value for quantity, time, value in connection.execute(earlier)}
        rows = [
            row for row, (key, value) in zip(rows, values.items(), strict=True) if stored.get(key) != value
        ]
        new = len(values.keys() - stored.keys())
        changed = len(rows) - new
    for first in range(0, len(rows), _AT_ONCE):  # In turns, so that sensors can write between them.
        with database.write() as connection:
            get_sensor(connection, sensor.id)
            adding = upsert(connection, air_readings)
            replacing = adding.on_conflict_do_update(
                index_elements=list(air_readings.primary_key), set_={"value": adding.excluded.value}
            )
            connection.execute(replacing, rows[first : first + _AT_ONCE])
    metres = None
    if position and sensor.latitude is not None and sensor.longitude is not None:
        metres = round(position.metres_to(Position(sensor.latitude, sensor.longitude)))
    return Stored(
        sensor.name, sensor.id, metres, station, quantities, len(values), new, changed, missing, stamps
    )


def stations_of(connection: Connection, sensor_id: int) -> Sequence[AnyRow]:
    """Each station and quantity, with its `readings` and its `first` and `last` times."""
    keys, time = air_readings.c["station", "quantity"], air_readings.c.time
    sums = func.count().label("readings"), func.min(time).label("first"), func.max(time).label("last")
    query = select(*keys, *sums).where(air_readings.c.sensor_id == sensor_id).group_by(*keys).order_by(*keys)
    return connection.execute(query).all()


def forget(database: Database, sensor_id: int, station: str | None = None) -> int:
    """Delete a sensor's readings, or those of one of its stations. Gives how many."""
    deleting = delete(air_readings).where(air_readings.c.sensor_id == sensor_id)
    with database.write() as connection:
        get_sensor(connection, sensor_id)
        chosen = deleting if station is None else deleting.where(air_readings.c.station == station)
        return connection.execute(chosen).rowcount
