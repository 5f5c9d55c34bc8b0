"""Positions in WGS 84 degrees, and the distances between them."""

import math
import re
from typing import NamedTuple, Self

from stapes.errors import SettingError

EARTH_METRES = 6_371_009  # The mean radius.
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
        return 2 * EARTH_METRES * math.asin(min(1, math.sqrt(haversine)))
