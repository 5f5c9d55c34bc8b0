"""A machine that stands still in a noisy hall, and a large model. All sound is simulated."""

import tracemalloc

import numpy as np
import pytest
from support.machines import pump_packets
from support.plant import baseline, packets

import stapes
from stapes.archive import Archive
from stapes.tasks.detect.nearest.calibration import MOST_REFERENCES


@pytest.mark.slow
@pytest.mark.parametrize("size", [11, 51])
def test_a_stop_is_silent_and_a_quieter_or_faulty_machine_is_not(size):
    model = stapes.learn(baseline())
    for state, clips in {
        "silent": packets(10, running=False),
        "anomaly": packets(10, gain_db=-9) + packets(10, gain_db=-6, wear=2),
    }.items():
        assert {model.check(packet[:size]).state for packet in clips} == {state}


def test_learning_leaves_stops_out():
    stop = packets(40, running=False)
    assert stapes.learn(stop[:30] + baseline()[:25] + stop[30:] + baseline()[25:]).healthy == baseline()


@pytest.mark.slow
def test_a_large_model_keeps_a_rare_state_and_opens_with_its_calibration():
    common, rare = pump_packets(500, seed=0, seconds=0.5), pump_packets(6, seed=1, seconds=0.5, shaft_hz=40)
    model = stapes.learn(common[:251] + rare[:2] + common[251:])
    assert len(model.nearest(51).healthy) == MOST_REFERENCES
    assert {251, 252} & set(model.calibration(51).references)
    opened = stapes.Model.from_archive(Archive.from_bytes(model.to_archive().to_bytes()))
    assert np.array_equal(opened.calibrations[51].held_out, model.calibration(51).held_out)
    assert [opened.check(packet) for packet in rare] == [model.check(packet) for packet in rare]


def test_a_model_knows_about_how_much_memory_it_takes():
    archive, packet = stapes.learn(baseline()).to_archive(), baseline()[0]
    stapes.Model.from_archive(archive).judge([packet, packet[:24]])
    tracemalloc.start()
    model = stapes.Model.from_archive(archive)
    model.judge([packet, packet[:24]])
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.memory == pytest.approx(taken, rel=0.2)
