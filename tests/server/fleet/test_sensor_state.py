import json

import numpy as np
import pytest

from stapes.server.fleet.sensor_state import CALM_CLIPS, Flag, SensorState, flags_needed


@pytest.mark.parametrize(
    ("rate", "flags"), [(0.001, 3), (0.01, 5), (0.02, 6), (0.05, 8), (0.17, 10), (0.5, 10)]
)
def test_a_looser_threshold_needs_more_flags(rate, flags):
    assert flags_needed(rate) == flags


def alarms_raised(share, clips):
    recent, is_open, raised = SensorState(), False, 0
    for at, flagged in enumerate(np.random.default_rng(0).random(clips) < share):
        if is_open:
            is_open = not recent.recover(flagged, at, True)
        elif is_open := bool(recent.suspect(Flag(at, at, 2, 1) if flagged else None, 0.02)):
            raised += 1
    return raised


def test_twice_the_false_alarm_rate_raises_no_alarm():
    assert alarms_raised(0.04, 100_000) == 0


def test_a_fault_heard_half_of_the_time_is_one_alarm():
    assert alarms_raised(0.5, 10_000) == 1


def test_healthy_sound_from_before_the_fault_does_not_end_an_alarm():
    recent = SensorState(flagged_at=100)
    assert not any(recent.recover(False, 99, True) for _ in range(2 * CALM_CLIPS))
    assert [recent.recover(False, 101, True) for _ in range(CALM_CLIPS)].index(True) == CALM_CLIPS - 1


def test_a_stored_watch_keeps_its_meaning():
    stored = (
        '{"absent": "", "unusable": 0, "silent": 1, "trouble": "off", "names_only": false, '
        '"window": [[7, 1.5, 4.0, 3.0], null], "calm": 0, "flagged_at": 0, "settled": [1, 2], '
        '"explanation": "", "told": "", "silence_told_at": 0, "baseline": {}}'
    )
    recent = SensorState.from_json(json.loads(stored))
    assert recent.window == [Flag(clip_id=7, time=1.5, score=4.0, threshold=3.0), None]
    assert json.dumps(vars(recent)) == stored
