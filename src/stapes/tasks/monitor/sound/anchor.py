"""The first baseline as a monitor uses it, at one size of digest. Later sound never moves it."""

from enum import IntEnum

import numpy as np

from stapes.signal.rungs import Digest
from stapes.tasks.detect.digests import Decoded, reaching
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.spectra import grouped, median, scatter, spectra
from stapes.tasks.monitor.sound.lines import HealthyLines
from stapes.util.arrays import Floats, Ints

RISING_DB = 2.0

_RANGE_DEVIATIONS = 2.0
_SUSPECT_RATE = 0.06  # The third highest of 50 scores varies far less with the baseline than the highest.
_RAISED_DB = 0.35
_USUAL_UNREST_DB = 0.75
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


class Anchor:
    def __init__(self, model: Model, size: int) -> None:
        detector = model.nearest(size)
        self.states = states = detector.states
        self.limit = detector.threshold(max(model.false_alarms, _SUSPECT_RATE))
        """The score above which a clip counts as evidence."""
        self.healthy = detector.healthy[: len(detector.calibration.references)]
        clips = list(self.healthy)
        steady, _ = np.split(grouped(spectra(clips, states.bands)), 2, axis=1)
        fifths, last = np.array_split(steady, 5), slice(-max(5, len(clips) // 10), None)
        self._first, self._last = median(fifths[0]), median(steady[last])
        chance = np.median([scatter(each) for each in fifths], axis=0)
        fall = np.sqrt(np.mean(np.maximum(self._first - self._last - chance, 0) ** 2))
        is_quieter = total_db(self._first) - total_db(self._last) >= _USUAL_UNREST_DB
        self.unrest = max(0.0, float(fall) - _USUAL_UNREST_DB) * is_quieter
        """By how many dB the steady spectrum sank during the baseline, as it does while a machine runs in."""
        self.first_mark = len(states.members) + bool(reaching(model.added, size))
        self.last_state = max(range(len(states.members)), key=lambda state: states.members[state][-1])
        self._model, self._size = model, size
        self.needs_later_clips = False
        """Whether the sensor has been upgraded since, so that healthy impact rates come from later clips."""
        self._lines: dict[bool, tuple[HealthyLines, HealthyLines]] = {}
        self._gather_lines(clips, clips[0].impacts.folded)
        self._ranges = _RANGE_DEVIATIONS * _wide(states.group_deviations)
        self._ceilings = states.group_centres + _RANGE_DEVIATIONS * states.group_deviations + _RAISED_DB
        self._wide_centres = _wide(states.group_centres)

    def lines(self, like: Digest) -> tuple[HealthyLines, HealthyLines]:
        """Healthy tones and impact rates, the latter from clips of this one's format version."""
        if like.impacts.folded not in self._lines:
            self._gather_lines(list(self.healthy), like.impacts.folded)
        return self._lines[like.impacts.folded]

    def _gather_lines(self, first: list[Digest], folded: bool) -> None:
        model, size = self._model, self._size
        further = [*model.added, *(clip for mark in model.marks for clip in mark.clips)]
        marked = list(Decoded(reaching(further, size), size))
        alike = [clip for clip in first if clip.impacts.folded == folded]
        if 2 * len(alike) < len(first):
            self.needs_later_clips = True
            alike += [
                clip for clip in Decoded(reaching(model.widened, size), size) if clip.impacts.folded == folded
            ]
        self._lines[folded] = HealthyLines("tones", first, marked), HealthyLines("impacts", alike, marked)

    def is_as_at_first(self, row: Floats) -> bool:
        """Whether this is more like the baseline's start than its end, which running in never is again."""
        steady = grouped(row)[: len(self._first)]
        if total_db(steady) < (total_db(self._first) + total_db(self._last)) / 2:
            return False
        return bool(np.sum((steady - self._first) ** 2) < np.sum((steady - self._last) ** 2))

    def trends(self, groups: Floats, states: Ints) -> Floats:
        change = _wide(groups) - self._wide_centres[states]
        ranges = self._ranges[states]
        trend: Floats = np.maximum((change - ranges).max(axis=1), 0) + np.minimum(
            (change + ranges).min(axis=1), 0
        )
        return trend

    def rises(self, groups: Floats, states: Ints) -> Floats:
        """Clips by pairs of the steady spectrum's groups: the dB by which each lies above its range.

        A detector weighs all bands, and early damage rings in one.
        """
        change = groups - self._ceilings[states]
        return _pairs(change[:, : groups.shape[1] // 2])

    @staticmethod
    def is_raised(rises: Floats, moved: Floats | None) -> bool:
        """Whether a row of `rises` still shows one against healthy sound as it has been lately."""
        return moved is None or bool((rises - _pairs(grouped(moved)[: len(rises) + 1])).max() > 0)

    def level(self, state: int, moved: Floats | None) -> float:
        first = self.states.centres[state, : self.states.bands]
        change = 0 if moved is None else total_db(first + moved[: len(first)]) - total_db(first)
        return self.states.levels[state] + change

    def steepness(
        self, row: Floats, state: int, moved: Floats | None, deviations: Floats | None
    ) -> Steepness:
        """How far the steady sound stands over what it has lately been, whose groups have these `deviations`.

        The wide scatter of a machine's rough first hours must not hide its failure.
        """
        states = self.states
        latest = states.centres[state] + (0 if moved is None else moved)
        level = total_db(row[: states.bands]) - total_db(latest[: states.bands])
        rises = _wide(grouped(row - latest))
        steady = len(rises) // 2
        ranges = self._ranges[state]
        if deviations is not None:
            ranges = np.minimum(ranges, _RANGE_DEVIATIONS * _wide(deviations))
        beyond, clicks = np.sort((rises - ranges).reshape(2, steady))
        if level >= _STEEP_DB and beyond[-max(1, steady // 4)] >= _STEEP_DB:
            # Another source mostly raises the bands in which the machine is quiet.
            own = np.average((row - latest)[: states.bands], weights=10 ** (latest[: states.bands] / 10))
            return Steepness.VIOLENT if own >= _STEEP_DB or level >= 2 * _STEEP_DB else Steepness.LOUD
        if beyond[-2] >= 2 * _STEEP_DB:
            return Steepness.RINGING
        is_rising = (level >= RISING_DB and beyond[-1] > 0) or clicks[-1] >= 2 * _STEEP_DB
        return Steepness.RISING if is_rising else Steepness.NONE


def total_db(bands: Floats) -> float:
    return float(10 * np.log10(np.sum(10 ** (bands / 10))))


def _pairs(groups: Floats) -> Floats:
    return (groups[..., 1:] + groups[..., :-1]) / 2


def _wide(groups: Floats) -> Floats:
    """Each spectrum's groups in pairs: twelve bands at the full bandwidth."""
    both = groups.reshape(*groups.shape[:-1], 2, -1)
    even = both.shape[-1] // 2 * 2
    pairs: Floats = (both[..., -even::2] + both[..., 1 - even :: 2]) / 2
    return pairs.reshape(*groups.shape[:-1], -1)
