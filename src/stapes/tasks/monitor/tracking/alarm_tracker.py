"""Raising an alarm, and what later clips do to it."""

import numpy as np

from stapes.errors import ModelError
from stapes.tasks.detect.model import Mark
from stapes.tasks.diagnose import Machine, diagnose
from stapes.tasks.monitor.alarm import CALM_CLIPS, OpenAlarm
from stapes.tasks.monitor.baseline import Baseline, Reviewed
from stapes.tasks.monitor.evidence import ENOUGH, FEW_CLIPS, REVIEW_EVERY, Evidence, flagged_share
from stapes.tasks.monitor.hearing import Heard
from stapes.tasks.monitor.readings import Event, EventKind
from stapes.tasks.monitor.sound.review import CORROBORATED
from stapes.tasks.monitor.sound.signature import Signature
from stapes.tasks.monitor.sound.wording import damage_text, harmless_causes
from stapes.tasks.monitor.state import State
from stapes.tasks.monitor.tracking.reviewer import Reviewer


class AlarmTracker:
    def __init__(self, baseline: Baseline, state: State, reviewer: Reviewer) -> None:
        self._baseline, self._state, self._reviewer = baseline, state, reviewer
        self.machine: Machine | None = None

    def raise_warning(self, reviewed: Reviewed) -> Event:
        evidence = self._state.evidence
        clips = evidence.count if reviewed.is_picked else evidence.run
        alarm = self._raise(reviewed, self._reviewer.onset(reviewed), clips)
        alarm.pause = evidence.usual_pause if reviewed.is_picked else 0.0
        return _event("alarm", alarm)

    def raise_danger(self, steep: Reviewed) -> Event:
        evidence, before = self._state.evidence, self._state.recent[-2]
        since = min(evidence.run_since, before.time) if evidence.run else before.time
        alarm = self._raise(steep, since, max(2, evidence.run))
        alarm.danger = CALM_CLIPS
        return _event("alarm", alarm)

    def take(self, alarm: OpenAlarm, heard: Heard, is_suspect: bool, gap: float) -> list[Event]:
        state, judged = self._state, heard.judged
        if alarm.now.is_blank:
            has_it = is_suspect and flagged_share(state.recent[-FEW_CLIPS:]) > 0.5
        else:
            has_it = alarm.now.is_in(judged.digest, heard.groups)
        if has_it and is_suspect:
            alarm.add_faulty(state.now, state.worst)
        elif not has_it and not judged.anomaly:
            alarm.add_calm(gap, self._baseline.anchor(judged.size).states.levels[heard.state])

        if alarm.danger:
            alarm.danger = CALM_CLIPS if state.steep else alarm.danger - 1
        elif steep := self._reviewer.review_steep(gap):
            self._update(alarm, steep)
            alarm.danger, alarm.revision, alarm.recovering = CALM_CLIPS, state.next_revision(), False
            return [_event("escalated", alarm)]
        events = self._review(alarm) if is_suspect and state.evidence.unreviewed >= ENOUGH else []
        if (
            (recovery := alarm.recovery) < 0.5
            or state.drift
            or flagged_share(state.recent[-REVIEW_EVERY:]) >= 0.25
        ):
            return events
        if recovery >= 1:
            events.append(Event("ended", "it sounds healthy again", alarm.snapshot()))
            self._end(alarm)
        elif not alarm.recovering:
            alarm.recovering = True
            events.append(_event("recovering", alarm))
        return events

    def mark_normal(self, alarm: OpenAlarm) -> Mark:
        state = self._state
        if not (shown := alarm.shown or [sample.packet for sample in state.evidence.flags]):
            raise ModelError("no clip of the alarm has been heard with the present model yet: wait for some")
        mark = self._baseline.mark(alarm.first.text, shown)
        state.drift, state.steep = None, []
        latest = state.evidence.flags[-int(ENOUGH) :]
        if len(latest) >= FEW_CLIPS and alarm.is_mixed and not alarm.recovering:
            left = self._baseline.review(latest)
            if left.found.is_damage or left.found.damage >= CORROBORATED:
                self._raise(left, alarm.since, alarm.clips).worst = alarm.worst
                return mark
        self._end(alarm)
        return mark

    def _review(self, alarm: OpenAlarm) -> list[Event]:
        reviewed, was_named = self._reviewer.review_evidence(), alarm.diagnosis is not None
        found = reviewed.found
        if self._reviewer.is_damage(reviewed):
            if self._update(alarm, reviewed) or (alarm.diagnosis and not was_named):
                alarm.revision = self._state.next_revision()
                return [_event("changed", alarm)]
            return []
        is_other = found.is_erratic or reviewed.is_picked or self._state.drift
        if found.is_harmless and not is_other and harmless_causes(found, is_sudden=False):
            alarm.now = Signature(alarm.now.text)  # Such as the microphone that came with the repair.
            self._reviewer.learn(reviewed)
        return []

    def _raise(self, reviewed: Reviewed, since: float, clips: int) -> OpenAlarm:
        state = self._state
        span = since, max(sample.time for sample in reviewed.samples)
        alarm = state.alarm = OpenAlarm.raised(_signature(reviewed), reviewed.packets, span, clips)
        alarm.revision, alarm.worst = state.next_revision(), state.worst or alarm.worst
        alarm.level = self._baseline.anchor(reviewed.size).states.levels[reviewed.found.state]
        state.evidence.unreviewed = 0
        state.notices.clear()
        self._diagnose(alarm, reviewed)
        return alarm

    def _update(self, alarm: OpenAlarm, reviewed: Reviewed) -> bool:
        self._diagnose(alarm, reviewed)
        return alarm.follow(_signature(reviewed), reviewed.packets, self._state.now)

    def _diagnose(self, alarm: OpenAlarm, reviewed: Reviewed) -> None:
        """A part stays named when the evidence blurs, as it does once the damage has spread."""
        if self.machine is not None:
            order = np.argsort([sample.time for sample in reviewed.samples], kind="stable")
            latest = reviewed.clips[order[-REVIEW_EVERY:]]
            if named := diagnose(self.machine, latest, self._baseline.anchor(reviewed.size).healthy):
                alarm.diagnosis = named.part, named.evidence

    def _end(self, alarm: OpenAlarm) -> None:
        state = self._state
        state.alarm, state.settled, state.evidence = None, (alarm.since, alarm.last_at), Evidence()
        state.recent, state.worst = state.recent[-alarm.calm :] if alarm.calm else [], None


def _signature(reviewed: Reviewed) -> Signature:
    return Signature.of(reviewed.found, damage_text(reviewed.found))


def _event(kind: EventKind, alarm: OpenAlarm) -> Event:
    shown = alarm.snapshot()
    return Event(kind, shown.text, shown)
