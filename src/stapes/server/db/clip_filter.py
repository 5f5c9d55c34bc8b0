"""Which clips a search is for, as SQL for rows and as a test of packed clips."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import (
    bindparam,
)

from stapes.errors import SettingError
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.schema import clips
from stapes.server.db.verdicts import ClipVerdict

CONDITIONS = {
    "since": clips.c.time >= bindparam("since"),
    "until": clips.c.time < bindparam("until"),
    "ends_after": clips.c.time + clips.c.seconds > bindparam("ends_after"),
    "min_score": clips.c.score >= bindparam("min_score"),
    "max_score": clips.c.score <= bindparam("max_score"),
    "label": (clips.c.label == bindparam("label")) & ~clips.c.unknown,
    "source": clips.c.source == bindparam("source"),
    "alarm": clips.c.alarm_id == bindparam("alarm"),
    "digests": clips.c.codec == "digest",
    "with_packet": clips.c.bytes > 0,
    "settled": ~clips.c.pending,
}
"""On rows, for each field of `ClipFilter` that is `given`."""


@dataclass(frozen=True)
class ClipFilter:
    since: float | None = None
    until: float | None = None
    ends_after: float | None = None
    min_score: float | None = None
    max_score: float | None = None
    verdicts: Collection[ClipVerdict | None] | None = None
    """Among them, None stands for a clip that has none yet."""
    # No packed clip has these three,
    label: str | None = None
    source: str | None = None
    alarm: int | None = None
    # and every one is all of these.
    digests: Literal[True] | None = None
    with_packet: Literal[True] | None = None
    settled: Literal[True] | None = None
    """Not pending."""

    def __post_init__(self) -> None:
        low, high = self.min_score, self.max_score
        if low is not None and high is not None and low > high:
            raise SettingError(f"the lowest score, {low:g}, is above the highest, {high:g}")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in CONDITIONS and value is not None}

    def among(self, packed: list[Clip]) -> list[Clip]:
        since, until, ends_after = self.since, self.until, self.ends_after
        low, high, verdicts = self.min_score, self.max_score, self.verdicts
        return [
            clip
            for clip in packed
            if (since is None or clip.time >= since)
            and (until is None or clip.time < until)
            and (ends_after is None or clip.time + clip.seconds > ends_after)
            and (low is None or (clip.score is not None and clip.score >= low))
            and (high is None or (clip.score is not None and clip.score <= high))
            and (verdicts is None or clip.verdict in verdicts)
        ]
