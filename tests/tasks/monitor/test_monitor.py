"""A monitor as the server needs it: batches, saved state, packets of any kind."""

import contextlib
import csv
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plant import baseline, events, first_alarm, packets, timed

import stapes
from stapes.archive import Archive
from stapes.codecs.files.records import stored_records
from stapes.codecs.registry import make_codec
from stapes.lab.lives.cases import find_sources
from stapes.tasks.monitor import Clip, Monitor


def eventful():
    return timed(
        packets(8, running=False)
        + baseline()
        + packets(30, gain_db=3)
        + packets(10, running=False)
        + [b"\xff"]
        + packets(12, extra="passing")
        + packets(25, wear=1)
        + packets(3, wear=12)
        + packets(40)
    )


def told(readings):
    return [(each.verdict, each.severity, each.text, [e.kind for e in each.events]) for each in readings]


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 7, 64])
def test_neither_batches_nor_saving_change_a_result(batch):
    clips, model, state, readings = eventful(), None, None, []
    whole = Monitor().feed(clips)
    for first in range(0, len(clips), batch):
        monitor = Monitor(model, state)
        readings += monitor.feed(clips[first : first + batch])
        if monitor.model is not model:
            model = stapes.Model.from_archive(Archive.from_bytes(monitor.model.to_archive().to_bytes()))
        state = monitor.state()
        assert len(state) < 7_000
    assert {event.kind for _, event in events(whole, "notice", "escalated", "ended")} == {
        "notice",
        "escalated",
        "ended",
    }
    assert told(readings) == told(whole)
    assert [each.score for each in readings] == pytest.approx([each.score for each in whole])


@pytest.mark.parametrize("learned", [0, 50])
@pytest.mark.parametrize("bad", [b"", b"\xff" * 51, baseline()[0][:5], "text", None])
def test_a_bad_packet_is_refused_and_changes_nothing(learned, bad):
    monitor = Monitor()
    monitor.feed(baseline()[:learned])
    before = monitor.state()
    (reading,) = monitor.feed([Clip(bad, 1e9)])
    assert (reading.verdict, monitor.state()) == ("refused", before)
    assert reading.reason


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.booleans())
def test_any_digests_at_any_times_are_taken_without_a_crash(seed, is_learned):
    random, monitor = np.random.default_rng(seed), Monitor(baseline_clips=20)
    monitor.feed(baseline()[: 20 * is_learned])
    head = baseline()[0][: random.integers(1, 12)]
    kinds = [head + random.bytes(random.integers(0, 60)) for _ in range(random.integers(1, 6))]
    clips = [Clip(kinds[random.integers(len(kinds))], random.choice([0, 60 * at, -at])) for at in range(90)]
    assert len(monitor.feed(clips)) == 90
    assert Monitor(monitor.model, monitor.state()).state() == monitor.state()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.binary(max_size=40))
def test_a_damaged_state_gets_a_clear_error(data):
    with contextlib.suppress(stapes.ModelError):
        assert Monitor(None, data).severity == "none"
    with pytest.raises(stapes.ModelError, match="damaged"):
        Monitor(None, Monitor().state()[:-1])


def test_a_stored_state_of_version_1_opens_and_its_alarm_goes_on():
    """Of the simulated pump: 30 clips 3 dB louder, which widened its model, and then 25 of a worn one."""
    pinned = Path(__file__).parents[1] / "pinned"
    monitor = Monitor(stapes.load(pinned / "monitor-2.model"), (pinned / "monitor-1.state").read_bytes())
    alarm = monitor.alarm
    assert (alarm.since, alarm.clips, len(monitor.model.widened)) == (4_680, 25, 17)
    assert "87.6 Hz" in alarm.text
    readings = monitor.feed(timed(packets(5, wear=1) + packets(45), start=6_300))
    assert [event.kind for _, event in events(readings, "alarm", "changed", "ended")] == ["ended"]
    assert events(readings, "ended")[0][1].alarm.clips == 30


def test_a_state_of_a_later_version_is_refused():
    with pytest.raises(stapes.ModelError, match="upgrade"):
        Monitor(None, b"\x81\xa7version\x63")


@pytest.mark.parametrize("sizes", [[11], [51, 11], range(11, 52)])
def test_packets_cut_on_the_way_raise_no_alarm_and_hide_no_fault(sizes):
    random = np.random.default_rng(0)
    cut = [packet[: random.choice(sizes)] for packet in packets(100) + packets(20, wear=2)]
    assert 100 < first_alarm(Monitor().feed(timed(baseline() + cut))) - 50 < 115


@pytest.mark.slow
def test_a_spectrogram_codec_is_watched_too():
    later = packets(20, codec="mel:400") + packets(12, codec="mel:400", wear=2)
    monitor = Monitor()
    assert first_alarm(monitor.feed(timed(baseline("mel:400") + later))) == 77
    assert monitor.model.codec.spec == "mel:400"
    assert monitor.feed(baseline()[:1])[0].verdict == "refused"


def test_a_released_model_is_watched_with_its_own_packets(recordings):
    folder = recordings / "released" / "abdf60f"
    with (folder / "export.csv").open() as file:
        assert "anomaly" in {row["verdict"] for row in csv.DictReader(file)}
    healthy, later = (
        [r.packet for r in stored_records(folder / f"{name}.stapes")] for name in ("healthy", "later")
    )
    monitor = Monitor(stapes.load(folder / "compressor.model"))
    assert first_alarm(monitor.feed(timed(healthy + later))) >= len(healthy)


@pytest.mark.slow
def test_a_real_bearing_warns_early_with_its_part_and_ends_in_danger(recordings):
    life = next(life for life in find_sources([recordings / "lives"]) if life.name == "ims_1")
    machine = stapes.Machine(2_000, stapes.Bearing(16, 8.4, 71.5, 15.17))
    (case,) = life.cases(make_codec("digest:51"), machine, 0)
    readings = Monitor(machine=machine).feed(timed(case.packets, case.every))
    assert case.healthy_clips <= first_alarm(readings) <= 545
    assert readings[600].diagnosis == "outer race"
    assert (readings[-1].verdict, readings[-1].severity) == ("silent", "danger")


class Network:
    """Stands in for a neural detector that hears what digests do not: it flags some packets."""

    name, held_out = "dcase", np.ones(50)

    def __init__(self, flagged):
        self.flagged = flagged

    def hear(self, codec, packet):
        return packet

    def score(self, clips):
        return np.array([3.0 * (clip in self.flagged) for clip in clips])


@pytest.mark.parametrize(("change", "severity"), [({"seed": 2}, "warning"), ({"gain_db": 3}, "notice")])
def test_a_neural_detectors_lasting_flags_count_unless_they_are_explained(change, severity):
    model, later = stapes.learn(baseline()), packets(30, **change)
    model = stapes.Model(model.codec, model.healthy, model.conditions, 0.02, 2, Network(later))
    monitor = Monitor(model)
    monitor.feed(timed(packets(20) + later))
    assert (monitor.severity, monitor.model) == (severity, model)
    with pytest.raises(stapes.ModelError, match=r"cannot be trained|no open alarm"):
        monitor.mark_normal()


def test_numpy_numbers_in_a_state_are_saved_as_plain_ones():
    monitor = Monitor()
    monitor.feed(
        Clip(p, np.float64(60 * at), key=np.int64(at)) for at, p in enumerate(baseline() + packets(9, wear=1))
    )
    assert monitor.alarm.key >= 50
    assert Monitor(monitor.model, monitor.state()).alarm == monitor.alarm


def test_a_baseline_that_widens_lets_go_of_its_earlier_detector():
    monitor = Monitor(stapes.learn(baseline()))
    earlier = weakref.ref(monitor.model.nearest(51))
    monitor.feed(timed(packets(100)))
    assert monitor.model.widened
    assert earlier() is None
