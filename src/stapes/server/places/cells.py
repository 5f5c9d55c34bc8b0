"""Phones' shared places, gathered into cells."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import sensors
from stapes.server.places.geometry import EARTH_METRES
from stapes.server.places.place_sums import PLACE, places_between
from stapes.util.arrays import Floats, Ints

CELL_METRES = (25, 50, 100, 250, 1_000, 5_000, 25_000, 250_000)
MOST_CELLS = 5_000
_COLUMNS = 1 << 22  # More than go round the equator.


class Bounds(NamedTuple):
    west: float
    south: float
    east: float
    north: float


class PlaceSound(NamedTuple):
    """What was heard at a place. Calibrated and uncalibrated levels are never summed together."""

    seconds: float
    laeq: float | None
    """In dB(A), from calibrated microphones alone."""
    laeq_dbfs: float | None
    """In dBFS(A), from the others."""
    source: str | None
    """The one that was heard for longest."""
    sensor_id: int
    """The first of those that heard it."""
    sensors: int


def cells_of(latitudes: Floats, longitudes: Floats, metres: int) -> Floats:
    """The four `Bounds` of each."""
    row, column, height, width = _grid(latitudes, longitudes, metres)
    across, up = (
        np.clip([column * width, (column + 1) * width], -180, 180),
        np.clip([row * height, (row + 1) * height], -90, 90),
    )
    return np.array([across[0], up[0], across[1], up[1]])


def _grid(latitudes: Floats, longitudes: Floats, metres: int) -> tuple[Floats, Floats, float, Floats]:
    """Rows, columns and sizes in degrees. Rows within a degree share a width, so that a town's line up."""
    height = np.degrees(metres / EARTH_METRES)
    row = np.floor(latitudes / height)
    width = height / np.maximum(np.cos(np.radians(np.round(row * height))), 0.01)
    return row, np.floor(longitudes / width), height, width


def gather(connection: Connection, start: int, end: int, metres: int) -> tuple[int, dict[Bounds, PlaceSound]]:
    """The cells of a span of time, and their size, which is larger than `metres` if they are too many."""
    chosen = select(*sensors.c["id", "triggered", "calibration"]).where(sensors.c.kind == "phone")
    phones = connection.execute(chosen.order_by(sensors.c.id)).all()
    numbers = {phone.id: number for number, phone in enumerate(phones)}
    rows = [row for row in places_between(connection, start, end) if row[0] in numbers]
    sizes = [each for each in CELL_METRES if each >= min(metres, CELL_METRES[-1])]
    if not rows:
        return sizes[0], {}
    ids, names, packed = zip(*rows, strict=True)
    places, counts = np.frombuffer(b"".join(packed), PLACE), [len(each) // PLACE.itemsize for each in packed]
    sources, source = np.unique(names, return_inverse=True)
    phone, seconds = np.repeat([numbers[each] for each in ids], counts), places["seconds"]

    for size in sizes:
        row, column, *_ = _grid(places["latitude"], places["longitude"], size)
        keys, cell = np.unique(row * _COLUMNS + column, return_inverse=True)  # By south and then by west.
        if len(keys) <= MOST_CELLS:
            break
    inside = np.empty(len(keys), int)
    inside[cell] = np.arange(len(cell))
    edges = cells_of(places["latitude"][inside], places["longitude"][inside], size)

    gains = np.array([10 ** ((each.calibration or 0) / 10) for each in phones])
    # Calibrated, uncalibrated, or chosen by loudness.
    scales = np.array([2 if each.triggered else each.calibration is None for each in phones], int)[phone]
    energies, times = (_sums(cell, scales, 3, own) for own in (places["energy"] * gains[phone], seconds))
    levels = (map(mean_level, energies[:, scale].tolist(), times[:, scale].tolist()) for scale in (0, 1))

    by_source = _sums(cell, np.repeat(source, counts), len(sources), seconds).round(4) * (sources != "")
    longest = [name or None for name in np.where(by_source.any(1), sources[by_source.argmax(1)], "").tolist()]

    pairs = np.sort(cell * len(phones) + phone)
    in_cell, hearer = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(phones))
    hearers = np.bincount(in_cell)
    first = [phones[number].id for number in hearer[hearers.cumsum() - hearers].tolist()]

    sounds = map(PlaceSound, times.sum(1).tolist(), *levels, longest, first, hearers.tolist())
    return size, dict(zip(map(Bounds._make, edges.T.tolist()), sounds, strict=True))


def _sums(cell: Ints, kind: Ints, kinds: int, values: Floats) -> Floats:
    """By cell and kind."""
    return np.bincount(cell * kinds + kind, values, (cell.max() + 1) * kinds).astype(float).reshape(-1, kinds)
