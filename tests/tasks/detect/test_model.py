import pickle
import re
from dataclasses import asdict

import numpy as np
import pytest
import soxr
from sklearn.metrics import roc_auc_score
from support.machines import knocking, pump_packets, whistling

import stapes
from stapes.archive import Archive
from stapes.signal.reading import read_whole
from stapes.signal.simulate import RATE, Pump


@pytest.fixture(scope="module")
def healthy():
    return pump_packets(60, seed=0)


@pytest.fixture(scope="module")
def model(healthy):
    return stapes.learn(healthy)


def flagged(model, packets):
    return np.mean([model.check(packet).anomaly for packet in packets])


@pytest.mark.slow
def test_a_worn_bearing_is_flagged_and_a_sound_one_is_not(model):
    assert flagged(model, pump_packets(30, seed=1)) <= 0.1
    assert flagged(model, pump_packets(10, seed=2, bearing_wear=1)) == 1


def test_many_packets_at_once_get_the_verdicts_that_each_gets_alone(model):
    worn = pump_packets(3, seed=2, size=222, bearing_wear=1)
    packets = [*pump_packets(3, seed=1), *worn, worn[0][:11], *pump_packets(1, seed=1, gain=0), worn[1][:20]]
    first, *judged, last = model.judge([b"\x00", *packets, *pump_packets(1, seed=1, seconds=20)])
    assert isinstance(first, stapes.PacketError)
    assert isinstance(last, stapes.ModelError)
    assert {each.state for each in judged} == {"healthy", "anomaly", "silent"}
    for each, alone in zip(judged, map(model.check, packets), strict=True):
        assert (each.state, each.threshold, each.level) == (alone.state, alone.threshold, alone.level)
        assert each.score == pytest.approx(alone.score)


def test_the_verdict_names_the_band_and_the_impact_rate(model):
    verdict = model.check(pump_packets(1, seed=2, bearing_wear=1.5)[0])
    band = next(change for change in verdict.changes if change.part in ("steady", "transient"))
    assert band.db > 3
    assert 2_000 < band.low_hz < 3_200 < band.high_hz < 5_000
    assert re.search(r"dB (louder|stronger) at 2\.\d-4(\.\d)? kHz", verdict.explanation)
    assert re.search(r"new impacts or beats at 8[78](\.\d)? Hz", verdict.explanation)


def test_a_change_of_loudness_is_named_as_one(model):
    verdict = model.check(pump_packets(1, seed=3, gain=0.25)[0])
    assert re.match(r"steady sound 1[0-3] dB quieter at all frequencies", verdict.explanation)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("normal", "faulty", "words"),
    [
        (lambda r: whistling(r, None), lambda r: whistling(r, 5_150), "new tone at 5.1[456] kHz"),
        (lambda r: whistling(r, 5_150), lambda r: whistling(r, None), "tone at 5.1[456] kHz gone"),
        (lambda r: knocking(r, 87, regular=False), lambda r: knocking(r, 87), "new impacts or beats at 87"),
        (lambda r: knocking(r, 87), lambda r: knocking(r, 101), "new impacts or beats at 101 Hz"),
    ],
)
def test_larger_digests_find_faults_that_leave_the_band_energies_unchanged(normal, faulty, words):
    random = np.random.default_rng(0)
    sounds = [normal(random) for _ in range(40)] + [faulty(random) for _ in range(10)]
    packets = [stapes.encode(sound, RATE, max_bytes=115) for sound in sounds]
    model = stapes.learn(packets[:30])
    assert flagged(model, [packet[:24] for packet in packets[40:]]) <= 0.3
    for size in (51, 115):
        assert flagged(model, [packet[:size] for packet in packets[30:40]]) <= 0.2
        for packet in packets[40:]:
            assert re.search(words, model.check(packet[:size]).explanation)


@pytest.mark.slow
@pytest.mark.parametrize("clips_a_state", [(15, 15, 15, 15), (50, 5, 0, 5)])
def test_operating_states_heard_one_after_another_are_all_healthy_and_hide_no_fault(clips_a_state):
    states = [{}, {"shaft_hz": 16, "gain": 0.3}, {"shaft_hz": 49, "gain": 3}, {"vanes": 11, "gain": 8}]
    heard = [(count, state) for count, state in zip(clips_a_state, states, strict=True) if count]
    model = stapes.learn(
        [p for count, state in heard for p in pump_packets(count, seed=count, **state)], 0.05
    )
    assert flagged(model, [p for _, state in heard for p in pump_packets(10, seed=1, **state)]) <= 0.2
    assert (
        flagged(model, [p for _, state in heard for p in pump_packets(5, seed=2, bearing_wear=1.5, **state)])
        == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [11, 12, 20])
@pytest.mark.parametrize("clips", [20, 60])
def test_a_machine_so_steady_that_its_packets_repeat_raises_no_false_alarms(size, clips):
    random = np.random.default_rng(clips)
    hum = 0.1 * np.sin(2 * np.pi * 147 * np.arange(3 * RATE) / RATE)
    packets = [
        stapes.encode(hum + random.normal(0, 0.02, len(hum)), RATE, max_bytes=size) for _ in range(100)
    ]
    model = stapes.learn(packets[:clips], 0.05)
    assert flagged(model, packets[:clips]) == 0
    assert flagged(model, packets[clips:]) <= 0.1


@pytest.mark.parametrize("odd_clips", [1, 2, 3, 4])
def test_a_few_clips_of_another_speed_hide_no_fault(healthy, odd_clips):
    odd = pump_packets(odd_clips, seed=5, shaft_hz=35, gain=3)
    model = stapes.learn([*healthy[:20], *odd, *healthy[20:]])
    assert flagged(model, pump_packets(10, seed=2, bearing_wear=0.8)) == 1


def test_a_model_can_be_sent_to_another_process(healthy, model):
    assert model.check(healthy[0]) == pickle.loads(pickle.dumps(model)).check(healthy[0])


def test_a_verdict_is_a_value_that_holds_its_own_clip_alone(healthy, model):
    verdict = model.explain(model.judge(healthy)[0])
    pickled = pickle.dumps(verdict)
    assert {pickle.loads(pickled)} == {verdict}
    assert len(pickled) == len(pickle.dumps(model.check(healthy[0])))
    assert stapes.Verdict(**vars(verdict)) == verdict
    assert asdict(verdict)["digest"]["level"] == verdict.level
    with pytest.raises(AttributeError):
        verdict.score = 0


def test_a_raw_packet_is_checked_as_its_recording_is(model):
    sound = (Pump().record(3, np.random.default_rng(1)) * 2**15).astype(np.int16)
    assert model.check(stapes.encode(sound, RATE, "raw")) == model.check(stapes.encode(sound, RATE))


@pytest.mark.parametrize("clips", [12, 60])
def test_one_disturbed_clip_among_the_healthy_ones_hides_no_fault(healthy, clips):
    slam = Pump().record(3, np.random.default_rng(5))
    slam[8_000:10_000] += np.random.default_rng(5).normal(0, 0.5, 2_000)
    model = stapes.learn([stapes.encode(slam, RATE), *healthy[:clips]])
    assert flagged(model, pump_packets(30, seed=1)) <= 0.1
    assert flagged(model, pump_packets(10, seed=2, bearing_wear=0.8)) == 1


def test_the_threshold_holds_for_later_sound_of_a_machine_that_drifts():
    random = np.random.default_rng(0)
    gains = 10 ** (np.linspace(0, 12, 100) / 20)
    packets = [stapes.encode(gain * random.normal(0, 0.01, 2 * RATE), RATE) for gain in gains]
    assert flagged(stapes.learn(packets[:80], 0.05), packets[80:]) <= 0.1


@pytest.mark.parametrize("size", [11, 12, 24, 50])
def test_a_cut_packet_gets_the_verdict_of_a_model_learned_at_its_size(healthy, model, size):
    small_model = stapes.learn([packet[:size] for packet in healthy])
    for packet in pump_packets(3, seed=1) + pump_packets(3, seed=2, bearing_wear=1):
        assert model.check(packet[:size]) == small_model.check(packet[:size]) == small_model.check(packet)
    assert model.threshold(size) == small_model.threshold() != model.threshold()


def test_a_few_cut_packets_do_not_coarsen_the_model(healthy):
    model = stapes.learn([packet[:11] if index % 10 == 0 else packet for index, packet in enumerate(healthy)])
    assert model.largest_size == 51
    assert model.false_alarms == pytest.approx(1 / 55)


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1.5, 2, 4.5, 6])
def test_a_somewhat_shorter_or_longer_clip_is_scored_rightly(model, seconds):
    assert flagged(model, pump_packets(20, seed=1, seconds=seconds)) <= 0.1
    assert flagged(model, pump_packets(5, seed=2, seconds=seconds, bearing_wear=1.5)) == 1


@pytest.mark.parametrize("seconds", [0.5, 10])
def test_a_much_shorter_or_longer_clip_is_refused(model, seconds):
    with pytest.raises(stapes.ModelError, match="length"):
        model.check(pump_packets(1, seed=1, seconds=seconds)[0])


def test_a_higher_sample_rate_is_scored_alike_and_a_narrower_bandwidth_is_refused(model):
    sound = Pump().record(3, np.random.default_rng(1))
    resampled = model.check(stapes.encode(soxr.resample(sound, RATE, 44_100), 44_100))
    assert resampled.score == pytest.approx(model.check(stapes.encode(sound, RATE)).score, abs=0.5)
    with pytest.raises(stapes.ModelError, match="bandwidth of 4000 Hz"):
        model.check(stapes.encode(soxr.resample(sound, RATE, 8_000), 8_000))


@pytest.mark.parametrize("noise", [0, 2e-5, 5e-4])
def test_silence_is_reported_apart_from_faults(model, noise):
    verdict = model.check(stapes.encode(np.random.default_rng(0).normal(0.2, noise, 3 * RATE), RATE))
    assert (verdict.state, verdict.anomaly) == ("silent", False)
    assert verdict.explanation.startswith("machine off or microphone dead")
    assert ("dB quieter than any healthy clip" in verdict.explanation) == (noise > 1e-4)
    assert np.isfinite(verdict.score)


def test_silent_and_unlike_clips_do_not_enter_the_model(healthy, model):
    odd = [stapes.encode(np.zeros(3 * RATE), RATE)] * 9 + pump_packets(1, seed=1, seconds=0.5)
    assert stapes.learn(odd + healthy).healthy == model.healthy
    with pytest.raises(stapes.ModelError, match="every clip is silent"):
        stapes.learn(odd[:9])


def test_copies_of_one_clip_make_a_model_that_accepts_that_clip(healthy):
    model = stapes.learn(healthy[:1] * 10)
    assert not model.check(healthy[0]).anomaly
    assert model.check(pump_packets(1, seed=2, bearing_wear=1)[0]).anomaly


def test_a_rate_that_the_clips_cannot_support_is_refused_with_the_number_needed(healthy, model):
    assert model.false_alarms == pytest.approx(1 / 61)
    with pytest.raises(stapes.SettingError, match="needs at least 99 healthy clips"):
        stapes.learn(healthy, false_alarms=0.01)


@pytest.mark.parametrize("rate", [0, 5, -0.1, float("nan"), "5%"])
def test_what_is_no_rate_is_refused(healthy, rate):
    with pytest.raises(stapes.SettingError, match="false-alarm rate"):
        stapes.learn(healthy, false_alarms=rate)


@pytest.mark.parametrize("count", [0, 4])
def test_too_few_clips_are_refused(healthy, count):
    with pytest.raises(stapes.ModelError, match="healthy clip"):
        stapes.learn(healthy[:count])


def test_a_model_of_another_codec_works_and_refuses_other_packets(healthy, tmp_path):
    random = np.random.default_rng(0)
    packets = [stapes.encode(Pump().record(3, random), RATE, "mel:1000") for _ in range(30)]
    stapes.learn(packets).save(tmp_path / "model")
    model = stapes.load(tmp_path / "model")
    worn = Pump(bearing_wear=2).record(3, random)
    assert model.check(stapes.encode(worn, RATE, "mel:1000")).anomaly
    with pytest.raises(stapes.PacketError, match="this is a digest packet"):
        model.check(healthy[0])
    with pytest.raises(stapes.PacketError, match="learned from mel:1000"):
        model.check(stapes.encode(worn, RATE, "mel:200"))
    with pytest.raises(stapes.ModelError, match="digest, mel"):
        stapes.learn(packets + healthy)


def test_a_saved_model_gives_the_same_verdicts(model, tmp_path):
    model.save(tmp_path / "pump.model")
    loaded = stapes.load(str(tmp_path / "pump.model"))
    for packet in pump_packets(2, seed=1) + pump_packets(2, seed=2, bearing_wear=1):
        assert loaded.check(packet) == model.check(packet)


def test_what_is_no_model_is_refused(tmp_path):
    (tmp_path / "text").write_text("hello")
    Archive("detector", 1).save(tmp_path / "empty")
    Archive("fcm", 1).save(tmp_path / "weights")
    for name in ("text", "empty", "weights", "missing"):
        with pytest.raises(stapes.ModelError):
            stapes.load(tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "auc", "pauc", "auc_at_11", "caught"),
    [("valve", 0.95, 0.85, 0.9, 0.7), ("compressor", 0.99, 0.95, 0.95, 0.95)],
)
def test_real_faults_are_found_from_51_bytes(recordings, machine, auc, pauc, auc_at_11, caught):
    files = [sorted((recordings / "machines" / machine / part).glob("*.flac")) for part in ("train", "test")]
    train, test = ([stapes.encode(read_whole(path).samples, RATE) for path in paths] for paths in files)
    faulty = np.array(["anomaly" in path.name for path in files[1]])
    model = stapes.learn(train, false_alarms=0.05)
    scores = np.array([model.check(packet).score for packet in test])
    assert roc_auc_score(faulty, scores) >= auc
    assert roc_auc_score(faulty, scores, max_fpr=0.1) >= pauc
    assert roc_auc_score(faulty, [model.check(packet[:11]).score for packet in test]) >= auc_at_11
    assert np.mean(scores[~faulty] > model.threshold()) <= 0.1
    assert np.mean(scores[faulty] > model.threshold()) >= caught
