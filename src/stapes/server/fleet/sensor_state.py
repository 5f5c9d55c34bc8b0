"""What the server remembers of a sensor between batches, beside its monitor."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.verdicts import ClipVerdict

RUN = 3
"""This many clips in a row make a sensor silent, or show that its clips cannot be scored."""
BACKLOG = "those that now arrive are from before the request to learn again"
NOTHING_YET = "no clip has arrived yet"
UNHEARD = "the sensor need not report, and has not for over a day"
_UNUSABLE = frozenset([ClipVerdict.WAITING, ClipVerdict.REFUSED, None])


class SensorState(Struct, omit_defaults=True):
    """Stored as JSON under these names. A default is left out, and so must never change."""

    absent: str = NOTHING_YET
    """Why no clips come, if none do."""
    unusable: int = 0
    silent: int = 0
    """These two count the latest clips in a row."""
    trouble: str = ""
    """Why the latest such clip was unusable or silent."""
    names_only: bool = False
    """Whether the latest clip was only named, with no search for faults."""
    tags: int = 0
    """How many of the latest clips in a row were tags."""
    limit_told: int = 0
    """When the latest day or night began whose noise limit people were told of."""
    explanation: str = ""
    """The text of the open alarm, or of the notice."""
    told: str = ""
    """`silent` or `no_data`, if that is the last that people were told."""
    silence_told_at: float = 0
    gathered: int = 0
    """How many clips the baseline has so far."""
    relearn_at: float = 0
    """When someone asked to learn again. What arrived before is of the machine as it was."""
    relearn_live: bool = False
    """Whether the sensor was sending fresh clips then, so that their own times tell the same."""
    in_backlog: bool = False
    """Whether the latest clip was from before that request."""
    unfed: list[int] = []
    """The clips that schema 0001 had gathered for a baseline, until the sensor has a monitor."""
    baseline: dict[str, Any] | None = None
    """As schema 0001 kept it. It is only read."""

    def __post_init__(self) -> None:
        baseline, self.baseline = self.baseline, None
        if baseline:
            self.relearn_at, self.relearn_live = baseline["since"], baseline["live"]
            self.unfed = [clip_id for clip_id, _ in baseline["clips"]]
            self.gathered = len(self.unfed)

    def note(self, new: Sequence[StoredClip]) -> None:
        """Count the clips into the runs."""
        for clip in new:
            verdict = clip.found.verdict
            self.tags = self.tags + 1 if clip.codec == "tags" else 0
            self.unusable = self.unusable + 1 if verdict in _UNUSABLE else 0
            if not self.unusable:
                self.silent = self.silent + 1 if verdict == "silent" else 0
                self.names_only = verdict == "heard"
            if self.unusable or self.silent:
                self.trouble = clip.found.reason or ""
        self.in_backlog = self.is_backlog(new[-1])

    def is_backlog(self, clip: StoredClip) -> bool:
        """Whether the clip is from before the request to learn again."""
        is_older = self.relearn_live and clip.dated and clip.time < self.relearn_at
        return is_older or clip.received_at < self.relearn_at
