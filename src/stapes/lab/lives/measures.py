"""What the severities of a case come to, and of many cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stapes.lab.lives.cases import Case
from stapes.tasks.monitor import Severity


@dataclass(frozen=True)
class Outcome:
    name: str
    kind: str
    clips: int
    healthy_clips: int
    first_warning: int | None
    first_danger: int | None
    """These two are clips, counted from 0."""
    last_severity: Severity
    part: str | None
    """The first that was named."""
    named_at: int | None

    @classmethod
    def of(cls, case: Case, severities: Sequence[str], parts: Sequence[str | None] = ()) -> Self:
        """From the machine's severity and diagnosis after each clip."""
        ranks = [Severity(severity).rank for severity in severities]
        warning, danger = (
            next((clip for clip, rank in enumerate(ranks) if rank >= least.rank), None)
            for least in (Severity.WARNING, Severity.DANGER)
        )
        named_at, part = next(((clip, part) for clip, part in enumerate(parts) if part), (None, None))
        last = Severity(severities[-1])
        return cls(
            case.name, case.kind, len(ranks), case.healthy_clips, warning, danger, last, part, named_at
        )

    @property
    def is_false_warning(self) -> bool:
        return self.first_warning is not None and self.first_warning < self.healthy_clips

    @property
    def is_missed(self) -> bool:
        return self.kind == "fault story" and not self.last_severity.is_alarm

    @property
    def ends_in_danger(self) -> bool:
        """And had none while healthy."""
        return self.last_severity == Severity.DANGER and (self.first_danger or 0) >= self.healthy_clips


def summary(outcomes: Sequence[Outcome]) -> dict[str, int]:
    lives = [outcome for outcome in outcomes if outcome.kind == "life"]
    stories = [outcome for outcome in outcomes if outcome.kind != "life"]
    return {
        "lives": len(lives),
        "warned_while_healthy": sum(life.is_false_warning for life in lives),
        "ended_in_danger": sum(life.ends_in_danger for life in lives),
        "simulated_stories": len(stories),
        "faults_missed": sum(story.is_missed for story in stories),
        "false_warnings": sum(story.is_false_warning for story in stories),
    }
