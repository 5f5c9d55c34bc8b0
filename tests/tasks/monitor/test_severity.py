"""Which sounds call somebody, and which are only shown. All sound is simulated."""

import numpy as np
import pytest
from support.plant import RATE, baseline, events, first_alarm, packets, sound, timed

import stapes
from stapes.signal.reading import read_whole
from stapes.tasks.monitor import Monitor


def watch(later, every=60.0):
    monitor = Monitor()
    return monitor, monitor.feed(timed(baseline() + later, every))[50:]


@pytest.mark.slow
def test_a_long_healthy_run_calls_nobody_and_widens_the_baseline():
    monitor, readings = watch(packets(50) + packets(50, seed=2) + packets(400, seed=3))
    assert {reading.severity for reading in readings} == {"none"}
    assert monitor.model.widened
    assert monitor.model.healthy == baseline()[: len(monitor.model.healthy)]
    assert abs(np.median([reading.trend for reading in readings])) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("every", "least", "most"), [(2, 150, 170), (10, 30, 36), (60, 7, 9), (3_600, 7, 9)])
def test_a_fault_warns_after_eight_clips_and_five_minutes(every, least, most):
    monitor, readings = watch(packets(20) + packets(180, wear=1), every)
    assert least <= first_alarm(readings) - 20 <= most
    assert monitor.severity == "warning"
    assert abs(monitor.alarm.since - 70 * every) <= every
    assert readings[-1].trend > 2


@pytest.mark.parametrize("pause", [1, 2, 9, 29])
def test_a_fault_that_comes_and_goes_warns_and_stays_open(pause):
    faulty, healthy = iter(packets(40, wear=1)), iter(packets(40 * pause))
    later = [next(healthy if at else faulty) for _ in range(40) for at in range(pause + 1)]
    _, readings = watch(later, every=10)
    assert [event.kind for _, event in events(readings, "alarm", "ended")] == ["alarm"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gain_db": 3}, "3 dB more gain"),
        ({"gain_db": -4}, "4 dB less gain"),
        ({"speed": 0.97}, "3% slower"),
        ({"speed": 1.03}, "3% faster"),
        ({"speed": 1.15}, "a new operating state: 15% faster"),
        ({"gain_db": 1.5, "peak_db": 3}, "another microphone"),
    ],
)
def test_harmless_change_is_named_and_learned_and_hides_no_later_fault(change, words):
    monitor, readings = watch(packets(100, **change))
    assert first_alarm(readings) is None
    assert monitor.severity == "notice"
    assert words in monitor.notice
    assert sum(reading.verdict == "anomaly" for reading in readings[-40:]) <= 8
    monitor.feed(timed(packets(12, wear=1, **change), start=9_000))
    assert monitor.severity == "warning"


@pytest.mark.slow
def test_gain_that_keeps_rising_in_small_steps_is_not_absorbed():
    monitor, _ = watch([packet for db in (2, 4, 6, 8) for packet in packets(100, gain_db=db)])
    assert monitor.severity.is_alarm


@pytest.mark.slow
def test_slow_growth_is_never_absorbed():
    random = np.random.default_rng(0)
    pools = [
        [stapes.encode(sound(random, wear=wear), RATE) for _ in range(10)] for wear in np.linspace(0, 1, 30)
    ]
    monitor, readings = watch([packet for pool in pools for packet in pool * 8])
    assert 200 < first_alarm(readings) < 1_800
    assert monitor.severity == "warning"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "clips", "every"),
    [("passing", 12, 10), ("passing", 40, 600), ("siren", 3, 10), ("truck", 3, 10)],
)
def test_a_passing_noise_calls_nobody_however_often_it_comes(extra, clips, every):
    monitor, readings = watch((packets(clips, extra=extra) + packets(60)) * 4, every)
    assert first_alarm(readings) is None
    assert monitor.severity == "none"
    assert clips < 4 or "passing noise" in {reading.text for reading in readings}


def test_an_irregular_noise_that_lasts_for_a_day_is_a_fault():
    _, readings = watch(packets(200, extra="passing"), every=600)
    assert 144 <= first_alarm(readings) < 160


@pytest.mark.slow
@pytest.mark.parametrize("every", [2, 600])
@pytest.mark.parametrize("failure", [{"wear": 12}, {"wear": 2, "gain_db": 10}])
def test_a_steep_rise_is_a_danger_at_its_second_clip(every, failure):
    _, readings = watch(packets(10) + packets(2, **failure), every)
    assert [reading.severity for reading in readings[-2:]] == ["none", "danger"]


@pytest.mark.slow
def test_a_machine_that_had_settled_and_then_slowly_loses_part_of_its_sound_warns():
    sinking = [packet for db in np.arange(0.5, 12, 0.5) for packet in packets(50, peak_db=-db)]
    monitor, readings = watch(packets(250) + sinking)
    assert first_alarm(readings) > 250 + 6 * 50
    assert "quieter" in monitor.alarm.text


@pytest.mark.slow
def test_long_talk_in_a_quiet_room_calls_nobody(recordings):
    random = np.random.default_rng(0)
    talk = np.concatenate([read_whole(path).samples for path in sorted(recordings.glob("speech/*.flac"))])
    clips = [read_whole(path).samples for path in sorted(recordings.glob("machines/compressor/train/*"))]
    loudness = 0.3 * clips[0].std() / talk.std()
    for clip in clips[50:] * 2:
        clips.append(clip + loudness * talk[random.integers(len(talk) - len(clip)) :][: len(clip)])
    readings = Monitor().feed(timed([stapes.encode(clip, RATE) for clip in clips], every=10))
    assert first_alarm(readings) is None
    assert readings[-1].text == "passing noise"


@pytest.mark.slow
@pytest.mark.parametrize(("life", "skipped", "healthy"), [("femto_2_5", 0, 184), ("femto_1_1", 10, 224)])
def test_a_real_bearing_that_runs_in_roughly_calls_only_when_it_fails(recordings, life, skipped, healthy):
    whole = read_whole(recordings / "lives" / f"{life}.flac")
    clips = whole.samples.reshape(-1, whole.rate // 2)[skipped:]
    readings = Monitor().feed(timed([stapes.encode(clip, whole.rate) for clip in clips], every=50))
    assert skipped + first_alarm(readings) > healthy
    assert readings[-1].severity == "danger"


def test_stops_are_not_learned_and_neither_raise_nor_end_an_alarm():
    stop = packets(100, running=False)
    shifts = [p for first in range(0, 50, 10) for p in stop[:15] + baseline()[first : first + 10]]
    monitor = Monitor()
    readings = monitor.feed(timed(shifts + stop + packets(20, wear=1) + stop))
    assert set(monitor.model.healthy + monitor.model.added) == set(baseline())
    assert first_alarm(readings) == len(shifts) + 107
    assert {(reading.verdict, reading.severity) for reading in readings[-100:]} == {("silent", "warning")}
    assert monitor.stopped


def test_slammed_doors_during_learning_do_not_make_the_machine_seem_stopped():
    slam, clips = packets(1, running=False, gain_db=42), baseline()
    monitor = Monitor()
    readings = monitor.feed(timed(clips[:5] + slam + clips[5:9] + slam + clips[9:20] + slam + clips[20:]))
    assert {reading.verdict for reading in readings} == {"learning", "healthy"}
    assert len(monitor.model.healthy) > 40


def test_a_baseline_of_the_empty_hall_is_learned_again_when_the_machine_starts():
    monitor = Monitor()
    readings = monitor.feed(timed(packets(80, running=False) + baseline() + packets(30)))
    assert first_alarm(readings) is None
    assert [at for at, _ in events(readings, "learned")] == [49, 131]
    assert readings[-1].verdict == "healthy"


def test_a_failing_bearing_in_a_machine_of_plain_noise_is_not_taken_for_its_first_start():
    monitor = Monitor(machine=stapes.Machine(1470, stapes.Bearing(9, 7.94, 39.04)))
    monitor.feed(timed(packets(60, running=False) + packets(2, wear=4)))
    assert monitor.severity == "danger"


def test_a_fault_that_begins_during_learning_is_reported():
    monitor = Monitor()
    monitor.feed(timed(baseline()[:40] + packets(10, wear=1)))
    assert monitor.severity == "notice"
    assert "changed while it was learned" in monitor.notice
    assert "kHz" in monitor.notice
