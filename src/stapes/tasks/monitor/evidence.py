"""How suspect clips add up: a change must last, or keep coming back, before it is reviewed as a fault."""

import statistics
from collections.abc import Sequence

from msgspec import Struct

ENOUGH = 8.0
LOOK_SECONDS = 40.0
"""Clips that are closer together than this hear the same passing noise, and count as parts of one."""
LASTING_SECONDS = ENOUGH * LOOK_SECONDS
RECENT_CLIPS = 24
REVIEW_EVERY = 12
REVIEWED_CLIPS = 16
FEW_CLIPS = 4
PATIENCE_CLIPS = 48

_MOST = 1.5 * ENOUGH
_CALM_WEIGHT = 0.75
_FORGETTING = 0.015  # So a clear fault in one clip of 50 still adds up.
_CLEAR_EXCESS = 2.0
_LEAST_WEIGHT = 0.45


class Sample(Struct, array_like=True, frozen=True, gc=False):
    """A clip of the running machine."""

    packet: bytes
    """A digest, cut to `size`."""
    size: int
    time: float
    excess: float
    """By how much its score passes the limit. If it does, the clip counts as flagged here."""


def flagged_share(clips: Sequence[Sample]) -> float:
    return len([clip for clip in clips if clip.excess > 0]) / len(clips)


class Evidence(Struct, omit_defaults=True):
    """Two cumulative sums, each of which falls back toward zero while the sound is healthy."""

    lasting: float = 0.0
    run: int = 0
    run_since: float = 0.0
    """How many clips have come since `lasting` was zero, and from when."""
    recurring: float = 0.0
    flags: list[Sample] = []
    """The latest flagged clips."""
    pauses: list[int] = []
    """How many clips came between each of them and the one before."""
    count: int = 0
    since: float = 0.0
    """How many have been flagged since `recurring` was zero, and from when."""
    episode_at: float = 0.0
    pause: int = 0
    unreviewed: int = 0

    @property
    def is_lasting(self) -> bool:
        return self.lasting >= ENOUGH

    @property
    def is_recurring(self) -> bool:
        return self.recurring >= ENOUGH

    @property
    def usual_pause(self) -> float:
        return float(statistics.median(self.pauses or [0]))

    def add(self, clip: Sample, is_suspect: bool, gap: float) -> None:
        """`gap` is the time from the clip before. A flagged clip is always a suspect."""
        look = gap / LOOK_SECONDS if gap < LOOK_SECONDS else 1
        if is_suspect:
            self.run_since = min(self.run_since, clip.time) if self.run else clip.time
            self.lasting, self.unreviewed = min(_MOST, self.lasting + look), self.unreviewed + 1
        elif self.lasting:
            self.lasting = max(0.0, self.lasting - _CALM_WEIGHT * look)
        self.run = self.run + 1 if self.lasting else 0
        if clip.excess > 0:
            self._add_flag(clip)
        elif self.count:
            self.pause, self.recurring = self.pause + 1, self.recurring - _FORGETTING
            if self.recurring <= 0:
                self.forget_flags()

    def _add_flag(self, clip: Sample) -> None:
        if not self.count or self.pause:
            weight = min(1.0, max(_LEAST_WEIGHT, clip.excess / _CLEAR_EXCESS))
            look = min(1.0, abs(clip.time - self.episode_at) / LOOK_SECONDS) if self.count else 1
            # One unflagged clip may be no more than a breath within one noise.
            self.recurring = min(_MOST, self.recurring + weight * look * (0.5 if self.pause == 1 else 1))
            self.episode_at = clip.time
        self.since = min(self.since, clip.time) if self.count else clip.time
        self.flags = [*self.flags[1 - REVIEWED_CLIPS :], clip]
        self.pauses = [*self.pauses[1 - REVIEWED_CLIPS :], self.pause]
        self.count, self.pause = self.count + 1, 0

    def forget_flags(self) -> None:
        self.flags, self.pauses, self.count, self.recurring, self.pause = [], [], 0, 0.0, 0

    def retract(self) -> None:
        """Forget the clip before, if it was a lone flag."""
        if self.run == 1 and self.flags and not self.pause:
            self.flags, self.pauses, self.count = self.flags[:-1], self.pauses[:-1], self.count - 1
            self.lasting, self.run, self.recurring = 0.0, 0, max(0.0, self.recurring - 1)

    def worst_flags(self) -> list[Sample]:
        """Some of the others were flagged by chance."""
        ranked = sorted(clip.excess for clip in self.flags)
        least = max(ranked[len(ranked) // 4], ranked[-min(len(ranked), FEW_CLIPS)] / 4)
        return [clip for clip in self.flags if clip.excess >= least]
