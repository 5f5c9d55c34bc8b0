"""Which clips a review takes, and what its findings amount to."""

from itertools import takewhile

import numpy as np

from stapes.tasks.detect.spectra import grouped, spectra
from stapes.tasks.monitor.baseline import Baseline, Reviewed
from stapes.tasks.monitor.evidence import (
    ENOUGH,
    FEW_CLIPS,
    LOOK_SECONDS,
    PATIENCE_CLIPS,
    RECENT_CLIPS,
    REVIEW_EVERY,
    REVIEWED_CLIPS,
    Evidence,
    flagged_share,
)
from stapes.tasks.monitor.sound.recent import Steepness
from stapes.tasks.monitor.sound.review import CORROBORATED, HARMLESS
from stapes.tasks.monitor.sound.signature import Signature
from stapes.tasks.monitor.sound.wording import harmless_causes
from stapes.tasks.monitor.state import State
from stapes.util.units import DAY

UNLEARNED_SHARE = 0.25
"""If the detector flags this share of a harmless change's clips, the model takes them in."""

_DENSE_PAUSE = 4
_CLEAR_EXCESS = 0.5
_CLEAR_IMPACTS_DB = 15.0  # Any two clips of a voice or an engine may share a fainter line.
_SUDDEN_FOLLOWING = 0.8


class Reviewer:
    def __init__(self, baseline: Baseline, state: State) -> None:
        self._baseline, self._state = baseline, state

    def review_steep(self, gap: float) -> Reviewed | None:
        """The latest clips, if they are a danger. A siren is loud too, but only in some bands, and passes."""
        state = self._state
        if len(state.steep) < 2 or len(state.recent) < 2 or state.steep[-1] == Steepness.RISING:
            return None
        before, latest = state.steep[-2:]
        is_brief = gap < LOOK_SECONDS and not state.evidence.is_lasting
        is_sure = min(before, latest) == Steepness.VIOLENT or (latest >= Steepness.LOUD and not is_brief)
        if not is_sure and before == Steepness.RISING:
            return None
        pair = self._baseline.review(state.recent[-2:], excuse_erratic=False)
        if is_sure or any(line.prominence >= _CLEAR_IMPACTS_DB for line in pair.found.impacts):
            return pair
        if state.alarm and not is_brief and len(state.steep) >= ENOUGH:
            lasting = self._baseline.review(state.recent[-len(state.steep) :])
            return None if lasting.found.is_erratic else lasting
        return None

    def review_evidence(self) -> Reviewed:
        """A lasting change is reviewed in all the latest clips, since picked ones would always differ."""
        state, evidence = self._state, self._state.evidence
        evidence.unreviewed = 0
        if evidence.is_lasting or len(evidence.flags) < FEW_CLIPS:
            most = RECENT_CLIPS if state.stepped > 1 else REVIEWED_CLIPS
            latest = state.recent[-min(max(evidence.run, FEW_CLIPS), most) :]
            if len(streak := list(takewhile(lambda sample: sample.excess > 0, latest[::-1]))) >= ENOUGH:
                latest = streak[::-1]  # What came before was flagged by chance.
            # People and traffic go home at night. An irregular noise that does not is the machine's.
            is_endless = evidence.run >= PATIENCE_CLIPS and state.now - evidence.run_since >= DAY
            reviewed = self._baseline.review(latest, excuse_erratic=not is_endless)
            if not evidence.is_recurring or flagged_share(latest) >= 0.75 or self.is_damage(reviewed):
                return reviewed
        return self._baseline.review(evidence.worst_flags())._replace(is_picked=True)

    def is_damage(self, reviewed: Reviewed) -> bool:
        found = reviewed.found
        if reviewed.is_picked and not (found.tones or found.impacts):
            # The oddest of a machine's healthy clips have something in common too, and so have all voices.
            if found.is_erratic and found.sure.sum() > 0:
                return False
            if self._state.evidence.usual_pause > _DENSE_PAUSE:
                is_clear = min(sample.excess for sample in reviewed.samples) >= _CLEAR_EXCESS
                return found.damage >= (1 if is_clear else 2)
        if found.is_damage or found.is_erratic or found.is_running_in:
            return found.is_damage
        if self._baseline.model.network is not None and not harmless_causes(found, is_sudden=False):
            return flagged_share(reviewed.samples) >= 0.5  # A neural detector hears what digests do not.
        if found.is_marked and found.damage >= HARMLESS / 2 and not reviewed.is_picked:
            # A mark covers what was shown, and no more.
            return self._baseline.still_flagged(reviewed) >= 0.5
        has_stayed = self._state.stepped * REVIEW_EVERY >= PATIENCE_CLIPS and not reviewed.is_picked
        return found.damage >= CORROBORATED and (has_stayed or self._baseline.still_flagged(reviewed) >= 0.5)

    def may_learn(self, reviewed: Reviewed) -> bool:
        """A change that is neither clearly harmless nor damage is learned once it has stayed so for long."""
        found, evidence = reviewed.found, self._state.evidence
        if self._state.stepped or (found.is_marked and found.damage >= HARMLESS / 2):
            return False
        if found.is_harmless:
            return True
        if max(evidence.run, evidence.count) >= PATIENCE_CLIPS and found.damage < CORROBORATED:
            return True
        return found.fit.is_sizeable and self._baseline.still_flagged(reviewed) < HARMLESS

    def learn(self, reviewed: Reviewed) -> None:
        self._state.evidence = Evidence()
        if flagged_share(reviewed.samples) >= UNLEARNED_SHARE:
            self._baseline.widen(reviewed)
        if not reviewed.is_picked:
            self._baseline.follow(reviewed, _SUDDEN_FOLLOWING)

    def onset(self, reviewed: Reviewed) -> float:
        """When the change began. A slight one is among the recent clips before any is a suspect."""
        evidence, kind = self._state.evidence, Signature.of(reviewed.found)
        since = evidence.since if reviewed.is_picked else evidence.run_since
        samples = evidence.flags if reviewed.is_picked else self._state.recent
        if kind.is_blank:
            return since
        clips = self._baseline.decoded(samples, reviewed.size)
        groups = grouped(spectra(clips, self._baseline.anchor(reviewed.size).states.bands))
        votes = [1 if kind.is_in(*clip) else -1 for clip in zip(clips, groups, strict=True)]
        first = len(votes) - 1 - int(np.cumsum(votes[::-1]).argmax())
        earliest = min(sample.time for sample in samples[first:])
        return min(since, earliest) if first < FEW_CLIPS else earliest
