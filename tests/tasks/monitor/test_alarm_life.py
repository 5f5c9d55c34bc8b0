"""An alarm from its first warning to its end, and marking as normal. All sound is simulated."""

import pytest
from support.plant import baseline, events, first_alarm, packets, timed

import stapes
from stapes.tasks.diagnose import Bearing, Machine
from stapes.tasks.monitor import Clip, Monitor, StaleError


class Watched:
    """A monitor that has its baseline, and gets a clip a minute."""

    def __init__(self, **settings):
        self.monitor, self.time = Monitor(**settings), 0
        self.hear(baseline())

    def hear(self, some):
        self.time += 60 * len(some)
        return self.monitor.feed(timed(some, start=self.time - 60 * len(some)))


@pytest.fixture
def pump():
    return Watched()


def kinds(readings):
    return [
        event.kind for _, event in events(readings, "alarm", "escalated", "changed", "recovering", "ended")
    ]


@pytest.mark.slow
def test_an_alarm_follows_the_sound_escalates_recovers_and_ends(pump):
    assert kinds(pump.hear(packets(30, wear=1))) == ["alarm"]
    early = pump.monitor.alarm
    assert (early.since, early.last_at, early.clips) == (3_000, 4_740, 30)
    assert kinds(pump.hear(packets(2, wear=12))) == ["escalated"]
    late = pump.monitor.alarm
    assert (late.severity, late.since) == ("danger", early.since)
    assert late.text != early.text
    assert late.score > early.score
    assert late.revision > early.revision
    healthy = pump.hear(packets(40))
    assert kinds(healthy) == ["recovering", "ended"]
    assert any(reading.text.startswith("recovering from") for reading in healthy)
    assert healthy[18].severity.is_alarm
    assert pump.monitor.alarm is None


def test_the_part_is_named():
    pump = Watched(machine=Machine(24.5 * 60, Bearing(9, 7.94, 39.04)))
    readings = pump.hear(packets(10, wear=1))
    assert readings[-1].diagnosis == pump.monitor.alarm.diagnosis.part == "outer race"
    assert readings[-1].text.startswith("outer race: ")


def test_an_unchanging_fault_calls_once_and_a_different_change_calls_again(pump):
    assert kinds(pump.hear(packets(200, extra="hum"))) == ["alarm"]
    assert "1.23 kHz" in pump.monitor.alarm.text
    assert kinds(pump.hear(packets(100, extra="hum", wear=1))) == ["changed"]
    assert "impacts" in pump.monitor.alarm.text


def test_an_alarm_ends_when_the_repair_brought_a_new_gain(pump):
    pump.hear(packets(20, wear=1))
    assert kinds(pump.hear(packets(100, gain_db=3)))[-1] == "ended"


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["hum", "rain"])
def test_a_mark_takes_its_sound_hides_no_fault_and_can_be_undone(pump, extra):
    pump.hear(packets(30, extra=extra))
    mark = pump.monitor.mark_normal(pump.monitor.alarm.revision)
    assert pump.monitor.alarm is None
    assert first_alarm(pump.hear(packets(100, seed=2, extra=extra) + packets(30))) is None
    model = stapes.Model.from_archive(pump.monitor.model.to_archive())
    assert model.marks == (mark,)
    for faulty in (packets(25, wear=1), packets(25, wear=1, extra=extra)):
        assert all(model.check(packet).anomaly for packet in faulty)
        assert first_alarm(Monitor(model, pump.monitor.state()).feed(timed(faulty, start=pump.time))) < 10
    pump.monitor.unmark(mark.id)
    assert first_alarm(pump.hear(packets(12, extra=extra))) is not None
    with pytest.raises(stapes.ModelError, match="no mark"):
        pump.monitor.unmark(mark.id)


@pytest.mark.slow
@pytest.mark.parametrize("clips", [3, 8, 14, 60])
def test_marking_a_hum_leaves_a_fault_that_began_during_its_alarm(pump, clips):
    pump.hear(packets(30, extra="hum") + packets(clips, extra="hum", wear=1))
    assert "impacts" not in pump.monitor.alarm.markable
    pump.monitor.mark_normal()
    assert clips < 60 or pump.monitor.severity == "warning"
    assert all(
        reading.verdict == "anomaly" for reading in pump.hear(packets(12, seed=2, extra="hum", wear=1))
    )
    assert "impacts" in pump.monitor.alarm.text
    assert "tone" not in pump.monitor.alarm.text


def test_a_stale_mark_is_refused(pump):
    pump.hear(packets(30, extra="hum"))
    shown = pump.monitor.alarm
    pump.hear(packets(40, extra="hum", wear=1))
    with pytest.raises(StaleError, match="impacts"):
        pump.monitor.mark_normal(shown.revision)
    assert pump.monitor.model.marks == ()


def test_late_clips_raise_an_alarm_but_never_end_one_nor_reopen_one(pump):
    monitor = pump.monitor
    monitor.feed(timed(packets(5), start=90_000))
    monitor.feed(timed(packets(10, wear=1), start=50_000))
    assert monitor.alarm.since == 50_000
    monitor.feed(timed(packets(100), start=10_000))
    assert monitor.severity == "warning"
    monitor.feed(timed(packets(40), start=100_000))
    monitor.feed(timed(packets(10, seed=2, wear=1), every=50, start=50_010))
    assert monitor.alarm is None


def test_clips_without_times_count_as_ten_seconds_apart(pump):
    at_once = [Clip(packet, 3_000, dated=False) for packet in packets(40, wear=1)]
    assert first_alarm(pump.monitor.feed(at_once)) == 31
    assert first_alarm(Monitor().feed(baseline() + packets(40, wear=1))) == 81


@pytest.mark.parametrize("taken_over", [False, True])
def test_an_open_alarm_outlives_a_new_model_until_the_sound_is_healthy(pump, taken_over):
    if taken_over:
        pump.monitor.resume_alarm("unlike the baseline", since=0, last_at=0)
    else:
        pump.hear(packets(10, wear=1))
    pump.monitor.attach(stapes.learn(baseline()))
    assert kinds(pump.hear(packets(40, wear=1))) == []
    assert "impacts" in pump.monitor.alarm.text
    assert "impacts" in pump.monitor.alarm.markable
    assert kinds(pump.hear(packets(40)))[-1] == "ended"


def test_learning_again_drops_the_model_and_the_alarm(pump):
    pump.hear(packets(10, wear=1))
    pump.monitor.learn_again()
    assert (pump.monitor.model, pump.monitor.severity) == (None, "none")
    assert first_alarm(pump.hear(packets(80, wear=1))) is None
