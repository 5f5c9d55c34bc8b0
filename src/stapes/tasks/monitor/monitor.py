"""One machine's monitor: it takes clips in order, learns a baseline, and then keeps the severity."""

from collections import deque
from collections.abc import Iterable, Sequence
from math import isfinite
from numbers import Real
from typing import NamedTuple

from stapes.archive import Archive
from stapes.codecs.container import Record
from stapes.errors import ModelError, PacketError, SettingError, StapesError
from stapes.tasks.detect.conditions import SILENT
from stapes.tasks.detect.model import CLIPS_AT_ONCE, Mark, Model
from stapes.tasks.detect.nearest.detector import MOST_CLIPS
from stapes.tasks.diagnose import Machine
from stapes.tasks.monitor.alarm import OpenAlarm
from stapes.tasks.monitor.gathering import Gathering, change_while_learning
from stapes.tasks.monitor.hearing import Heard, hear
from stapes.tasks.monitor.readings import Alarm, Clip, Event, Reading, Severity
from stapes.tasks.monitor.sound.signature import Signature
from stapes.tasks.monitor.state import VERSION, State, packed, unpacked
from stapes.tasks.monitor.tracking import Tracker
from stapes.util.blas import one_blas_thread
from stapes.util.units import DAY

DEFAULT_BASELINE_CLIPS = 50
FEWEST_BASELINE_CLIPS = 20

_BATCH = 128  # A new model makes the rest of a batch be judged again.
_UNDATED_SECONDS = 10.0
_NUMBERS = float, Real  # The abstract class alone is slow to check.


class StaleError(ModelError):
    """The alarm has changed since the person saw it."""


def _as_clip(given: Record | tuple[bytes, float] | bytes) -> Clip:
    if isinstance(given, Record):
        return Clip(given.packet, given.time)
    return Clip(*given) if isinstance(given, tuple) and len(given) == 2 else Clip(given)


class Monitor:
    """Without a `model` it learns one from the first clips. `state` is what `state()` gave earlier."""

    def __init__(
        self,
        model: Model | None = None,
        state: bytes | None = None,
        *,
        baseline_clips: int = DEFAULT_BASELINE_CLIPS,
        machine: Machine | None = None,
        weights: Archive | None = None,
    ) -> None:
        if baseline_clips not in range(FEWEST_BASELINE_CLIPS, MOST_CLIPS + 1):
            raise SettingError(
                f"a baseline has {FEWEST_BASELINE_CLIPS} to {MOST_CLIPS} clips, not {baseline_clips!r}"
            )
        self.baseline_clips, self.machine, self.weights = int(baseline_clips), machine, weights
        self._state = State(VERSION) if state is None else unpacked(state)
        self._gathering: Gathering | None = None
        self._tracker = None if model is None else Tracker(model, self._state)

    @property
    def model(self) -> Model | None:
        return self._tracker.baseline.model if self._tracker else None

    @property
    def severity(self) -> Severity:
        state = self._state
        return (
            state.alarm.severity if state.alarm else Severity.NOTICE if state.notices.text else Severity.NONE
        )

    @property
    def notice(self) -> str:
        return "" if self._state.alarm else self._state.notices.text

    @property
    def alarm(self) -> Alarm | None:
        return self._state.alarm.snapshot() if self._state.alarm else None

    @property
    def stopped(self) -> bool:
        return self._state.stopped

    @property
    def learned_clips(self) -> int:
        return len(self._state.gathered)

    def state(self) -> bytes:
        return packed(self._state)

    def restore(self, state: bytes) -> None:
        """Go on from another `state()` of the same model. It is far quicker than making a new monitor."""
        restored, self._gathering = unpacked(state), None
        for name in State.__struct_fields__:
            setattr(self._state, name, getattr(restored, name))

    def feed(self, clips: Iterable[Clip | Record | tuple[bytes, float] | bytes]) -> list[Reading]:
        """A reading for each clip. A packet that cannot be judged is `refused`, and changes nothing."""
        if isinstance(clips, bytes | Clip) or not isinstance(clips, Iterable):
            raise PacketError(f"feed takes many clips, such as a list, not {type(clips).__name__}")
        (fed,) = feed_all([(self, [clip if isinstance(clip, Clip) else _as_clip(clip) for clip in clips])])
        if isinstance(fed, Exception):
            raise fed
        return fed

    def mark_normal(self, revision: int | None = None) -> Mark:
        """Take the alarm's `markable` sound as healthy. The alarm stays open if it holds another change."""
        alarm, tracker = self._state.alarm, self._tracker
        if alarm is None or tracker is None:
            raise ModelError("there is no open alarm")
        if revision not in (None, alarm.revision):
            raise StaleError(f"the alarm has changed since it was shown, and is now: {alarm.text}")
        if tracker.baseline.model.network is not None:
            name = tracker.baseline.model.detector_name
            raise ModelError(f"a {name} detector cannot be trained here: learn a new model and attach it")
        tracker.alarms.machine = self.machine
        return tracker.alarms.mark_normal(alarm)

    def unmark(self, mark_id: int) -> None:
        if self._tracker is None or mark_id not in [mark.id for mark in self._tracker.baseline.model.marks]:
            raise ModelError(f"the model has no mark {mark_id}")
        self._tracker.baseline.unmark(mark_id)
        self._state.settled = None

    def learn_again(self) -> None:
        old = self._state
        self._state = State(VERSION, old.time, old.stopped, revision=old.revision + 1)
        self._gathering = self._tracker = None

    def attach(self, model: Model) -> None:
        """Judge by this model from now on. An open alarm stays open until the model hears healthy sound."""
        alarm, settled = self.alarm, self._state.settled
        danger = self._state.alarm.danger if self._state.alarm else 0
        self.learn_again()
        self._state.settled, self._tracker = settled, Tracker(model, self._state)
        if alarm:
            resumed = self._resumed(alarm.text, alarm.since, alarm.last_at, alarm.clips)
            resumed.danger, resumed.worst = danger, (alarm.key, alarm.score, alarm.threshold)

    def resume_alarm(self, text: str, since: float, last_at: float, clips: int = 0) -> None:
        """Take over an alarm that was raised elsewhere. The next clips show what kind of sound it has."""
        self._resumed(text, since, last_at, clips)

    def _resumed(self, text: str, since: float, last_at: float, clips: int) -> OpenAlarm:
        alarm = self._state.alarm = OpenAlarm.raised(Signature(text), [], (since, last_at), clips)
        alarm.revision = self._state.next_revision()
        return alarm

    def _learn_from(self, clip: Clip) -> Reading:
        state = self._state
        self._gathering = self._gathering or Gathering(state)
        try:
            reading = self._gathering.offer(clip.packet, self.baseline_clips, self.weights)
        except StapesError as error:
            return Reading("refused", str(error))
        self._advance(clip, 0)
        time = state.time or 0.0
        state.stopped = reading.verdict == "silent"
        if reading.model:
            state.gathered, state.coding, state.learned_at, self._gathering = [], "", time, None
            self._tracker = Tracker(reading.model, state)
            learned = Event("learned", f"the baseline has {len(reading.model.healthy)} clips")
            reading.events = (learned,)
            if change := change_while_learning(reading.model):
                text = f"the sound changed while it was learned: {change}"
                reading.events += (*state.notices.post("learning", text, time + DAY),)
        return reading

    def _track(self, clips: Sequence[Clip], heard: Sequence[Heard | StapesError]) -> list[Reading]:
        """Up to the clip that brings a new model."""
        tracker, readings = self._tracker, []
        assert tracker is not None
        baseline, tracker.alarms.machine = tracker.baseline, self.machine
        model = baseline.model
        for clip, each in zip(clips, heard, strict=True):
            reading = (
                self._take(tracker, clip, each) if isinstance(each, Heard) else Reading("refused", str(each))
            )
            readings.append(self._stamped(reading))
            if baseline.model is not model or self._tracker is not tracker:
                reading.model = self.model
                break
        return readings

    def _take(self, tracker: Tracker, clip: Clip, heard: Heard) -> Reading:
        judged, gap = heard.judged, self._advance(clip, heard.judged.seconds)
        if is_stopped := tracker.is_stopped(judged):
            tracker.take_stop(judged, gap)
            reading = Reading("silent", SILENT, judged.level)
        elif tracker.has_only_now_started(heard):
            self.learn_again()
            text = "the machine seems to have started only now, so the baseline is learned again"
            events = self._state.notices.post("started", text, self._state.time or 0.0)
            reading = Reading("learning", None, judged.level, events=tuple(events))
        else:
            reading = Reading(judged.state, None, judged.level, judged.score, judged.threshold, heard.trend)
            reading.events = tracker.take(heard, clip, gap)
        self._state.stopped = is_stopped
        return reading

    def _stamped(self, reading: Reading) -> Reading:
        alarm = self._state.alarm
        reading.severity, reading.text = self.severity, (alarm or self._state.notices).text
        reading.diagnosis = alarm.diagnosis[0] if alarm and alarm.diagnosis else None
        return reading

    def _advance(self, clip: Clip, seconds: float) -> float:
        """Move the state to the clip's time. Gives how far that lies from the clip before."""
        before = self._state.time
        least = seconds if clip.dated and clip.time is not None else max(seconds, _UNDATED_SECONDS)
        time = float(clip.time) if clip.time is not None else 0.0 if before is None else before + least
        self._state.time = time
        return least if before is None else max(least, abs(time - before))


class _Turn(NamedTuple):
    feed: "_Feed"
    model: Model
    clips: Sequence[Clip]


class _Feed:
    """One monitor's part in `feed_all`."""

    def __init__(self, monitor: Monitor, clips: Sequence[Clip]) -> None:
        self.monitor, self.clips = monitor, clips
        self.readings: list[Reading] = []
        self.error: Exception | None = None
        for clip in clips:
            if clip.time is not None and not (isinstance(clip.time, _NUMBERS) and isfinite(clip.time)):
                self.error = SettingError("a clip's time is a number of seconds, or None")

    def next_turn(self) -> _Turn | None:
        """The next clips to be heard, if any. Until the monitor has a model, it learns from them."""
        monitor = self.monitor
        while self.error is None and (done := len(self.readings)) < len(self.clips):
            if model := monitor.model:
                return _Turn(self, model, self.clips[done : done + _BATCH])
            try:
                self.readings.append(monitor._stamped(monitor._learn_from(self.clips[done])))
            except Exception as error:
                self.error = error
        return None


def _take_turns(turns: Sequence[_Turn]) -> None:
    try:
        heard = hear([(model, [clip.packet for clip in clips]) for _, model, clips in turns])
    except Exception as error:
        if len(turns) == 1:
            turns[0].feed.error = error
        else:  # Nothing tells whose fault it was, and hearing changes nothing.
            for turn in turns:
                _take_turns([turn])
        return
    for (feed, _, clips), own in zip(turns, heard, strict=True):
        try:
            feed.readings += feed.monitor._track(clips, own)
        except Exception as error:
            feed.error = error


@one_blas_thread()
def feed_all(feeds: Sequence[tuple[Monitor, Sequence[Clip]]]) -> list[list[Reading] | Exception]:
    """What `Monitor.feed` gives for each monitor and its clips. No monitor may be named twice.

    One that raises gives its exception instead, and affects no other. It may have taken some of its clips.
    """
    all_feeds = [_Feed(monitor, clips) for monitor, clips in feeds]
    waiting = deque(all_feeds)
    while waiting:
        turns, count = [], 0
        while waiting and count < CLIPS_AT_ONCE:
            if turn := waiting.popleft().next_turn():
                turns.append(turn)
                count += len(turn.clips)
        _take_turns(turns)
        waiting += [feed for feed, _, _ in turns if len(feed.readings) < len(feed.clips)]
    return [feed.readings if feed.error is None else feed.error for feed in all_feeds]
