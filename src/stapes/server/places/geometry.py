"""Positions in WGS 84 degrees, the distances between them, and the grid of cells."""

import math
import re
from typing import NamedTuple, Self

from stapes.errors import SettingError

_EARTH_METRES = 6_371_009  # The mean radius.
_DEGREE_METRES = _EARTH_METRES * math.pi / 180
_DEGREES = r"\s*([+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d\d?)?)\s*"


class Position(NamedTuple):
    latitude: float
    longitude: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(f"{_DEGREES}[,; ]{_DEGREES}", text.replace("\N{MINUS SIGN}", "-"))
        if not found or abs(float(found[1])) > 90 or abs(float(found[2])) > 180:
            raise SettingError("a position is a latitude and a longitude in degrees, such as 57.1446,-2.1065")
        return cls(float(found[1]), float(found[2]))

    def metres_to(self, other: Self) -> float:
        """Along a great circle."""
        here, there = math.radians(self.latitude), math.radians(other.latitude)
        across = math.sin(math.radians(other.longitude - self.longitude) / 2) ** 2
        haversine = math.sin((there - here) / 2) ** 2 + math.cos(here) * math.cos(there) * across
        return 2 * _EARTH_METRES * math.asin(min(1, math.sqrt(haversine)))


class Bounds(NamedTuple):
    west: float
    south: float
    east: float
    north: float


def cell_of(latitude: float, longitude: float, metres: int) -> Bounds:
    """Rows within one degree of latitude share a width, so that a town's columns line up."""
    height = metres / _DEGREE_METRES
    row = math.floor(latitude / height)
    width = height / max(math.cos(math.radians(round(row * height))), 0.01)
    column = math.floor(longitude / width)
    west, east = max(column * width, -180), min((column + 1) * width, 180)
    return Bounds(west, max(row * height, -90), east, min((row + 1) * height, 90))
