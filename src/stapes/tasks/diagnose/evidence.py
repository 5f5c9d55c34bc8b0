"""What impacts and tones share as evidence: the result, and what healthy clips had at a line's place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stapes.signal.rungs import Lines

SPEED_TOLERANCE = 0.04
"""How far load and slip together may move a line from where the given speed puts it."""

_HEALTHY_QUANTILE = 0.9


@dataclass(frozen=True)
class Diagnosis:
    part: str
    """`outer race`, `inner race`, `ball`, `cage`, `gear tooth`, `unbalance`, `misalignment`, `vanes` or
    `gear mesh`."""
    evidence: str

    def __str__(self) -> str:
        return f"{self.part}: {self.evidence}"


def usual_most(values: Sequence[float]) -> float:
    """What nine in ten healthy clips stay within."""
    return float(sorted(values)[math.ceil(_HEALTHY_QUANTILE * len(values)) - 1])


def healthy_prominence(healthy: Sequence[Lines], hertz: float, within_hz: float) -> float:
    """How prominent a line near this place was or may have been. It is 0 where no healthy clip tells."""
    known = [lines for lines in healthy if math.isfinite(lines.rest_below)]
    if not known:
        return 0.0
    return usual_most([_prominence_near(lines, hertz, within_hz) for lines in known])


def _prominence_near(lines: Lines, hertz: float, within_hz: float) -> float:
    reaches = [1] * len(lines.hertz) if lines.reach is None else lines.reach.tolist()
    for rate, db, reach in zip(lines.hertz.tolist(), lines.prominence.tolist(), reaches, strict=True):
        if abs(min(max(round(hertz / rate), 1), reach) * rate - hertz) <= within_hz:
            return float(db)
    return lines.rest_below
