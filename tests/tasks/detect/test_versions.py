"""A sensor that is upgraded to the version 2 digest keeps its baseline."""

from pathlib import Path

import numpy as np
import pytest
from support.machines import pump_packets

import stapes
from stapes.codecs.digest import aligned
from stapes.signal.reading import read_whole
from stapes.signal.simulate import RATE, Pump
from stapes.tasks.detect.digests import decode_digests
from stapes.tasks.detect.model import Mark, judge_all

# The version 1 encoder's packets of a simulated pump that knocks while healthy, so that the versions differ.
OLD = [bytes.fromhex(line) for line in Path(__file__).with_name("version_1_pump.txt").read_text().split()]
NEW = pump_packets(60, seed=0, bearing_wear=1)


def flagged(model, packets):
    return np.mean([judgement.anomaly for judgement in model.judge(packets)])


@pytest.mark.parametrize(
    "healthy", [OLD[:40], NEW[:40], OLD[:20] + NEW[20:40]], ids=["version 1", "version 2", "both"]
)
def test_either_version_of_the_same_sound_passes_and_a_fault_does_not(healthy):
    assert (OLD[0][0], NEW[0][0]) == (0x01, 0x0B)
    model = stapes.learn(healthy)
    assert flagged(model, OLD[40:]) <= 0.1
    assert flagged(model, NEW[40:]) <= 0.1
    assert flagged(model, pump_packets(5, seed=1, bearing_wear=2)) == 1


def test_clips_of_either_version_score_alike_alone_and_among_those_of_other_models():
    marked = stapes.learn(OLD[:10]).with_clips(
        marks=[Mark(1, "", (OLD[41],)), Mark(2, "", tuple(NEW[10:30]))]
    )
    models = [stapes.learn(OLD[:40]), stapes.learn(NEW[:20]), marked, stapes.learn(OLD[:15] + NEW[15:30])]
    narrow = stapes.encode(Pump().record(3, np.random.default_rng(0))[::2] * 1e-4, RATE // 2)
    packets = [NEW[40], OLD[40], NEW[41], narrow, NEW[42][:24], OLD[43]]
    jobs = [(model, packets[first:]) for first in (0, 2, 5, 6) for model in models]
    for (model, own), judged in zip(jobs, judge_all(jobs), strict=True):
        assert [each.score for each in judged] == pytest.approx([model.check(each).score for each in own])


def test_a_last_bit_that_only_one_version_holds_is_no_change():
    old, new = decode_digests(OLD[:40]), decode_digests(NEW[:40])
    before, after = (np.abs(each.steady - old.steady).mean() for each in (new, aligned(new, old)))
    assert after < before / 2
    assert np.array_equal(aligned(new, new).steady, new.steady)


def test_a_version_1_baseline_still_finds_a_new_impact_rate():
    random = np.random.default_rng(2)
    beating = random.normal(0, 0.02, 3 * RATE) * np.sin(np.pi * 240 * np.arange(3 * RATE) / RATE) ** 2
    sound = Pump(bearing_wear=1).record(3, random) + beating
    verdict = stapes.learn(OLD).check(stapes.encode(sound, RATE))
    assert "new impacts or beats at 240 Hz" in verdict.explanation


def test_the_released_model_judges_version_2_packets_of_its_compressor(recordings):
    model = stapes.load(recordings / "released" / "abdf60f" / "compressor.model")
    for word, (least, most) in {"normal": (0, 0.06), "anomaly": (1, 1)}.items():
        paths = sorted((recordings / "machines" / "compressor" / "test").glob(f"*{word}*"))[::2]
        assert (
            least <= flagged(model, [stapes.encode(read_whole(path).samples, RATE) for path in paths]) <= most
        )
