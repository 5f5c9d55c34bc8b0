"""Phones' shared places, gathered into cells.

They are summed from the clips each time, so a place that is withdrawn or a label that is corrected shows
at once.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, select

from stapes.server.db.database import upsert
from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import clips, place_sums, sensors
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.places.geometry import EARTH_METRES
from stapes.server.survey.summing import quarter_of
from stapes.util.arrays import Floats

CELL_METRES = (25, 50, 100, 250, 1_000, 5_000, 25_000, 250_000)
MOST_CELLS = 5_000


class Bounds(NamedTuple):
    west: float
    south: float
    east: float
    north: float


def cells_of(latitudes: Floats, longitudes: Floats, metres: int) -> Floats:
    """The four `Bounds` of each. Rows within a degree share a width, so that a town's columns line up."""
    height = np.degrees(metres / EARTH_METRES)
    row = np.floor(latitudes / height)
    width = height / np.maximum(np.cos(np.radians(np.round(row * height))), 0.01)
    column = np.floor(longitudes / width)
    across, up = (
        np.clip([column * width, (column + 1) * width], -180, 180),
        np.clip([row * height, (row + 1) * height], -90, 90),
    )
    return np.array([across[0], up[0], across[1], up[1]])


@dataclass(slots=True)
class PlaceSums:
    """What was heard at a place. Calibrated and uncalibrated levels are never summed together."""

    seconds: float = 0
    sources: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Their seconds."""
    sensor_ids: set[int] = field(default_factory=set)
    _calibrated: list[float] = field(default_factory=lambda: [0, 0])
    _uncalibrated: list[float] = field(default_factory=lambda: [0, 0])

    def add_level(self, energy: float, seconds: float, calibration: float | None) -> None:
        sums = self._uncalibrated if calibration is None else self._calibrated
        sums[0] += energy * 10 ** ((calibration or 0) / 10)
        sums[1] += seconds

    @property
    def laeq(self) -> float | None:
        """In dB(A), from calibrated microphones alone."""
        return mean_level(*self._calibrated)

    @property
    def laeq_dbfs(self) -> float | None:
        """In dBFS(A), from the others."""
        return mean_level(*self._uncalibrated)

    @property
    def source(self) -> str | None:
        """The one that was heard for longest."""
        return max(sorted(filter(None, self.sources)), key=self.sources.__getitem__, default=None)


def gather(connection: Connection, start: int, end: int, metres: int) -> tuple[int, dict[Bounds, PlaceSums]]:
    """The cells of a span of time, and their size, which is larger than `metres` if they are too many."""
    phones = {row.id: row for row in connection.execute(select(sensors).where(sensors.c.kind == "phone"))}
    of_phones = clips.c.sensor_id.in_(select(sensors.c.id).where(sensors.c.kind == "phone"))
    kept = select(*place_sums.c["sensor_id", "latitude", "longitude", "source", "seconds", "energy"])
    kept = kept.where(place_sums.c.start >= start, place_sums.c.start < end)
    stored = _located(of_phones & (clips.c.time >= start) & (clips.c.time < end))
    sizes = [each for each in CELL_METRES if each >= min(metres, CELL_METRES[-1])]
    summed, single = connection.execute(kept).all(), connection.execute(stored).all()
    if not summed and not single:
        return sizes[0], {}
    ids, latitudes, longitudes, sources, seconds, energies = zip(*summed, *single, strict=True)
    energy, place = np.array(energies, float), np.array([latitudes, longitudes])
    energy[len(summed) :] = seconds[len(summed) :] * 10 ** (energy[len(summed) :] / 10)  # Those were levels.
    for size in sizes:
        edges = cells_of(place[0], place[1], size)
        _, first, cell = np.unique(edges[1] + 1j * edges[0], return_index=True, return_inverse=True)
        if len(first) <= MOST_CELLS:
            break
    sums: dict[tuple[int, int, str | None], list[float]] = defaultdict(lambda: [0, 0])
    for key, time, heard in zip(
        zip(cell.tolist(), ids, sources, strict=True), seconds, energy.tolist(), strict=True
    ):
        own = sums[key]
        own[0] += time
        own[1] += heard
    bounds = list(map(Bounds._make, edges[:, first].T.tolist()))
    cells: dict[Bounds, PlaceSums] = defaultdict(PlaceSums)
    for (at, sensor_id, source), (time, heard) in sums.items():
        if phone := phones.get(sensor_id):
            sound = cells[bounds[at]]
            sound.seconds += time
            sound.sources[source or ""] += time
            sound.sensor_ids.add(sensor_id)
            if not phone.triggered:
                sound.add_level(heard, time, phone.calibration)
    return size, dict(sorted(cells.items(), key=lambda cell: (cell[0].south, cell[0].west)))


def keep_sums(connection: Connection, doomed: ColumnElement[bool]) -> None:
    """Call it in the transaction that deletes these clips, so that they stay on the map."""
    sums: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0, 0])
    found = connection.execute(_located(doomed).add_columns(clips.c.time))
    for sensor_id, latitude, longitude, source, seconds, laeq, time in found:
        own = sums[sensor_id, quarter_of(time), latitude, longitude, source or ""]
        own[:] = own[0] + 1, own[1] + seconds, own[2] + seconds * 10 ** (laeq / 10)
    if sums:
        adding = upsert(connection, place_sums)
        added = {name: place_sums.c[name] + adding.excluded[name] for name in ("clips", "seconds", "energy")}
        connection.execute(
            adding.on_conflict_do_update(index_elements=list(place_sums.primary_key), set_=added),
            [dict(zip(place_sums.c.keys(), (*key, *own), strict=True)) for key, own in sums.items()],
        )


def _located(chosen: ColumnElement[bool]) -> "Select[*tuple[Any, ...]]":
    heard = clips.c.laeq.is_not(None), clips.c.verdict != ClipVerdict.SILENT
    columns = clips.c["sensor_id", "latitude", "longitude", "source", "seconds", "laeq"]
    return select(*columns).where(chosen, clips.c.latitude.is_not(None), *heard)
