"""What a bench returns: its rows, and what it had to say on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stapes.lab.reporting.tables import Row


@dataclass
class Outcome:
    tell: Callable[[str], None] = field(repr=False, compare=False)
    """Hears each problem and notice as it arises."""
    rows: list[Row] = field(default_factory=list)
    """Those of `results.csv`."""
    controls: list[Row] = field(default_factory=list)
    """Those of `controls.csv`, where the bench has controls."""
    problems: list[str] = field(default_factory=list)
    """Files that were left out and cells that failed."""
    notices: list[str] = field(default_factory=list)

    def fail(self, problem: str) -> None:
        self.problems.append(problem)
        self.tell(problem)

    def notice(self, message: str) -> None:
        self.notices.append(message)
        self.tell(message)
