"""Tones and impact rates that keep coming, and that the baseline lacks."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from stapes.signal.digest_batch import LineBatch
from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.impacts import mirrored
from stapes.util.arrays import Bools, Floats, Ints

Part = Literal["tones", "impacts"]

# Two lines are the same one if they differ by up to a share of their frequency plus some Hz.
_TOLERANCE = {"tones": (0.015, 6.0), "impacts": (0.02, 1.0)}
_LEAST_EXCESS_DB = {"tones": 6.0, "impacts": 3.0}  # Neighbouring machines bring tones, but few impacts.
_SHARE = 0.5
_FASTEST_SHAFT_HZ = 62.0  # Of a motor on the mains. A healthy shaft faintly beats at its own rate.
_COMMONER = 0.4
_HEALTHY_SHARE = 0.05
_FEWEST_HEALTHY = 5
_MOST_HARMONICS = 8


class NewLine(NamedTuple):
    hertz: float
    prominence: float


def is_near(part: Part, hertz: float, others: Iterable[float]) -> bool:
    """Whether any of the others is the same line."""
    share, hz = _TOLERANCE[part]
    within = share * hertz + hz
    return any(abs(other - hertz) <= within for other in others)


class _Known(NamedTuple):
    hertz: Floats
    prominence: Floats


def _all_lines(clips: Sequence[Lines]) -> _Known:
    return _Known(
        np.concatenate([each.hertz for each in clips]), np.concatenate([each.prominence for each in clips])
    )


class HealthyLines:
    """The lines of one part that healthy clips have had."""

    def __init__(self, part: Part, baseline: Sequence[Digest], marked: Sequence[Digest]) -> None:
        self.part = part
        known = [lines for clip in baseline if np.isfinite((lines := getattr(clip, part)).rest_below)]
        self._floor, self._clips = np.inf, len(known)
        self._healthy = self._listed = self._marked = _Known(np.zeros(0), np.zeros(0))
        if len(known) >= _FEWEST_HEALTHY:
            self._floor = float(np.median([lines.rest_below for lines in known]))
            self._healthy, self._listed = _with_harmonics(known), _all_lines(known)
            if marked:
                self._marked = _with_harmonics([getattr(clip, part) for clip in marked])

    def new_in(self, lines: LineBatch, clips: Ints, speed: float = 1.0, faint: bool = False) -> list[NewLine]:
        """Those that half of these clips have, the strongest first.

        A `faint` one need not be stronger than it ever was, but must have become far more common.
        """
        least, needed = _LEAST_EXCESS_DB[self.part], max(2, _SHARE * len(clips))
        strong = lines.prominence >= self._floor + (0 if faint else least)
        if np.count_nonzero(strong) < needed:
            return []
        strong = (strong & lines.listed).take(clips, axis=0)
        hertz, prominence = (
            lines.hertz.take(clips, axis=0)[strong],
            lines.prominence.take(clips, axis=0)[strong],
        )
        same = self._near(hertz[:, None], hertz)
        counts = same.sum(axis=1)
        found, is_left = [], counts >= needed
        while np.count_nonzero(is_left):
            line = np.where(is_left, prominence, -1.0).argmax()
            members = same[line]
            is_left[members] = False
            new = NewLine(median(hertz[members].tolist()), median(prominence[members].tolist()))
            if self._is_stronger(new, speed) or (
                faint and self._is_commoner(new, speed, counts[line] / len(clips))
            ):
                found.append(new)
        return found

    def _is_stronger(self, new: NewLine, speed: float) -> bool:
        least = _LEAST_EXCESS_DB[self.part]
        healthy = self._heights(self._healthy, new, speed)
        rank = min(int(_HEALTHY_SHARE * self._clips), len(healthy) - 1)
        if new.prominence < (healthy[rank] if len(healthy) else self._floor) + least:
            return False
        return bool(new.prominence >= self._heights(self._marked, new, speed).max(initial=0) + least)

    def _is_commoner(self, new: NewLine, speed: float, share: float) -> bool:
        if new.hertz <= _FASTEST_SHAFT_HZ or len(self._heights(self._marked, new, speed)):
            return False
        return share >= len(self._heights(self._listed, new, speed)) / self._clips + _COMMONER

    def _heights(self, known: _Known, new: NewLine, speed: float) -> Floats:
        """Mains hum keeps its place when the speed changes, and the machine's own lines move."""
        near = self._near(new.hertz, known.hertz)
        if speed != 1:
            near |= self._near(new.hertz / speed, known.hertz)
        return known.prominence[near]

    def _near(self, hertz: float | Floats, others: Floats) -> Bools:
        share, hz = _TOLERANCE[self.part]
        near: Bools = np.abs(others - hertz) <= share * hertz + hz
        return near


def _with_harmonics(clips: Sequence[Lines]) -> _Known:
    """The strongest first. An impact rate may stand for its first multiples too."""
    hertz, prominence = _all_lines(clips)
    reach = np.concatenate([np.ones(len(each.hertz)) if each.reach is None else each.reach for each in clips])
    multiple, line = np.nonzero(np.arange(1, _MOST_HARMONICS + 1)[:, None] <= reach)
    order = np.argsort(-prominence[line])
    multiple, line = multiple[order], line[order]
    return _Known(np.where(multiple, mirrored(hertz[line] * (multiple + 1)), hertz[line]), prominence[line])
