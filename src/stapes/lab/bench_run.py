"""One run of a bench: what every bench checks first, shares on the way, and returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from stapes.errors import SettingError
from stapes.lab.harness.codec_under_test import choose_reference, make_candidates
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.reporting.tables import Row
from stapes.signal.reading import ReadOptions


def require_lists(**arguments: object) -> None:
    """A single name would be taken letter by letter."""
    if any(isinstance(given, str | Path) for given in arguments.values()):
        *others, last = (name.replace("_", " ") for name in arguments)
        raise SettingError(f"{', '.join(others)} and {last} are each a list")


class BenchRun:
    def __init__(
        self,
        codecs: Sequence[str],
        out: str | Path,
        weights: Sequence[str | Path],
        reference: str | None,
        channel: int | None,
        jobs: int | None,
        tell: Callable[[str], None],
    ) -> None:
        """`tell` hears each problem and notice as it arises."""
        self.out, self.channel, self.jobs = Path(out).resolve(), ReadOptions(channel).channel, jobs
        self.candidates = make_candidates(codecs, [Path(file) for file in weights])
        self.reference = choose_reference(self.candidates, reference)
        self.rows: list[Row] = []
        """Those of `results.csv`."""
        self.controls: list[Row] = []
        """Those of `controls.csv`, where the bench has controls."""
        self.problems: list[str] = []
        """Files that were left out and jobs that failed."""
        self.notices: list[str] = []
        self._tell = tell

    @cached_property
    def cache(self) -> PacketCache:
        """Its first use makes the folder `out`, so check the call before."""
        return PacketCache.inside(self.out)

    @property
    def remarks(self) -> list[str]:
        return self.problems + self.notices

    def fail(self, problem: str) -> None:
        self.problems.append(problem)
        self._tell(problem)

    def notice(self, message: str) -> None:
        self.notices.append(message)
        self._tell(message)

    def without_results(self) -> Self:
        """End without writing: earlier results are worth more than empty tables."""
        self.fail("no codec has a result, so nothing is written")
        return self
