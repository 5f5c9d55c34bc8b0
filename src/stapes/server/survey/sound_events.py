"""Events: stretches of one source that stand out from the background."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

ABOVE_DB = 10
"""An event's LAeq is this far above the background."""

_PAUSE_SECONDS = 2
_STEP_DB = 6
_KEPT_A_QUARTER = 5


class SoundEvent(NamedTuple):
    """Stored in this order, as JSON."""

    start: float
    end: float
    seconds: float
    """Those that were heard."""
    energy: float
    lafmax: float
    clip_id: int
    """Its loudest clip, which gives the label."""
    source: str
    label: str

    @property
    def laeq(self) -> float:
        return 10 * math.log10(self.energy / self.seconds)


def loudest_runs(pieces: Iterable[SoundEvent]) -> list[SoundEvent]:
    """What a quarter keeps of its clips. Which are events shows only against a longer time's background."""
    heard = (piece for piece in pieces if piece.seconds > 0)
    runs = _joined(heard, lambda run, piece: abs(run.laeq - piece.laeq) < _STEP_DB)
    return sorted(sorted(runs, key=lambda run: -run.laeq)[:_KEPT_A_QUARTER])


def events_among(runs: Iterable[SoundEvent], background: float | None) -> list[SoundEvent]:
    """From the runs of some quarters, in time order. Without a background, a trigger chose them all."""
    return _joined(run for run in runs if background is None or run.laeq >= background + ABOVE_DB - 1e-6)


def _joined(
    pieces: Iterable[SoundEvent], belongs: Callable[[SoundEvent, SoundEvent], bool] = lambda *_: True
) -> list[SoundEvent]:
    runs: list[SoundEvent] = []
    for piece in pieces:
        run = runs[-1] if runs else None
        if (
            run
            and run.source == piece.source
            and piece.start - run.end < _PAUSE_SECONDS
            and belongs(run, piece)
        ):
            seconds, energy = run.seconds + piece.seconds, run.energy + piece.energy
            louder = piece if piece.lafmax > run.lafmax else run
            runs[-1] = louder._replace(
                start=run.start, end=max(run.end, piece.end), seconds=seconds, energy=energy
            )
        else:
            runs.append(piece)
    return runs
