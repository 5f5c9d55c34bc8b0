"""What the server remembers of a sensor between batches, beside its monitor."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.verdicts import ClipVerdict

RUN = 3
"""This many clips in a row make a sensor silent, or show that its clips cannot be scored."""
BACKLOG = "those that now arrive are from before the request to learn again"
NOTHING_YET = "no clip has arrived yet"
UNHEARD = "the sensor need not report, and has not for over a day"


@dataclass
class SensorState:
    """Stored as JSON under these names."""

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
    unfed: list[int] = field(default_factory=list)
    """The clips that schema 0001 had gathered for a baseline, until the sensor has a monitor."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        state = cls(**{name: stored[name] for name in _NAMES if name in stored})
        if baseline := stored.get("baseline"):  # As schema 0001 kept it.
            state.relearn_at, state.relearn_live = baseline["since"], baseline["live"]
            state.unfed = [clip_id for clip_id, _ in baseline["clips"]]
            state.gathered = len(state.unfed)
        return state

    def note(self, verdict: ClipVerdict, reason: str | None) -> None:
        """Count one clip into the runs."""
        self.unusable = 0 if verdict.is_usable else self.unusable + 1
        if not self.unusable:
            self.silent = self.silent + 1 if verdict == ClipVerdict.SILENT else 0
            self.names_only = verdict == ClipVerdict.HEARD
        if self.unusable or self.silent:
            self.trouble = reason or ""

    def is_backlog(self, clip: StoredClip) -> bool:
        """Whether the clip is from before the request to learn again."""
        is_older = self.relearn_live and clip.dated and clip.time < self.relearn_at
        return is_older or clip.received_at < self.relearn_at


_NAMES = [each.name for each in fields(SensorState)]
