"""What each judged clip does to a machine's severity."""

from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from stapes.errors import ModelError
from stapes.tasks.detect.model import Judgement, Mark, Model
from stapes.tasks.detect.operating_states import is_plain
from stapes.tasks.detect.spectra import grouped, spectra
from stapes.tasks.diagnose import Machine, diagnose
from stapes.tasks.monitor.alarm import CALM_CLIPS, OpenAlarm
from stapes.tasks.monitor.baseline import Baseline, Reviewed
from stapes.tasks.monitor.evidence import ENOUGH, LOOK_SECONDS, REVIEWED_CLIPS, Evidence, flagged_share
from stapes.tasks.monitor.hearing import Heard
from stapes.tasks.monitor.notices import NOISE, PENDING
from stapes.tasks.monitor.readings import Clip, Event, EventKind
from stapes.tasks.monitor.sound.anchor import Steepness
from stapes.tasks.monitor.sound.review import CORROBORATED, HARMLESS
from stapes.tasks.monitor.sound.signature import Signature
from stapes.tasks.monitor.sound.wording import damage_text, harmless_causes
from stapes.tasks.monitor.state import State
from stapes.util.units import DAY

_RECENT_CLIPS = 24
_REVIEW_EVERY = 12
_FEW_CLIPS = 4
_PATIENCE_CLIPS = 48
_DENSE_PAUSE = 4
_CLEAR_EXCESS = 0.5
_CLEAR_IMPACTS_DB = 15.0  # Any two clips of a voice or an engine may share a fainter line.
_UNLEARNED_SHARE = 0.25
_SUDDEN_FOLLOWING, _FOLLOWING, _WARY_FOLLOWING = 0.8, 0.5, 0.1
_WIDENING_AT = (96, 384, 1_536, 6_144, 24_576)
_WEEKEND = 3 * DAY


class Tracker:
    def __init__(self, model: Model, state: State) -> None:
        self.baseline, self._state = Baseline(model, state), state
        self.machine: Machine | None = None
        self._events: list[Event] = []

    @property
    def _time(self) -> float:
        return self._state.time or 0.0

    def is_stopped(self, judged: Judgement) -> bool:
        if judged.anomaly and self._state.stopped:
            return self.baseline.anchor(judged.size).states.is_stopped(judged.digest, was_stopped=True)
        return judged.state == "silent"

    def take_stop(self, judged: Judgement, gap: float) -> None:
        state = self._state
        if not state.stopped and gap < 2 * judged.digest.seconds and not state.alarm:
            state.evidence.retract()  # It stopped during the clip before.
        state.learned_at = None

    def has_only_now_started(self, heard: Heard) -> bool:
        """Whether the baseline is plain noise from the first days, and this the first sound of a machine."""
        state = self._state
        if (
            state.learned_at is None
            or not state.steep
            or state.alarm
            or self._time - state.learned_at > _WEEKEND
        ):
            return False
        anchor = self.baseline.anchor(heard.judged.size)
        if not all(map(is_plain, anchor.states.centres)) or is_plain(heard.row):
            return False
        # A fan may be plain noise too, until its bearing fails.
        is_faulty = self.machine is not None and diagnose(self.machine, [heard.judged.digest], anchor.healthy)
        return not is_faulty and self.baseline.steepness(heard) >= Steepness.LOUD

    def take(self, heard: Heard, clip: Clip, gap: float) -> tuple[Event, ...]:
        """Count in a clip of the running machine. The state has its time already."""
        state, judged, time = self._state, heard.judged, self._time
        if clip.dated and (
            (state.settled and state.settled[0] <= time <= state.settled[1])
            or (state.alarm and time < state.alarm.last_at and not judged.anomaly)
        ):
            return ()
        self._events, sample = [], self.baseline.sample(judged, time)
        state.recent = [*state.recent[1 - _RECENT_CLIPS :], sample]
        state.clips += 1
        steepness = self.baseline.steepness(heard)
        state.steep = [*state.steep[1 - int(ENOUGH) :], int(steepness)] if steepness else []

        is_suspect = sample.excess > 0 or self.baseline.is_raised(heard)
        is_suspect = is_suspect or bool(state.drift and state.drift.is_in(judged.digest, heard.groups))
        if not (is_suspect and state.stopped and gap < 2 * judged.digest.seconds):  # It started in this clip.
            state.evidence.add(sample, is_suspect, gap)
        if not state.evidence.run:
            state.worst = None
        elif state.worst is None or judged.score - judged.threshold > state.worst[1] - state.worst[2]:
            state.worst = clip.key, judged.score, judged.threshold

        every = _RECENT_CLIPS if state.is_quiet and not state.evidence.run else _REVIEW_EVERY
        if state.clips % every == 0 and len(state.recent) > _REVIEW_EVERY:
            self._review_recent()
        if state.alarm:
            self._follow_alarm(state.alarm, heard, is_suspect, gap)
        else:
            self._weigh_evidence(is_suspect, gap)
        state.notices.count(time)
        return tuple(self._events)

    def mark_normal(self, alarm: OpenAlarm) -> Mark:
        state = self._state
        if not (shown := alarm.shown or [sample.packet for sample in state.evidence.flags]):
            raise ModelError("no clip of the alarm has been heard with the present model yet: wait for some")
        mark = self.baseline.mark(alarm.first.text, shown)
        state.drift, state.steep = None, []
        latest = state.evidence.flags[-int(ENOUGH) :]
        if len(latest) >= _FEW_CLIPS and alarm.is_mixed and not alarm.recovering:
            left = self.baseline.review(latest)
            if left.found.is_damage or left.found.damage >= CORROBORATED:
                self._raise(left, alarm.since, alarm.clips).worst = alarm.worst
                return mark
        self._end(alarm)
        return mark

    def _review_recent(self) -> None:
        """Finds a change too slight to flag single clips, and follows healthy sound."""
        state = self._state
        reviewed = self.baseline.review(state.recent)
        found, evidence = reviewed.found, state.evidence
        state.is_quiet = not found.is_damage and found.damage < HARMLESS / 2
        is_doubtful = found.damage >= CORROBORATED and not (state.alarm or found.is_running_in)
        state.drift = Signature.of(found) if found.is_damage or is_doubtful else None
        is_step = is_doubtful and found.step >= CORROBORATED and not found.is_erratic
        state.stepped = state.stepped + 1 if is_step else 0
        # A change that is only half in these clips looks smaller than it is, and must not be followed.
        is_changing = flagged_share(state.recent[-_REVIEW_EVERY:]) >= 0.5
        if found.is_damage or found.is_erratic or is_step or (is_changing and not found.is_running_in):
            return
        if found.is_harmless or not state.alarm:
            self.baseline.follow(reviewed, _FOLLOWING if found.is_harmless else _WARY_FOLLOWING)
        if state.alarm or is_changing or not found.is_harmless:
            return
        named = state.notices.explain(found, self._time, is_sudden=False)
        self._events += named
        is_due = (named or state.clips in _WIDENING_AT) and evidence.recurring < ENOUGH / 2
        if is_due or (state.notices.named and flagged_share(reviewed.typical) >= _UNLEARNED_SHARE):
            self.baseline.widen(reviewed)
            state.recent = [replace(sample, excess=min(sample.excess, 0.0)) for sample in state.recent]

    def _weigh_evidence(self, is_suspect: bool, gap: float) -> None:
        state, evidence, notices = self._state, self._state.evidence, self._state.notices
        if steep := self._review_steep(gap):
            since = min(evidence.run_since, state.recent[-2].time) if evidence.run else state.recent[-2].time
            alarm = self._raise(steep, since, max(2, evidence.run))
            alarm.danger = CALM_CLIPS
            self._tell("alarm", alarm)
        elif not is_suspect or evidence.unreviewed < _FEW_CLIPS:
            if notices.kind == PENDING and not evidence.run:
                self._events += notices.post_noise(self._time)
        elif evidence.is_lasting or evidence.is_recurring:
            self._decide(self._review_evidence())
        elif notices.kind not in (NOISE, PENDING) and flagged_share(state.recent[-_FEW_CLIPS:]) == 1:
            evidence.unreviewed = 0
            found = self.baseline.review(state.recent[-_FEW_CLIPS:]).found
            if found.is_erratic:
                self._events += notices.post_noise(self._time)
            elif found.is_damage:
                self._events += notices.post(PENDING, f"{damage_text(found)}; it may pass", self._time)

    def _review_steep(self, gap: float) -> Reviewed | None:
        """The latest clips, if they are a danger. A siren is loud too, but only in some bands, and passes."""
        state = self._state
        if len(state.steep) < 2 or len(state.recent) < 2 or state.steep[-1] == Steepness.RISING:
            return None
        before, latest = state.steep[-2:]
        is_brief = gap < LOOK_SECONDS and not state.evidence.is_lasting
        is_sure = min(before, latest) == Steepness.VIOLENT or (latest >= Steepness.LOUD and not is_brief)
        if not is_sure and before == Steepness.RISING:
            return None
        pair = self.baseline.review(state.recent[-2:], excuse_erratic=False)
        if is_sure or any(line.prominence >= _CLEAR_IMPACTS_DB for line in pair.found.impacts):
            return pair
        if state.alarm and not is_brief and len(state.steep) >= ENOUGH:
            lasting = self.baseline.review(state.recent[-len(state.steep) :])
            return None if lasting.found.is_erratic else lasting
        return None

    def _review_evidence(self) -> Reviewed:
        """A lasting change is reviewed in all the latest clips, since picked ones would always differ."""
        state, evidence = self._state, self._state.evidence
        evidence.unreviewed = 0
        if evidence.is_lasting or len(evidence.flags) < _FEW_CLIPS:
            most = _RECENT_CLIPS if state.stepped > 1 else REVIEWED_CLIPS
            latest = state.recent[-min(max(evidence.run, _FEW_CLIPS), most) :]
            if len(streak := list(takewhile(lambda sample: sample.excess > 0, latest[::-1]))) >= ENOUGH:
                latest = streak[::-1]  # What came before was flagged by chance.
            # People and traffic go home at night. An irregular noise that does not is the machine's.
            is_endless = evidence.run >= _PATIENCE_CLIPS and self._time - evidence.run_since >= DAY
            reviewed = self.baseline.review(latest, excuse_erratic=not is_endless)
            if not evidence.is_recurring or flagged_share(latest) >= 0.75 or self._is_damage(reviewed):
                return reviewed
        return self.baseline.review(evidence.worst_flags())._replace(is_picked=True)

    def _is_damage(self, reviewed: Reviewed) -> bool:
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
        if self.baseline.model.network is not None and not harmless_causes(found, is_sudden=False):
            return flagged_share(reviewed.samples) >= 0.5  # A neural detector hears what digests do not.
        if found.is_marked and found.damage >= HARMLESS / 2 and not reviewed.is_picked:
            # A mark covers what was shown, and no more.
            return self.baseline.still_flagged(reviewed) >= 0.5
        has_stayed = self._state.stepped * _REVIEW_EVERY >= _PATIENCE_CLIPS and not reviewed.is_picked
        return found.damage >= CORROBORATED and (has_stayed or self.baseline.still_flagged(reviewed) >= 0.5)

    def _decide(self, reviewed: Reviewed) -> None:
        found, state, evidence = reviewed.found, self._state, self._state.evidence
        if self._is_damage(reviewed):
            clips = evidence.count if reviewed.is_picked else evidence.run
            alarm = self._raise(reviewed, self._onset(reviewed), clips)
            alarm.pause = evidence.usual_pause if reviewed.is_picked else 0.0
            self._tell("alarm", alarm)
        elif found.is_erratic:
            self._events += [] if reviewed.is_picked else state.notices.post_noise(self._time)
        elif self._may_learn(reviewed):
            if state.notices.kind == PENDING:
                state.notices.clear()
            if not reviewed.is_picked:
                is_sudden = flagged_share(reviewed.samples) >= 0.5 and not found.is_marked
                self._events += state.notices.explain(found, self._time, is_sudden)
            self._learn(reviewed)
        else:
            self._events += state.notices.post("slight", f"a slight change: {damage_text(found)}", self._time)

    def _may_learn(self, reviewed: Reviewed) -> bool:
        """A change that is neither clearly harmless nor damage is learned once it has stayed so for long."""
        found, evidence = reviewed.found, self._state.evidence
        if self._state.stepped or (found.is_marked and found.damage >= HARMLESS / 2):
            return False
        if found.is_harmless:
            return True
        if max(evidence.run, evidence.count) >= _PATIENCE_CLIPS and found.damage < CORROBORATED:
            return True
        return found.fit.is_sizeable and self.baseline.still_flagged(reviewed) < HARMLESS

    def _learn(self, reviewed: Reviewed) -> None:
        self._state.evidence = Evidence()
        if flagged_share(reviewed.samples) >= _UNLEARNED_SHARE:
            self.baseline.widen(reviewed)
        if not reviewed.is_picked:
            self.baseline.follow(reviewed, _SUDDEN_FOLLOWING)

    def _follow_alarm(self, alarm: OpenAlarm, heard: Heard, is_suspect: bool, gap: float) -> None:
        state, judged = self._state, heard.judged
        if alarm.now.is_blank:
            has_it = is_suspect and flagged_share(state.recent[-_FEW_CLIPS:]) > 0.5
        else:
            has_it = alarm.now.is_in(judged.digest, heard.groups)
        if has_it and is_suspect:
            alarm.add_faulty(self._time, state.worst)
        elif not has_it and not judged.anomaly:
            alarm.add_calm(gap, self.baseline.anchor(judged.size).states.levels[heard.state])

        if alarm.danger:
            alarm.danger = CALM_CLIPS if state.steep else alarm.danger - 1
        elif steep := self._review_steep(gap):
            self._update(alarm, steep)
            alarm.danger, alarm.revision, alarm.recovering = CALM_CLIPS, state.next_revision(), False
            self._tell("escalated", alarm)
            return
        if is_suspect and state.evidence.unreviewed >= ENOUGH:
            self._review_alarm(alarm)
        if state.drift or flagged_share(state.recent[-_REVIEW_EVERY:]) >= 0.25:
            return
        if alarm.recovery >= 1:
            self._events.append(Event("ended", "it sounds healthy again", alarm.snapshot()))
            self._end(alarm)
        elif alarm.recovery >= 0.5 and not alarm.recovering:
            alarm.recovering = True
            self._tell("recovering", alarm)

    def _review_alarm(self, alarm: OpenAlarm) -> None:
        reviewed, was_named = self._review_evidence(), alarm.diagnosis is not None
        found = reviewed.found
        if self._is_damage(reviewed):
            if self._update(alarm, reviewed) or (alarm.diagnosis and not was_named):
                alarm.revision = self._state.next_revision()
                self._tell("changed", alarm)
            return
        is_other = found.is_erratic or reviewed.is_picked or self._state.drift
        if found.is_harmless and not is_other and harmless_causes(found, is_sudden=False):
            alarm.now = Signature(alarm.now.text)  # Such as the microphone that came with the repair.
            self._learn(reviewed)

    def _raise(self, reviewed: Reviewed, since: float, clips: int) -> OpenAlarm:
        state = self._state
        span = since, max(sample.time for sample in reviewed.samples)
        alarm = state.alarm = OpenAlarm.raised(Signature.of(reviewed.found), reviewed.packets, span, clips)
        alarm.revision, alarm.worst = state.next_revision(), state.worst or alarm.worst
        alarm.level = self.baseline.anchor(reviewed.size).states.levels[reviewed.found.state]
        state.evidence.unreviewed = 0
        state.notices.clear()
        self._diagnose(alarm, reviewed)
        return alarm

    def _update(self, alarm: OpenAlarm, reviewed: Reviewed) -> bool:
        self._diagnose(alarm, reviewed)
        return alarm.follow(Signature.of(reviewed.found), reviewed.packets, self._time)

    def _diagnose(self, alarm: OpenAlarm, reviewed: Reviewed) -> None:
        """A part stays named when the evidence blurs, as it does once the damage has spread."""
        if self.machine is not None:
            order = np.argsort([sample.time for sample in reviewed.samples], kind="stable")
            latest = [reviewed.clips[index] for index in order[-_REVIEW_EVERY:]]
            if named := diagnose(self.machine, latest, self.baseline.anchor(reviewed.size).healthy):
                alarm.diagnosis = named.part, named.evidence

    def _end(self, alarm: OpenAlarm) -> None:
        state = self._state
        state.alarm, state.settled, state.evidence = None, (alarm.since, alarm.last_at), Evidence()
        state.recent, state.worst = state.recent[-alarm.calm :] if alarm.calm else [], None

    def _onset(self, reviewed: Reviewed) -> float:
        """When the change began. A slight one is among the recent clips before any is a suspect."""
        evidence, kind = self._state.evidence, Signature.of(reviewed.found)
        since = evidence.since if reviewed.is_picked else evidence.run_since
        samples = evidence.flags if reviewed.is_picked else self._state.recent
        if kind.is_blank:
            return since
        clips = self.baseline.decoded(samples, reviewed.size)
        groups = grouped(spectra(clips, self.baseline.anchor(reviewed.size).states.bands))
        votes = [1 if kind.is_in(*clip) else -1 for clip in zip(clips, groups, strict=True)]
        first = len(votes) - 1 - int(np.cumsum(votes[::-1]).argmax())
        earliest = min(sample.time for sample in samples[first:])
        return min(since, earliest) if first < _FEW_CLIPS else earliest

    def _tell(self, kind: EventKind, alarm: OpenAlarm) -> None:
        shown = alarm.snapshot()
        self._events.append(Event(kind, shown.text, shown))
