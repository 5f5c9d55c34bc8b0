"""The geometry of charts, which `templates/plot.html` draws.

Shapes lie in a square that is stretched to the chart's box, and text is placed by percentages. So a chart
fills any width without a script, and its letters keep their size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from stapes.server.web.dashboard.rendering import number

SIDE = 1_000

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    log: bool = False

    @classmethod
    def covering(cls, values: Iterable[float], least_range: float = 1, suffix: str = "") -> Self:
        """From one round number to another, in about four steps."""
        listed = list(values)
        low, high = min(listed), max(listed)
        high = max(high, low + least_range)
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(each * power for each in (1, 2, 5, 10) if 5 * each * power >= high - low)
        ticks = [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]
        places = max(0, -math.floor(math.log10(step)))
        return cls(ticks[0], ticks[-1], [(tick, number(tick, places) + suffix) for tick in ticks])

    def snug(self, values: Sequence[float]) -> Self:
        """Without the empty room up to the next round numbers."""
        margin = (self.high - self.low) / 25
        low, high = min(values) - margin, max(values) + margin
        ticks = [tick for tick in self.ticks if low <= tick[0] <= high]
        return replace(self, low=low, high=high, ticks=ticks) if len(ticks) > 1 else self

    def is_minor(self, index: int) -> bool:
        """Whether a narrow chart leaves this label out. Dates stay rather than times of day."""
        first_date = next((at for at, (_, label) in enumerate(self.ticks) if ":" not in label), 0)
        return len(self.ticks) > 4 and not self.log and index % 2 != first_date % 2

    def share(self, value: float) -> float:
        """From 0 at `low` to 1 at `high`, and no further."""
        if not self.low < value < self.high:
            return float(value > self.low)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


class Mark(NamedTuple):
    symbol: str
    x: float
    y: float
    href: str
    title: str


@dataclass
class Plot:
    """A style is a CSS class. A shape with a `key` is named in the legend."""

    description: str
    x: Axis
    y: Axis
    paths: list[tuple[str, str]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    links: list[tuple[float, float, str, str]] = field(default_factory=list)
    """Upright strips that lead somewhere: left and width in percent, the address, and a title."""
    legend: dict[str, str] = field(default_factory=dict)

    def line(self, style: str, points: Iterable[Point], key: str = "") -> None:
        self._add(f"line {style}", "M" + "L".join(self._at(*point) for point in points), key)

    def area(self, style: str, outline: Iterable[Point], key: str = "") -> None:
        self._add(f"area {style}", "M" + "L".join(self._at(*point) for point in outline) + "Z", key)

    def steps(self, style: str, spans: Iterable[tuple[float, float, float]], key: str = "") -> None:
        """A level line over each span (start, end, value), joined to the last one if they meet."""
        parts, reached = [], None
        for start, end, value in spans:
            parts.append(f"V{self._y(value)}" if start == reached else f"M{self._at(start, value)}")
            parts.append(f"H{self._x(end)}")
            reached = end
        self._add(f"line {style}", "".join(parts), key)

    def boxes(self, style: str, boxes: Iterable[tuple[float, float, float, float]], key: str = "") -> None:
        """Each is (left, right, bottom, top)."""
        sides = ((self._x(x0), self._x(x1), self._y(y0), self._y(y1)) for x0, x1, y0, y1 in boxes)
        outlines = (f"M{left} {bottom}V{top}H{right}V{bottom}Z" for left, right, bottom, top in sides)
        self._add(f"area {style}", "".join(outlines), key)

    def bars(self, style: str, spans: Iterable[tuple[float, float, float]], key: str = "") -> None:
        gapped = ((start, end, (end - start) / 10, value) for start, end, value in spans)
        self.boxes(style, ((start + gap, end - gap, self.y.low, top) for start, end, gap, top in gapped), key)

    def dots(self, style: str, points: Iterable[Point], key: str = "") -> None:
        self._add(f"dots {style}", "".join(f"M{self._at(*point)}h.01" for point in points), key)

    def mark(self, symbol: str, point: Point, key: str, href: str = "", title: str = "") -> None:
        self.marks.append(Mark(symbol, self.left(point[0]), self.top(point[1]), href, title))
        self.legend[f"#{symbol}"] = key

    def link(self, start: float, end: float, href: str, title: str) -> None:
        self.links.append((self.left(start), round(self.left(end) - self.left(start), 2), href, title))

    def left(self, x: float) -> float:
        """In percent, as is `top`."""
        return round(100 * self.x.share(x), 2)

    def top(self, y: float) -> float:
        return round(100 * (1 - self.y.share(y)), 2)

    def _at(self, x: float, y: float) -> str:
        return f"{self._x(x)} {self._y(y)}"

    def _x(self, x: float) -> str:
        return f"{SIDE * self.x.share(x):.1f}"

    def _y(self, y: float) -> int:
        return SIDE - int(SIDE * self.y.share(y))

    def _add(self, style: str, path: str, key: str) -> None:
        if path.strip("MZ"):
            self.paths.append((style, path))
            if key:
                self.legend[style] = key


def hertz_ticks(hertz: Iterable[float], low: float, high: float) -> list[tuple[float, str]]:
    return [
        (each, f"{each / 1000:g}k" if each >= 1000 else f"{each:g}") for each in hertz if low <= each <= high
    ]
