"""What the map draws: places in Web Mercator, their colours, and the legends that go with those."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stapes.server.places.cells import Bounds, PlaceSound
from stapes.server.web.dashboard.rendering import duration, number, sound, weighted
from stapes.tasks.listen import SOURCES

Colouring = Literal["level", "source"]

_MERCATOR_LIMIT = 85.051129
_BAND_DB = 5
_NOTHING = "none"


class Scale(NamedTuple):
    style: str
    title: str
    lowest: int
    bands: int
    """The first holds all below `lowest`, and the last has no upper end."""

    def style_of(self, level: float) -> str:
        band = (round(level) - self.lowest) // _BAND_DB + 1
        return f"{self.style} {self.style}-{min(max(band, 0), self.bands - 1)}"

    def keys(self) -> dict[str, str]:
        """Each band has the level at which it begins."""
        edges = [self.lowest + _BAND_DB * band for band in range(self.bands - 1)]
        return {self.style_of(self.lowest - 1): ""} | {
            self.style_of(edge): number(edge) + "+" * (edge == edges[-1]) for edge in edges
        }


_SPL = Scale("spl", "LAeq in dB(A)", 45, 8)
_FULL_SCALE = Scale("dbfs", "Uncalibrated, in dBFS(A)", -70, 7)


@dataclass(frozen=True)
class Palette:
    colouring: Colouring

    def style_of(self, heard: PlaceSound) -> str:
        if self.colouring == "source":
            return (
                f"source-{heard.source if heard.source in SOURCES else 'other'}" if heard.source else _NOTHING
            )
        if heard.laeq is not None:
            return _SPL.style_of(heard.laeq)
        return _NOTHING if heard.laeq_dbfs is None else _FULL_SCALE.style_of(heard.laeq_dbfs)

    def legends(self, sounds: Iterable[PlaceSound]) -> list[tuple[str, dict[str, str], bool]]:
        """Each has a title, its keys by style, and whether they form a ramp."""
        used = {self.style_of(each).split()[0] for each in sounds}
        legends = [(scale.title, scale.keys(), True) for scale in (_SPL, _FULL_SCALE) if scale.style in used]
        if sources := {f"source-{each}": each for each in SOURCES if f"source-{each}" in used}:
            legends.append(("Heard for longest", sources, False))
        if _NOTHING in used:
            legends.append(
                ("", {_NOTHING: "no average" if self.colouring == "level" else "no source"}, False)
            )
        return legends


def described(heard: PlaceSound) -> str:
    if not heard.seconds:
        return "nothing heard"
    level = weighted(heard.laeq, 0) if heard.laeq is not None else ""
    if not level and heard.laeq_dbfs is not None:
        level = f"{weighted(heard.laeq_dbfs, None)}, uncalibrated"
    parts = level, heard.source and f"mostly {sound(heard.source)}", f"{duration(heard.seconds)} heard"
    return "; ".join(filter(None, parts))


def projected(latitude: float, longitude: float) -> tuple[float, float]:
    """Across and down the world's square, from 0 to 1, as tile servers lay it out."""
    radians = math.radians(max(-_MERCATOR_LIMIT, min(latitude, _MERCATOR_LIMIT)))
    return round(0.5 + longitude / 360, 10), round(0.5 - math.asinh(math.tan(radians)) / math.tau, 10)


def box(bounds: Bounds) -> tuple[float, ...]:
    return *projected(bounds.north, bounds.west), *projected(bounds.south, bounds.east)
