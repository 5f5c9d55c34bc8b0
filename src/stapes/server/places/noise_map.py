"""Fixed sensors and phones' cells over one span of time, and the same as GeoJSON."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import AnyRow, sensors
from stapes.server.places.cells import Bounds, PlaceSound, gather
from stapes.server.places.geometry import Position
from stapes.server.survey.spans import EVERYTHING, SpanSums, heard_between

DEFAULT_METRES = 50
FOREVER = 10**12


class Site(NamedTuple):
    id: int
    name: str
    position: Position
    sound: PlaceSound


@dataclass(frozen=True)
class NoiseMap:
    sites: list[Site]
    cells: dict[Bounds, PlaceSound]
    metres: int

    def geojson(self) -> dict[str, Any]:
        """By RFC 7946: longitude comes first, and a ring is closed and runs counterclockwise."""
        features = [
            _feature(
                "Point", site.position[::-1], site.sound, kind="sensor", sensor=site.name, sensor_id=site.id
            )
            for site in self.sites
        ]
        for bounds, sound in self.cells.items():
            west, south, east, north = (round(degrees, 6) for degrees in bounds)
            ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
            features.append(_feature("Polygon", [ring], sound, kind="cell", metres=self.metres))
        return {"type": "FeatureCollection", "generator": "stapes", "features": features}


def noise_map(
    connection: Connection, start: int = 0, end: int = FOREVER, metres: int = DEFAULT_METRES
) -> NoiseMap:
    placed = sensors.c.latitude.is_not(None)
    heard = heard_between(connection, select(sensors.c.id).where(placed), start, end)
    listed = select(*sensors.c["id", "name", "latitude", "longitude", "triggered", "calibration"])
    sites = [
        Site(row.id, row.name, Position(row.latitude, row.longitude), _sound(row, heard.get(row.id, {})))
        for row in connection.execute(listed.where(placed).order_by(sensors.c.name))
    ]
    size, cells = gather(connection, start, end, metres)
    return NoiseMap(sites, cells, size)


def _sound(sensor: AnyRow, sources: dict[str, SpanSums]) -> PlaceSound:
    whole = sources.pop(EVERYTHING, SpanSums(0))
    source = min(sources, key=lambda name: (-round(sources[name].seconds, 4), name), default=None)
    level = None if sensor.triggered else mean_level(whole.energy, whole.sampled_seconds, sensor.calibration)
    laeq, laeq_dbfs = (None, level) if sensor.calibration is None else (level, None)
    return PlaceSound(whole.seconds, laeq, laeq_dbfs, source, sensor.id, 1)


def _feature(shape: str, coordinates: Any, sound: PlaceSound, **properties: Any) -> dict[str, Any]:
    levels = {"laeq": sound.laeq, "laeq_dbfs": sound.laeq_dbfs}
    properties |= {name: None if level is None else round(level, 1) for name, level in levels.items()}
    properties |= {"source": sound.source, "seconds": round(sound.seconds, 1)}
    return {
        "type": "Feature",
        "geometry": {"type": shape, "coordinates": coordinates},
        "properties": properties,
    }
