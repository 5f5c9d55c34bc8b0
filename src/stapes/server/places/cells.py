"""Phones' shared places, gathered into cells.

They are summed from the clips each time, so a place that is withdrawn or a label that is corrected shows
at once.
"""

from collections import defaultdict
from collections.abc import Iterator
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
from stapes.util.arrays import Floats, Ints

CELL_METRES = (25, 50, 100, 250, 1_000, 5_000, 25_000, 250_000)
MOST_CELLS = 5_000
_ROWS_AT_ONCE = 250  # Rows that die young cost the garbage collector nothing.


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
    chosen = select(*sensors.c["id", "triggered", "calibration"]).where(sensors.c.kind == "phone")
    phones = {row.id: row[1:] for row in connection.execute(chosen)}
    of_phones = clips.c.sensor_id.in_(select(sensors.c.id).where(sensors.c.kind == "phone"))
    kept = select(*place_sums.c["sensor_id", "latitude", "longitude", "source", "seconds", "energy"])
    kept = kept.where(place_sums.c.start >= start, place_sums.c.start < end)
    stored = _located(of_phones & (clips.c.time >= start) & (clips.c.time < end))
    sources: dict[str, int] = {}
    summed, single = (_columns(connection, query, sources) for query in (kept, stored))
    single[-1] = single[-2] * 10 ** (single[-1] / 10)  # Those were levels.
    heard = np.hstack([summed, single])
    ids, latitudes, longitudes, source, seconds, energy = heard[:, np.isin(heard[0], list(phones))]
    for size in (each for each in CELL_METRES if each >= min(metres, CELL_METRES[-1])):
        edges = cells_of(latitudes, longitudes, size)
        # By south and then by west.
        _, first, cell = np.unique(edges[1] + 1j * edges[0], return_index=True, return_inverse=True)
        if len(first) <= MOST_CELLS:
            break
    cells, names = [PlaceSums() for _ in first], list(sources)
    for at, number, time in _sums(cell, source, seconds):
        cells[at].seconds += time
        cells[at].sources[names[number]] = time
    for at, sensor_id, time, own in _sums(cell, ids, seconds, energy):
        cells[at].sensor_ids.add(sensor_id)
        triggered, calibration = phones[sensor_id]
        if not triggered:
            cells[at].add_level(own, time, calibration)
    return size, dict(zip(map(Bounds._make, edges[:, first].T.tolist()), cells, strict=True))


def _columns(connection: Connection, query: "Select[*tuple[Any, ...]]", sources: dict[str, int]) -> Floats:
    """The six columns of `_located`, with each source as its number in `sources`, which grows."""
    parts = [np.empty((6, 0))]
    for rows in connection.execute(query).partitions(_ROWS_AT_ONCE):
        ids, latitudes, longitudes, names, *values = zip(*rows, strict=True)
        numbers = [sources.setdefault(name or "", len(sources)) for name in names]
        parts.append(np.array([ids, latitudes, longitudes, numbers, *values], float))
    return np.hstack(parts)


def _sums(cell: Ints, key: Floats, *values: Floats) -> Iterator[tuple[Any, ...]]:
    """Each cell and whole-numbered key that occur together, with the sums of their values."""
    span = int(key.max(initial=0)) + 1
    pairs, pair = np.unique(cell * span + key.astype(np.int64), return_inverse=True)
    columns = *np.divmod(pairs, span), *(np.bincount(pair, each) for each in values)
    return zip(*(each.tolist() for each in columns), strict=True)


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
