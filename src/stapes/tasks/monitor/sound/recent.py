"""Healthy sound as it has been lately, and how steeply a clip rises over it."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from stapes.tasks.detect.spectra import grouped
from stapes.tasks.monitor.sound.anchor import RANGE_DEVIATIONS, Anchor, pairs, total_db, wide
from stapes.util.arrays import Floats

RISING_DB = 2.0

_STEEP_DB = 6.0


class Steepness(IntEnum):
    """A monitor's state stores these numbers."""

    NONE = 0
    RISING = 1
    """The sound is a little louder, or one band's clicks have four times their amplitude."""
    RINGING = 2
    """Two bands have four times their amplitude, though the whole sound may be no louder."""
    LOUD = 3
    """The whole sound has twice its amplitude, and so have a quarter of the bands."""
    VIOLENT = 4
    """So has the machine's own sound, or the whole has four times its amplitude."""


class RecentSound:
    """Of one operating state. `stored` is what `followed` gave, or None if it is still the anchor's."""

    def __init__(self, anchor: Anchor, state: int, stored: bytes | None) -> None:
        self.anchor, self._state, self.stored = anchor, state, stored
        states = anchor.states
        self._row = first = states.centres[state]
        self.moved: Floats | None = None
        """How far it lies from the anchor, as a row of `spectra`."""
        self._deviations = states.group_deviations[state]
        if stored is not None:
            values = np.frombuffer(stored, "<f2").astype(float)
            self.moved, self._deviations = values[: len(first)], values[len(first) :]
            self._row = first + self.moved
        self._total = total_db(self._row[: states.bands])
        self.level = states.levels[state] + (self._total - anchor.totals[state])

    def followed(self, row: Floats, deviations: Floats, share: float) -> bytes:
        """As it is stored, once it has moved by this share of the way to a median and its groups' scatter."""
        moved = share * (row - self._row)
        if self.moved is not None:
            moved += self.moved
        scatter = self._deviations + share * (deviations - self._deviations)
        return np.concatenate([moved, scatter]).astype("<f2").tobytes()

    def is_raised(self, rises: Floats) -> bool:
        """Whether `Heard.rises` still holds one against this sound."""
        return self.moved is None or bool(np.count_nonzero(rises > self._rises))

    def steepness(self, row: Floats, groups: Floats) -> Steepness:
        bands = self.anchor.states.bands
        level = total_db(row[:bands]) - self._total
        over = (wide(groups) - self._ceilings).tolist()
        half = len(over) // 2
        steady, clicks = sorted(over[:half]), over[half:]
        if level >= _STEEP_DB and steady[-max(1, half // 4)] >= _STEEP_DB:
            # Another source mostly raises the bands in which the machine is quiet.
            is_violent = level >= 2 * _STEEP_DB or self._shares.dot((row - self._row)[:bands]) >= _STEEP_DB
            return Steepness.VIOLENT if is_violent else Steepness.LOUD
        if steady[-2] >= 2 * _STEEP_DB:
            return Steepness.RINGING
        is_rising = (level >= RISING_DB and steady[-1] > 0) or max(clicks) >= 2 * _STEEP_DB
        return Steepness.RISING if is_rising else Steepness.NONE

    @cached_property
    def _rises(self) -> Floats:
        moved = grouped(self._row) - self.anchor.states.group_centres[self._state]
        return pairs(moved[: len(moved) // 2])

    @cached_property
    def _ceilings(self) -> Floats:
        """The top of each wide band's range. A machine's rough first hours must not hide its failure."""
        deviations = np.minimum(
            wide(self.anchor.states.group_deviations[self._state]), wide(self._deviations)
        )
        ceilings: Floats = wide(grouped(self._row)) + RANGE_DEVIATIONS * deviations
        return ceilings

    @cached_property
    def _shares(self) -> Floats:
        """Each band's share of the power."""
        shares: Floats = 10 ** ((self._row[: self.anchor.states.bands] - self._total) / 10)
        return shares
