"""Tones and impact rates that keep coming, and that the baseline lacks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.impacts import mirrored
from stapes.tasks.detect.spectra import median
from stapes.util.arrays import Floats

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


def is_near(part: Part, hertz: Floats, others: Floats) -> NDArray[np.bool_]:
    """Lines by others."""
    share, hz = _TOLERANCE[part]
    return np.abs(hertz[:, None] - others) <= share * hertz[:, None] + hz


def _all_lines(clips: Sequence[Lines]) -> tuple[Floats, Floats]:
    return np.concatenate([each.hertz for each in clips]), np.concatenate([each.prominence for each in clips])


class HealthyLines:
    """The lines of one part that healthy clips have had."""

    def __init__(self, part: Part, baseline: Sequence[Digest], marked: Sequence[Digest]) -> None:
        self.part = part
        known = [lines for clip in baseline if np.isfinite((lines := getattr(clip, part)).rest_below)]
        self._floor, self._clips = np.inf, len(known)
        self._listed: Floats = np.zeros(0)
        self._healthy: tuple[Floats, Floats] = self._listed, self._listed
        self._marked: tuple[Floats, Floats] = self._healthy
        if len(known) >= _FEWEST_HEALTHY:
            self._floor = float(np.median([lines.rest_below for lines in known]))
            self._healthy, self._listed = _with_harmonics(known), _all_lines(known)[0]
            if marked:
                self._marked = _with_harmonics([getattr(clip, part) for clip in marked])

    def new_in(self, clips: Sequence[Digest], speed: float = 1.0, faint: bool = False) -> list[NewLine]:
        """Those that half of these clips have, the strongest first.

        A `faint` one need not be stronger than it ever was, but must have become far more common.
        """
        hertz, prominence = _all_lines([getattr(clip, self.part) for clip in clips])
        least, needed = _LEAST_EXCESS_DB[self.part], max(2, _SHARE * len(clips))
        strong = prominence >= self._floor + (0 if faint else least)
        if strong.sum() < needed:
            return []
        hertz, prominence = hertz[strong], prominence[strong]
        same = is_near(self.part, hertz, hertz)
        found: list[NewLine] = []
        for line in np.argsort(-prominence, kind="stable"):
            if (count := same[line].sum()) < needed:
                continue
            members = same[line].copy()
            same[members] = False
            new = NewLine(float(median(hertz[members])), float(median(prominence[members])))
            # Mains hum keeps its place when the speed changes, and the machine's own lines move.
            places = np.array([new.hertz, new.hertz / speed])
            healthy, marked = (
                np.sort(heights[is_near(self.part, places, known).any(axis=0)])[::-1]
                for known, heights in (self._healthy, self._marked)
            )
            rank = min(int(_HEALTHY_SHARE * self._clips), len(healthy) - 1)
            ceiling = max(healthy[rank] if len(healthy) else self._floor, marked.max(initial=0))
            usual = is_near(self.part, places, self._listed).any(axis=0).sum() / self._clips
            is_commoner = count / len(clips) >= usual + _COMMONER and not len(marked)
            if new.prominence >= ceiling + least or (faint and is_commoner and new.hertz > _FASTEST_SHAFT_HZ):
                found.append(new)
        return found


def _with_harmonics(clips: Sequence[Lines]) -> tuple[Floats, Floats]:
    """An impact rate may stand for its first multiples too."""
    hertz, prominence = _all_lines(clips)
    reach = np.concatenate([np.ones(len(each.hertz)) if each.reach is None else each.reach for each in clips])
    multiple, line = np.nonzero(np.arange(1, _MOST_HARMONICS + 1)[:, None] <= reach)
    return np.where(multiple, mirrored(hertz[line] * (multiple + 1)), hertz[line]), prominence[line]
