"""What some clips have in common, and whether that is damage or a harmless change."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stapes.signal.rungs import Digest
from stapes.tasks.detect.spectra import bands_of, crest, grouped, median, scatter, spectra
from stapes.tasks.monitor.sound.anchor import Anchor, total_db
from stapes.tasks.monitor.sound.harmless import Fit, fit_gain_and_speed, microphone_response
from stapes.tasks.monitor.sound.lines import NewLine
from stapes.util.arrays import Floats

# Each is the change, beyond doubt, that counts as damage.
STEP_DB = 1.0
"""The root mean square over a spectrum, against recent healthy sound."""
GROWTH_DB = 3.0
"""The rise of two neighbouring groups, against the anchor."""
FADING_DB = 3.0
"""The loss of the clicks over four neighbouring groups, against the anchor."""
SINKING_DB = 4.0
"""The fall of four neighbouring groups, against the anchor, in a machine that is not running in."""
CORROBORATED = 0.5
"""This share of any of them is enough in clips that the detector keeps flagging."""
HARMLESS = 0.35
"""Below this share, the baseline may take the clips in."""

_DRIFT_DEVIATIONS = 0.3
_STANDARD_ERRORS = 2.0
_LEAST_DOUBT_DB = 0.25
_ERRATIC_DEVIATIONS = 2.5
_FITFUL_DB = 4.0
_USUAL_SCATTER_RATIO = 1.5
_FILTER_LEAVES = 0.6
_SLIGHTEST_DB = 0.8
_CLICKING_DB = 3.0
_FADING_GROUPS = 4
_EXCUSED_GAIN_DB = 3.5
_NARROW_RATIO = 6.0
_TRIMMED_DEVIATION = 1.55  # A normal distribution's standard deviation, in such means.
_MOVED_SHARE = 0.5
_ERRATIC_SHARE = 0.6
_EARLY_GROWTH = 0.25
_NOISY_DB = 0.75


@dataclass
class Review:
    state: int
    """The operating state that most of the clips are nearest to. Only those clips are reviewed."""
    members: list[int]
    """They, by their index: first those most like the others."""
    heard: Floats
    """Their median, as a row of `spectra`."""
    from_anchor: Floats
    """Its groups' change in dB."""
    deviations: Floats
    """Their groups' standard deviations."""
    fit: Fit
    """Of `heard` to the anchor."""
    damage: float = 0.0
    """From 1 on, the change is damage."""
    step: float = 0.0
    """The same, for the step alone."""
    change: Floats = field(default_factory=lambda: np.zeros(0))
    """Each group's change in dB, less what harmless causes explain."""
    sure: Floats = field(default_factory=lambda: np.zeros(0))
    """The part of it that is beyond doubt."""
    from_recent: Floats | None = None
    """Each group's change in dB from recent healthy sound, if that was consulted."""
    response: Floats | None = None
    """A filter that explains what the fit leaves."""
    is_explained: bool = False
    """Whether gain, speed and a filter explain all change from the anchor."""
    is_running_in: bool = False
    is_marked: bool = False
    """Whether the state is a marked sound, and none of the baseline's own."""
    is_erratic: bool = False
    """Whether sound was added that differs from clip to clip, as voices and traffic do."""
    tones: list[NewLine] = field(default_factory=list)
    impacts: list[NewLine] = field(default_factory=list)

    @property
    def is_harmless(self) -> bool:
        return not self.is_damage and (self.damage < HARMLESS or self.is_running_in)

    @cached_property
    def is_damage(self) -> bool:
        return self.damage >= 1 or bool(self.tones or self.impacts)


class _Doubt:
    """How far the median of some clips may lie from a reference with nothing changed."""

    def __init__(self, rows: Floats, deviations: Floats, precision: float, excuse_erratic: bool) -> None:
        # Of a few clips, half may be alike by chance. So all count but the oddest eighth.
        apart = np.sort(np.abs(rows - median(rows)), axis=0)[: len(rows) - len(rows) // 8]
        self.spread = spread = np.maximum(scatter(rows), _TRIMMED_DEVIATION * apart.mean(axis=0))
        self.weights = 1 / (np.maximum(deviations, spread) ** 2 + 1)
        share = _DRIFT_DEVIATIONS + _STANDARD_ERRORS / np.sqrt(len(rows))
        self.below = share * deviations + max(_LEAST_DOUBT_DB, precision / 2)
        usual = (_USUAL_SCATTER_RATIO * deviations) ** 2 + precision**2
        # Another source can only add sound, so only a rise is excused by it.
        extra = np.sqrt(np.maximum(spread**2 - usual, 0))
        self.above = self.below + _ERRATIC_DEVIATIONS * extra * excuse_erratic
        # Where it drowns all else, its scatter is the same however far it stands above a quiet room.
        # Many reviews of a few clips each will once find it too low, so half of it will do in other bands.
        is_fitful = (extra >= _FITFUL_DB / 2) & (extra.max() >= _FITFUL_DB)
        is_drowned = np.convolve(is_fitful, [1, 1, 1], "same") > 0
        self.erratic = np.where(is_drowned, np.inf, _ERRATIC_DEVIATIONS * extra)

    def beyond(self, change: Floats) -> Floats:
        excess: Floats = np.maximum(change - self.above, 0) + np.minimum(change + self.below, 0)
        return excess


def review(
    anchor: Anchor,
    moved_in: Callable[[int], Floats | None],
    clips: Sequence[Digest],
    unrest: float,
    excuse_erratic: bool = True,
    has_settled: bool = False,
) -> Review:
    states = anchor.states
    rows = spectra(clips, states.bands)
    nearest = states.nearest(rows)
    state = int(np.bincount(nearest).argmax())
    members = np.flatnonzero(nearest == state)
    rows, first = rows[members], states.centres[state]
    heard = median(rows)
    members = members[np.argsort(np.sum((rows - heard) ** 2, axis=1), kind="stable")]
    fine = _Doubt(rows, states.deviations[state], states.precision, excuse_erratic)
    coarse = _Doubt(grouped(rows), states.group_deviations[state], states.precision / 2, excuse_erratic)

    fit = fit_gain_and_speed(heard, first, fine.weights, states.precision)
    rest, response = _unfiltered(fit, fine)
    found = Review(state, members.tolist(), heard, grouped(heard - first), coarse.spread, fit)
    found.response = response
    found.is_marked = state >= anchor.first_mark
    added = grouped(rest) - coarse.below
    if excuse_erratic and np.sum(noisy := added > _NOISY_DB) >= 2:
        found.is_erratic = bool(np.mean(coarse.erratic[noisy] > _ERRATIC_SHARE * added[noisy]) > 0.5)
    if found.is_erratic:  # The scatter of a few clips is itself uncertain.
        # Such noise also passes in part for gain, against which the other bands would seem to have fallen.
        moved = moved_in(state)
        gain = max(0.0, fit.gain - (0 if moved is None else float(median(moved))))
        for doubt in (fine, coarse):
            doubt.above, doubt.below = doubt.above + doubt.erratic, doubt.below + gain

    # A step is measured from healthy sound as it has been lately, unless it is back near the anchor.
    step, stepped = _size(fine.beyond(rest)), rest
    found.is_explained = step < STEP_DB / 2
    if (step > HARMLESS * STEP_DB or response is not None) and (moved := moved_in(state)) is not None:
        later = fit_gain_and_speed(heard, first + moved, fine.weights, states.precision)
        from_moved, _ = _unfiltered(later, fine)
        # An earlier gain and a fault that is smooth may together look like a filter from the anchor.
        if (size := _size(fine.beyond(from_moved))) < step or response is not None:
            step, stepped = size, from_moved
        found.from_recent = grouped(heard - first - moved)
    step = max(0, min(step, _size(stepped) - _SLIGHTEST_DB))  # However steady the machine is.
    # Running in quietens most bands. That is no loss of gain, against which the others would have risen.
    risen = grouped(rest + fit.gain - min(max(fit.gain, 0), _EXCUSED_GAIN_DB))
    grown = coarse.beyond(risen)
    faded = _faded(grouped(heard), states.group_centres[state], coarse)
    sunk = np.minimum(coarse.beyond(grouped(rest)), 0) * has_settled
    # A machine that was still getting quieter in its baseline goes on so for a while, at times in steps.
    is_quieter = total_db(heard[: states.bands]) < total_db(first[: states.bands])
    leeway = unrest * is_quieter
    found.is_running_in = leeway > STEP_DB / 4
    tests = [
        (step / (STEP_DB + 2 * leeway), grouped(stepped), coarse.beyond(grouped(stepped))),
        (_growth(grown, is_quieter) / (GROWTH_DB + leeway), risen, np.maximum(grown, 0)),
        (_fall(faded) / FADING_DB, grouped(rest), faded),
        (_fall(sunk) / SINKING_DB, grouped(rest), sunk),
    ]
    found.step = tests[0][0]
    found.damage, found.change, found.sure = max(tests, key=lambda test: test[0])
    reviewed = [clips[index] for index in found.members]
    tones, impacts = anchor.lines(clips[-1])
    found.tones = tones.new_in(reviewed, fit.speed)
    # A bearing's first flaw rings a band and knocks, each too faintly to count alone.
    rings = _growth(grown * (np.arange(len(grown)) < len(grown) / 2)) >= _EARLY_GROWTH * GROWTH_DB
    found.impacts = impacts.new_in(reviewed, fit.speed, faint=rings)
    return found


def _unfiltered(fit: Fit, doubt: _Doubt) -> tuple[Floats, Floats | None]:
    """A filter is taken off only if it explains nearly all. Half of any fault would pass for one."""
    size = _size(doubt.beyond(fit.rest))
    if size > STEP_DB / 4 and (response := microphone_response(fit, doubt.weights)) is not None:
        left = _size(doubt.beyond(fit.rest - response))
        if left < min(_FILTER_LEAVES * size, 0.9 * CORROBORATED * STEP_DB):
            return fit.rest - response, response
    return fit.rest, None


def _size(change: Floats) -> float:
    """The root mean square over the spectrum that changed more, or a share of a narrow rise."""
    steady, transient = change[: bands_of(change)], change[bands_of(change) :]
    broad = math.sqrt(max(steady @ steady / len(steady), transient @ transient / len(transient)))
    return max(broad, float((steady[1:] + steady[:-1]).max()) / 2 / _NARROW_RATIO)


def _growth(groups: Floats, is_quieter: bool = False) -> float:
    """Damage adds energy.

    What one band gains while another loses it has in part only moved, and wholly if the machine is quieter.
    """
    both = groups.reshape(2, -1)
    pairs = (both[:, 1:] + both[:, :-1]) / 2
    return float(pairs.max() + (1 if is_quieter else _MOVED_SHARE) * min(pairs[0].min(), 0))


def _fall(groups: Floats) -> float:
    return float(-np.convolve(groups, np.ones(_FADING_GROUPS) / _FADING_GROUPS).min())


def _faded(heard: Floats, first: Floats, doubt: _Doubt) -> Floats:
    """By how much the clicks have sunk toward the steady sound. A louder background alone is no loss."""
    half = len(first) // 2
    lost = np.maximum(crest(heard) - crest(first), (heard - first)[half:])
    sunk = np.minimum(lost + doubt.below[half:], 0) * (crest(first) > _CLICKING_DB)
    return np.concatenate([np.zeros(half), sunk])
