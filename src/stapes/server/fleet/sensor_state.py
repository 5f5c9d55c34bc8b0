"""What a sensor's recent clips add up to. One clip changes no state: see docs/guides/server.md."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

from stapes.server.db.verdicts import ClipVerdict

WINDOW = 10
CALM_CLIPS = 2 * WINDOW
RUN = 3
"""This many clips in a row make a sensor silent, or show that its clips cannot be scored."""
NOTHING_YET = "no clip has arrived yet"

_CHANCE = 1e-6
_DRIFT = 2


@lru_cache
def flags_needed(false_alarms: float) -> int:
    """The fewest flags in a window that healthy sound gives once in a million, even at twice its rate."""
    rate, chance = min(1.0, _DRIFT * false_alarms), 0.0
    for flags in range(WINDOW, 0, -1):
        chance += math.comb(WINDOW, flags) * rate**flags * (1 - rate) ** (WINDOW - flags)
        if chance > _CHANCE:
            return min(flags + 1, WINDOW)
    return 1


class Flag(NamedTuple):
    clip_id: int
    time: float
    score: float
    threshold: float


@dataclass
class SensorState:
    absent: str = NOTHING_YET
    """Why no clips come, if none do."""
    unusable: int = 0
    silent: int = 0
    """These two count the latest clips in a row."""
    trouble: str = ""
    """Why the latest such clip was unusable or silent."""
    names_only: bool = False
    """Whether the latest clip was only named, with no search for faults."""
    window: list[Flag | None] = field(default_factory=list)
    """The latest judged clips while no alarm is open, from the oldest flagged one. None is a healthy one."""
    calm: int = 0
    """Healthy clips since the open alarm's latest flag."""
    flagged_at: float = 0
    """The time of that flag."""
    settled: list[float] = field(default_factory=list)
    """From when to when the latest ended alarm lasted."""
    explanation: str = ""
    told: str = ""
    """`silent` or `no_data`, if that is the last that people were told."""
    silence_told_at: float = 0
    baseline: dict[str, Any] = field(default_factory=dict)
    """The fields of a `BaselineProgress`, while there is no model."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "window": [flag and Flag(*flag) for flag in fields.get("window", [])]})

    def note(self, verdict: ClipVerdict, reason: str | None) -> None:
        """Count one clip into the runs."""
        self.unusable = self.unusable + 1 if not verdict.is_usable else 0
        if not self.unusable:
            self.silent = self.silent + 1 if verdict == ClipVerdict.SILENT else 0
            self.names_only = verdict == ClipVerdict.HEARD
        if self.unusable or self.silent:
            self.trouble = reason or ""

    def suspect(self, flag: Flag | None, false_alarms: float) -> list[Flag]:
        """Count one judged clip while no alarm is open. Gives the flags that raise one, if they now do."""
        self.window = [*self.window, flag][-WINDOW:]
        while self.window and self.window[0] is None:
            del self.window[0]
        flags = [each for each in self.window if each]
        if not flags or len(flags) < flags_needed(false_alarms):
            return []
        self.window, self.calm, self.flagged_at = [], 0, flags[-1].time
        return flags

    def recover(self, flagged: bool, time: float, dated: bool) -> bool:
        """Count one judged clip while an alarm is open. Says whether the alarm is over."""
        if flagged:
            self.calm, self.flagged_at = 0, time
        elif not dated or time >= self.flagged_at:  # Sound from before a fault is no sign of recovery.
            self.calm += 1
        return self.calm >= CALM_CLIPS

    def is_settled(self, time: float) -> bool:
        """Whether a clip of this time belongs to an alarm that has ended."""
        return bool(self.settled) and self.settled[0] <= time <= self.settled[1]
