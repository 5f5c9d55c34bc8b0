"""A kind of change: whether a clip has it, and whether another change is the same."""

from typing import Self

import numpy as np
from msgspec import Struct

from stapes.signal.rungs import Digest
from stapes.tasks.monitor.sound.lines import Part, is_near
from stapes.tasks.monitor.sound.review import CORROBORATED, GROWTH_DB, Review
from stapes.util.arrays import Floats

_SAME_KIND_RATIO = 1.5
_MOST_LINES = 12
_HARMONICS = [*range(1, 9), *(1 / harmonic for harmonic in range(2, 9))]


class Signature(Struct, omit_defaults=True, frozen=True):
    text: str
    groups: bytes = b""
    """Little-endian float16: the dB by which each group of both spectra has changed beyond doubt."""
    midpoint: float = 0.0
    """A clip has the change if its groups, projected on those, pass this."""
    tones: tuple[float, ...] = ()
    impacts: tuple[float, ...] = ()

    @classmethod
    def of(cls, found: Review, text: str = "") -> Self:
        # A change that shows only in lines leaves too little in the spectra to know a clip by.
        sure = found.sure.astype("<f2")
        groups = sure.tobytes() if found.damage >= CORROBORATED else b""
        midpoint = float(sure @ (found.groups - found.change / 2))
        tones, impacts = (tuple(line.hertz for line in lines) for lines in (found.tones, found.impacts))
        return cls(text, groups, midpoint, tones, impacts)

    @property
    def is_blank(self) -> bool:
        return not (self.groups or self.tones or self.impacts)

    def is_in(self, clip: Digest, groups: Floats) -> bool:
        if len(self.groups) == 2 * len(groups) and self._change().dot(groups) > self.midpoint:
            return True
        return any(
            is_near(part, hertz, getattr(clip, part).hertz.tolist())
            for part, own in self._lines()
            for hertz in own
        )

    def novelty(self, known: "Signature") -> float:
        """From 1 on, this holds a change that the other does not. Mere growth must be large to count."""
        # Knocking brings tones at multiples of its rate, so they are no other change.
        if any(not _is_related("impacts", hertz, known.impacts) for hertz in self.impacts) or any(
            not _is_related("tones", hertz, known.tones + known.impacts) for hertz in self.tones
        ):
            return np.inf
        if not self.groups:
            return 0.0
        change, before = self._change(), known._change(like=self)
        beyond = np.abs(change) - _SAME_KIND_RATIO * np.maximum(before * np.sign(change), 0)
        both = beyond.reshape(2, -1)
        return float((both[:, 1:] + both[:, :-1]).max() / 2 / GROWTH_DB)

    def still_holds(self, first: "Signature") -> bool:
        """Whether that change is a part of this one."""
        before = first._change(like=self)
        if first.groups and self.groups and before @ self._change() >= before @ before / 2:
            return True
        pairs = zip(first._lines(), self._lines(), strict=True)
        return any(_is_related(part, hertz, now) for (part, own), (_, now) in pairs for hertz in own)

    def joined(self, other: "Signature") -> "Signature":
        """The larger change in each group, and the lines of both."""
        own, others = self._change(like=other), other._change(like=self)
        groups = np.where(np.abs(own) > np.abs(others), own, others) if len(own) == len(others) else others
        tones, impacts = (
            (*mine, *(hertz for hertz in more if not _is_related(part, hertz, mine)))[-_MOST_LINES:]
            for (part, mine), (_, more) in zip(self._lines(), other._lines(), strict=True)
        )
        return Signature(other.text, groups.astype("<f2").tobytes(), 0.0, tones, impacts)

    def _change(self, like: "Signature | None" = None) -> Floats:
        if like is not None and like.groups and len(like.groups) != len(self.groups):
            return np.zeros(len(like.groups) // 2)
        return np.frombuffer(self.groups, "<f2").astype(float)

    def _lines(self) -> tuple[tuple[Part, tuple[float, ...]], ...]:
        return ("tones", self.tones), ("impacts", self.impacts)


def _is_related(part: Part, hertz: float, others: tuple[float, ...]) -> bool:
    """A small digest holds now one harmonic of a series, and now another."""
    return is_near(part, hertz, (ratio * other for ratio in _HARMONICS for other in others))
