"""What some clips have in common, and whether that is damage or a harmless change."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stapes.signal.digest_batch import DigestBatch
from stapes.tasks.detect.spectra import bands_of, crest, grouped, spectra
from stapes.tasks.monitor.sound.anchor import Anchor, total_db
from stapes.tasks.monitor.sound.doubt import Doubt
from stapes.tasks.monitor.sound.harmless import Fit, fit_gain_and_speed, microphone_response
from stapes.tasks.monitor.sound.lines import NewLine
from stapes.util.arrays import Floats, median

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

_FILTER_LEAVES = 0.6
_SLIGHTEST_DB = 0.8
_FADING_MEAN = np.full(4, 1 / 4)
_EXCUSED_GAIN_DB = 3.5
_NARROW_RATIO = 6.0
_MOVED_SHARE = 0.5
_ERRATIC_SHARE = 0.6
_EARLY_GROWTH = 0.25
_NOISY_DB = 0.75


@dataclass(slots=True)
class Review:
    state: int
    """The operating state that most of the clips are nearest to. Only those clips are reviewed."""
    members: list[int]
    """They, by their index: first those most like the others."""
    heard: Floats
    """Their median, as a row of `spectra`."""
    groups: Floats
    from_anchor: Floats
    """Its groups, and their change in dB."""
    deviations: Floats
    """Their groups' standard deviations."""
    fit: Fit
    """Of `heard` to the anchor."""
    damage: float
    """From 1 on, the change is damage."""
    step: float
    """The same, for the step alone."""
    change: Floats
    """Each group's change in dB, less what harmless causes explain."""
    sure: Floats
    """The part of it that is beyond doubt."""
    from_recent: Floats | None
    """Each group's change in dB from recent healthy sound, if that was consulted."""
    response: Floats | None
    """A filter that explains what the fit leaves."""
    is_explained: bool
    """Whether gain, speed and a filter explain all change from the anchor."""
    is_running_in: bool
    is_marked: bool
    """Whether the state is a marked sound, and none of the baseline's own."""
    is_erratic: bool
    """Whether sound was added that differs from clip to clip, as voices and traffic do."""
    tones: list[NewLine]
    impacts: list[NewLine]

    @property
    def is_harmless(self) -> bool:
        return not self.is_damage and (self.damage < HARMLESS or self.is_running_in)

    @property
    def is_damage(self) -> bool:
        return self.damage >= 1 or bool(self.tones or self.impacts)


class _Test(NamedTuple):
    share: float
    """Of the test's limit."""
    change: Floats
    sure: Floats


class _Step(NamedTuple):
    size: float
    """Of the part that is beyond doubt."""
    rest: Floats
    """What gain, speed and the filter leave."""
    response: Floats | None


def review(
    anchor: Anchor,
    moved_in: Callable[[int], Floats | None],
    clips: DigestBatch,
    unrest: float,
    excuse_erratic: bool = True,
    has_settled: bool = False,
) -> Review:
    states = anchor.states
    rows = spectra(clips, states.bands)
    nearest = states.nearest(rows)
    state = int(np.bincount(nearest).argmax())
    (members,) = (nearest == state).nonzero()
    rows, first = rows.take(members, axis=0), states.centres[state]
    heard, weights, deviations, fine, coarse = anchor.scatters[state].summary(rows, excuse_erratic)
    apart = rows - heard
    members = members[np.vecdot(apart, apart).argsort(kind="stable")]

    fit = fit_gain_and_speed(heard, first, weights, states.precision)
    step, rest, response = _unfiltered(fit, weights, fine)
    groups, unexplained = grouped(heard), grouped(rest)
    from_anchor = groups - states.group_centres[state]
    if is_erratic := excuse_erratic and _is_erratic(unexplained, coarse):
        # The scatter of a few clips is itself uncertain.
        # Such noise also passes in part for gain, against which the other bands would seem to have fallen.
        moved = moved_in(state)
        gain = max(0.0, fit.gain - (0 if moved is None else float(median(moved))))
        fine, coarse = fine.under_noise(gain), coarse.under_noise(gain)
        step = _size(fine.beyond(rest))
    is_explained = step < STEP_DB / 2

    # A step is measured from healthy sound as it has been lately, unless it is back near the anchor.
    stepped, from_recent = unexplained, None
    if (step > HARMLESS * STEP_DB or response is not None) and (moved := moved_in(state)) is not None:
        later = _unfiltered(
            fit_gain_and_speed(heard, first + moved, weights, states.precision), weights, fine
        )
        # An earlier gain and a fault that is smooth may together look like a filter from the anchor.
        if later.size < step or response is not None:
            step, rest, stepped = later.size, later.rest, grouped(later.rest)
        from_recent = from_anchor - grouped(moved)
    step = step and max(0, min(step, _size(rest) - _SLIGHTEST_DB))  # However steady the machine is.

    # Running in quietens most bands. That is no loss of gain, against which the others would have risen.
    risen = unexplained + (fit.gain - min(max(fit.gain, 0), _EXCUSED_GAIN_DB))
    grown = coarse.beyond(risen)
    # A machine that was still getting quieter in its baseline goes on so for a while, at times in steps.
    is_quieter = total_db(heard[: states.bands]) < anchor.totals[state]
    leeway = unrest * is_quieter
    tests = [_Test(step / (STEP_DB + 2 * leeway), stepped, coarse.beyond(stepped))]
    rings = False
    if np.count_nonzero(grown):
        tests.append(_Test(_growth(grown, is_quieter) / (GROWTH_DB + leeway), risen, np.maximum(grown, 0.0)))
        # A bearing's first flaw rings a band and knocks, each too faintly to count alone.
        rings = _growth(_of_steady(grown)) >= _EARLY_GROWTH * GROWTH_DB
    if np.count_nonzero(clicks := anchor.clicks[state]):
        faded = _faded(groups, from_anchor, clicks, coarse)
        tests.append(_Test(_fall(faded) / FADING_DB, unexplained, faded))
    if has_settled:
        sunk = np.minimum(unexplained - coarse.lowest, 0.0)
        tests.append(_Test(_fall(sunk) / SINKING_DB, unexplained, sunk))
    worst = max(tests, key=lambda test: test.share)

    tones, impacts = anchor.lines(clips.impacts.folded.item(-1))
    return Review(
        state=state,
        members=members.tolist(),
        heard=heard,
        groups=groups,
        from_anchor=from_anchor,
        deviations=deviations,
        fit=fit,
        damage=worst.share,
        step=tests[0].share,
        change=worst.change,
        sure=worst.sure,
        from_recent=from_recent,
        response=response,
        is_explained=is_explained,
        is_running_in=leeway > STEP_DB / 4,
        is_marked=state >= anchor.first_mark,
        is_erratic=is_erratic,
        tones=tones.new_in(clips.tones, members, fit.speed),
        impacts=impacts.new_in(clips.impacts, members, fit.speed, faint=rings),
    )


def _unfiltered(fit: Fit, weights: Floats, doubt: Doubt) -> _Step:
    """A filter is taken off only if it explains nearly all. Half of any fault would pass for one."""
    size = _size(doubt.beyond(fit.rest))
    if size > STEP_DB / 4 and (response := microphone_response(fit, weights)) is not None:
        left = _size(doubt.beyond(rest := fit.rest - response))
        if left < min(_FILTER_LEAVES * size, 0.9 * CORROBORATED * STEP_DB):
            return _Step(left, rest, response)
    return _Step(size, fit.rest, None)


def _is_erratic(change: Floats, doubt: Doubt) -> bool:
    """Whether the extra scatter accounts for most of the groups that have risen."""
    added = change + doubt.lowest
    noisy = added > _NOISY_DB
    if (count := np.count_nonzero(noisy)) < 2:
        return False
    return bool(2 * np.count_nonzero(noisy & (doubt.erratic() > _ERRATIC_SHARE * added)) > count)


def _size(change: Floats) -> float:
    """The root mean square over the spectrum that changed more, or a share of a narrow rise."""
    if not np.count_nonzero(change):
        return 0.0
    bands = bands_of(change)
    steady, transient = change[:bands], change[bands:]
    broad = math.sqrt(max(steady.dot(steady) / bands, transient.dot(transient) / len(transient)))
    return max(broad, float((steady[1:] + steady[:-1]).max()) / 2 / _NARROW_RATIO)


def _growth(groups: Floats, is_quieter: bool = False) -> float:
    """Damage adds energy.

    What one band gains while another loses it has in part only moved, and wholly if the machine is quieter.
    """
    half, sums = len(groups) // 2, (groups[1:] + groups[:-1]).tolist()
    steady, transient = sums[: half - 1], sums[half:]
    return float(max(steady + transient) + (1 if is_quieter else _MOVED_SHARE) * min(*steady, 0)) / 2


def _of_steady(groups: Floats) -> Floats:
    steady = groups.copy()
    steady[len(groups) // 2 :] = 0
    return steady


def _fall(groups: Floats) -> float:
    if not np.count_nonzero(groups):
        return 0.0
    return float(-np.convolve(groups, _FADING_MEAN).min())


def _faded(heard: Floats, from_anchor: Floats, clicks: Floats, doubt: Doubt) -> Floats:
    """By how much the clicks have sunk toward the steady sound. A louder background alone is no loss."""
    half, faded = len(clicks), np.zeros(len(heard))
    lost = np.maximum(crest(heard) - clicks, from_anchor[half:])
    np.minimum(lost - doubt.lowest[half:], 0.0, out=faded[half:], where=clicks > 0)
    return faded
