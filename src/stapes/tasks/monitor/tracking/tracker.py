"""Counting a clip in: whether it is a suspect, and when there is enough evidence for a review."""

from msgspec.structs import replace

from stapes.tasks.detect.model import Model
from stapes.tasks.detect.operating_states import is_plain
from stapes.tasks.detect.verdict import Judgement
from stapes.tasks.diagnose import diagnose
from stapes.tasks.monitor.baseline import Baseline, Reviewed
from stapes.tasks.monitor.evidence import ENOUGH, FEW_CLIPS, RECENT_CLIPS, REVIEW_EVERY, flagged_share
from stapes.tasks.monitor.hearing import Heard
from stapes.tasks.monitor.notices import NOISE, PENDING
from stapes.tasks.monitor.readings import Clip, Event
from stapes.tasks.monitor.sound.recent import Steepness
from stapes.tasks.monitor.sound.review import CORROBORATED, HARMLESS
from stapes.tasks.monitor.sound.signature import Signature
from stapes.tasks.monitor.sound.wording import damage_text
from stapes.tasks.monitor.state import State
from stapes.tasks.monitor.tracking.alarm_tracker import AlarmTracker
from stapes.tasks.monitor.tracking.reviewer import UNLEARNED_SHARE, Reviewer
from stapes.util.units import DAY

_FOLLOWING, _WARY_FOLLOWING = 0.5, 0.1
_WIDENING_AT = (96, 384, 1_536, 6_144, 24_576)
_WEEKEND = 3 * DAY


class Tracker:
    def __init__(self, model: Model, state: State) -> None:
        self.baseline, self._state = Baseline(model, state), state
        self._reviewer = Reviewer(self.baseline, state)
        self.alarms = AlarmTracker(self.baseline, state, self._reviewer)

    def is_stopped(self, judged: Judgement) -> bool:
        if judged.anomaly and self._state.stopped:
            return self.baseline.anchor(judged.size).states.is_stopped(judged.digest, was_stopped=True)
        return judged.state == "silent"

    def take_stop(self, judged: Judgement, gap: float) -> None:
        state = self._state
        if not state.stopped and gap < 2 * judged.seconds and not state.alarm:
            state.evidence.retract()  # It stopped during the clip before.
        state.learned_at = None

    def has_only_now_started(self, heard: Heard) -> bool:
        """Whether the baseline is plain noise from the first days, and this the first sound of a machine."""
        state = self._state
        if (
            state.learned_at is None
            or not state.steep
            or state.alarm
            or state.now - state.learned_at > _WEEKEND
        ):
            return False
        anchor = self.baseline.anchor(heard.judged.size)
        if not all(map(is_plain, anchor.states.centres)) or is_plain(heard.row):
            return False
        # A fan may be plain noise too, until its bearing fails.
        machine = self.alarms.machine
        is_faulty = machine is not None and diagnose(machine, [heard.judged.digest], anchor.healthy)
        return not is_faulty and self.baseline.steepness(heard) >= Steepness.LOUD

    def take(self, heard: Heard, clip: Clip, gap: float) -> tuple[Event, ...]:
        """Count in a clip of the running machine. The state has its time already."""
        state, judged, time = self._state, heard.judged, self._state.now
        if clip.dated and (
            (state.settled and state.settled[0] <= time <= state.settled[1])
            or (state.alarm and time < state.alarm.last_at and not judged.anomaly)
        ):
            return ()
        sample = self.baseline.sample(judged, time)
        state.recent.append(sample)
        del state.recent[:-RECENT_CLIPS]
        state.clips += 1
        steepness = self.baseline.steepness(heard)
        state.steep = [*state.steep[1 - int(ENOUGH) :], int(steepness)] if steepness else []

        is_suspect = sample.excess > 0 or self.baseline.is_raised(heard)
        is_suspect = is_suspect or bool(state.drift and state.drift.is_in(judged.digest, heard.groups))
        if not (is_suspect and state.stopped and gap < 2 * judged.seconds):  # It started in this clip.
            state.evidence.add(sample, is_suspect, gap)
        if not state.evidence.run:
            state.worst = None
        elif state.worst is None or judged.score - judged.threshold > state.worst[1] - state.worst[2]:
            state.worst = clip.key, judged.score, judged.threshold

        every = RECENT_CLIPS if state.is_quiet and not state.evidence.run else REVIEW_EVERY
        is_due = state.clips % every == 0 and len(state.recent) > REVIEW_EVERY
        events = self._review_recent() if is_due else []
        if state.alarm:
            events += self.alarms.take(state.alarm, heard, is_suspect, gap)
        else:
            events += self._weigh_evidence(is_suspect, gap)
        state.notices.count(time)
        return tuple(events)

    def _review_recent(self) -> list[Event]:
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
        is_changing = flagged_share(state.recent[-REVIEW_EVERY:]) >= 0.5
        if found.is_damage or found.is_erratic or is_step or (is_changing and not found.is_running_in):
            return []
        if found.is_harmless or not state.alarm:
            self.baseline.follow(reviewed, _FOLLOWING if found.is_harmless else _WARY_FOLLOWING)
        if state.alarm or is_changing or not found.is_harmless:
            return []
        named = state.notices.explain(found, state.now, is_sudden=False)
        is_due = (named or state.clips in _WIDENING_AT) and evidence.recurring < ENOUGH / 2
        if is_due or (state.notices.named and flagged_share(reviewed.typical) >= UNLEARNED_SHARE):
            self.baseline.widen(reviewed)
            state.recent = [replace(sample, excess=min(sample.excess, 0.0)) for sample in state.recent]
        return named

    def _weigh_evidence(self, is_suspect: bool, gap: float) -> list[Event]:
        state, evidence, notices = self._state, self._state.evidence, self._state.notices
        if state.steep and (steep := self._reviewer.review_steep(gap)):
            return [self.alarms.raise_danger(steep)]
        if not is_suspect or evidence.unreviewed < FEW_CLIPS:
            return notices.post_noise(state.now) if notices.kind == PENDING and not evidence.run else []
        if evidence.is_lasting or evidence.is_recurring:
            return self._decide(self._reviewer.review_evidence())
        if notices.kind not in (NOISE, PENDING) and flagged_share(state.recent[-FEW_CLIPS:]) == 1:
            evidence.unreviewed = 0
            found = self.baseline.review(state.recent[-FEW_CLIPS:]).found
            if found.is_erratic:
                return notices.post_noise(state.now)
            if found.is_damage:
                return notices.post(PENDING, f"{damage_text(found)}; it may pass", state.now)
        return []

    def _decide(self, reviewed: Reviewed) -> list[Event]:
        found, notices, time = reviewed.found, self._state.notices, self._state.now
        if self._reviewer.is_damage(reviewed):
            return [self.alarms.raise_warning(reviewed)]
        if found.is_erratic:
            return [] if reviewed.is_picked else notices.post_noise(time)
        if not self._reviewer.may_learn(reviewed):
            return notices.post("slight", f"a slight change: {damage_text(found)}", time)
        if notices.kind == PENDING:
            notices.clear()
        is_sudden = flagged_share(reviewed.samples) >= 0.5 and not found.is_marked
        events = [] if reviewed.is_picked else notices.explain(found, time, is_sudden)
        self._reviewer.learn(reviewed)
        return events
