"""Many monitors in one call: what each is told does not depend on the others."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.plant import baseline, packets, sound, timed

import stapes
from stapes.errors import SettingError
from stapes.signal.simulate import RATE
from stapes.tasks.detect.model import Mark
from stapes.tasks.monitor import Clip, Monitor, feed_all

VERSION_1 = Path(__file__).parents[1] / "detect" / "version_1_pump.txt"


@cache
def machines():
    """A model of each kind, or none, with packets that it may get."""
    old = [bytes.fromhex(line) for line in VERSION_1.read_text().split()]
    random = np.random.default_rng(0)
    narrow = [stapes.encode(sound(random)[::2], RATE // 2) for _ in range(30)]
    mel = [stapes.encode(sound(random), RATE, "mel:400") for _ in range(16)]
    healthy, worn, model = packets(50), packets(50, wear=1), stapes.learn(baseline())
    marked = model.with_clips(widened=healthy[:9], marks=[Mark(1, "wear", tuple(worn[:12]))])
    two_states = stapes.learn(baseline()[:25] + packets(30, gain_db=3, wear=1))
    return [
        (model, healthy),
        (model, worn),
        (model, packets(50, gain_db=3)),
        (model, [packet[: (11, 27, 51)[at % 3]] for at, packet in enumerate(healthy)]),
        (model, [*packets(10, running=False), b"", b"\x0b" * 300, narrow[0], mel[0], *old[:5]]),
        (marked, healthy + worn),
        (two_states, healthy + worn),
        (stapes.learn(old[:40]), old[40:] + worn[:10]),
        (stapes.learn(narrow[:20]), narrow[20:]),
        (stapes.learn(mel[:10]), mel[10:]),
        (None, healthy),
    ]


def assert_alike(readings, expected):
    assert len(readings) == len(expected)
    for reading, other in zip(readings, expected, strict=True):
        assert (reading.score, reading.trend) == pytest.approx((other.score, other.trend), abs=1e-9)
        assert [event[:2] for event in reading.events] == [event[:2] for event in other.events]
        assert (reading.model is None) == (other.model is None)
        rest = {"score": None, "trend": None, "events": ()}
        assert replace(reading, **rest) == replace(other, **rest)


@pytest.mark.parametrize("seed", range(3))
def test_feeding_together_equals_feeding_apart(seed):
    random, fleet = np.random.default_rng(seed), []
    for machine in random.permutation(2 * len(machines())) // 2:
        model, pool = machines()[machine]
        count = random.choice([0, 1, 3, 40, 140], p=[0.1, 0.2, 0.2, 0.4, 0.1])
        fleet.append((model, timed([pool[at] for at in random.integers(len(pool), size=count)])))
    together = feed_all([(Monitor(model, baseline_clips=20), clips) for model, clips in fleet])
    for readings, (model, clips) in zip(together, fleet, strict=True):
        alone = Monitor(model, baseline_clips=20)
        assert_alike(readings, [reading for clip in clips for reading in alone.feed([clip])])


def test_a_monitor_that_raises_affects_no_other():
    model, clips = stapes.learn(baseline()), timed(packets(5))
    broken = model.with_clips(widened=[b"\x0b" + b"\xff" * 50])
    fed = feed_all(
        [
            (Monitor(model), clips),
            (Monitor(broken), clips),
            (Monitor(model), [Clip(clips[0].packet, float("nan"))]),
            (Monitor(model), clips),
        ]
    )
    assert isinstance(fed[1], stapes.StapesError) and isinstance(fed[2], SettingError)
    for readings in fed[::3]:
        assert_alike(readings, Monitor(model).feed(clips))
    assert feed_all([]) == []
