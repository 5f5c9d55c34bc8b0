"""Fixed sensors and phones' cells over one span of time, and the same as GeoJSON."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from stapes.server.db.schema import quarter_sounds, quarters, sensors
from stapes.server.places.cells import Bounds, PlaceSums, gather
from stapes.server.places.geometry import Position
from stapes.server.survey import totals

DEFAULT_METRES = 50
FOREVER = 10**12


class Site(NamedTuple):
    id: int
    name: str
    position: Position
    sound: PlaceSums


@dataclass(frozen=True)
class NoiseMap:
    sites: list[Site]
    cells: dict[Bounds, PlaceSums]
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
    ids = select(sensors.c.id).where(placed)
    heard = totals.heard_by(
        connection,
        quarters.c.sensor_id,
        quarters.c.sensor_id.in_(ids),
        quarters.c.start.between(start, end - 1),
    )
    sounds: dict[int, PlaceSums] = defaultdict(PlaceSums)
    keys = quarter_sounds.c["sensor_id", "source"]
    within = quarter_sounds.c.sensor_id.in_(ids), quarter_sounds.c.start.between(start, end - 1)
    by_source = select(*keys, func.sum(quarter_sounds.c.seconds)).where(*within).group_by(*keys)
    for summed in connection.execute(by_source):
        sounds[summed.sensor_id].sources[summed.source] = summed[-1]
    sites = []
    for row in connection.execute(select(sensors).where(placed).order_by(sensors.c.name)):
        sound = sounds[row.id]
        if own := heard.get(row.id):
            sound.seconds = own.all_seconds
            if not row.triggered:
                sound.add_level(own.energy, own.seconds, row.calibration)
        sites.append(Site(row.id, row.name, Position(row.latitude, row.longitude), sound))
    size, cells = gather(connection, start, end, metres)
    return NoiseMap(sites, cells, size)


def _feature(shape: str, coordinates: Any, sound: PlaceSums, **properties: Any) -> dict[str, Any]:
    levels = {"laeq": sound.laeq, "laeq_dbfs": sound.laeq_dbfs}
    properties |= {name: None if level is None else round(level, 1) for name, level in levels.items()}
    properties |= {"source": sound.source, "seconds": round(sound.seconds, 1)}
    return {
        "type": "Feature",
        "geometry": {"type": shape, "coordinates": coordinates},
        "properties": properties,
    }
