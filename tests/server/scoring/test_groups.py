"""Sensors that are scored together get what each would get alone."""

import pytest
from support.serving import Machine, faulty, healthy, rows

from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.db.clip_rows import GROUP_CLIPS, MOST_CLIPS
from stapes.server.scoring import sensor_group
from stapes.server.scoring.scheduler import Scorer
from stapes.server.scoring.sensor_group import SensorGroup


def learned(database, names):
    machines = [Machine(database, name, baseline_clips=20) for name in names]
    for machine in machines:
        machine.play(healthy(0, 20))
    return machines


def story(machine):
    return [(clip.verdict, clip.severity, pytest.approx(clip.score, 1e-4)) for clip in machine.clips[20:]]


def test_a_long_backlog_keeps_no_sensor_out_of_the_round(database):
    machines, scorer = [Machine(database, name) for name in "abc"], Scorer(database)
    for machine, count in zip(machines, (2, GROUP_CLIPS + 1, 2), strict=True):
        for at in range(0, count, MOST_CLIPS):
            machine.send(healthy(0, 1) * min(MOST_CLIPS, count - at), score=False)
    assert (scorer.round(), scorer.is_behind) == (3, True)
    assert [sum(not clip.pending for clip in each.clips) for each in machines] == [2, MOST_CLIPS, 2]


def test_the_sensors_for_which_a_group_has_no_time_follow_in_the_same_round(each_database, monkeypatch):
    machines = [Machine(each_database, name) for name in "abc"]
    for machine in machines:
        machine.send(healthy(0, 2), score=False)
    monkeypatch.setattr(sensor_group, "GROUP_SECONDS", -1)
    assert Scorer(each_database).round() == 3
    assert [each.row.detail for each in machines] == ["2 of 50 clips"] * 3


def test_an_owners_change_meanwhile_is_kept_and_costs_no_clip_its_verdict(database, monkeypatch):
    (changed, other), commit = learned(database, "ab"), SensorGroup.commit

    def too_late(group):
        monkeypatch.undo()
        manage.configure(database, changed.id, site="hall 2")
        commit(group)

    for machine in (changed, other):
        machine.play(healthy(20, 21), score=False)
    scorer = Scorer(database)
    scorer.drain()
    for machine in (changed, other):
        machine.play(faulty(10), score=False)
    monkeypatch.setattr(SensorGroup, "commit", too_late)
    scorer.round()
    assert [each.clips[-1].pending for each in (changed, other)] == [True, False]
    scorer.drain()
    assert story(changed) == story(other) and changed.row.site == "hall 2"
    assert [alarm.clips for alarm in rows(database, schema.alarms)] == [10, 10]


def test_a_commit_that_fails_leaves_no_monitor_ahead_of_the_database(each_database, monkeypatch):
    (together, also, alone), scorer = learned(each_database, "abc"), Scorer(each_database)
    alone.play(healthy(20, 21) + faulty(10))
    for machine in (together, also):
        machine.play(healthy(20, 21), score=False)
    scorer.drain()
    for machine in (together, also):
        machine.play(faulty(10), score=False)
    monkeypatch.setattr(sensor_group, "save", lambda *_: (monkeypatch.undo(), 1 / 0))
    scorer.drain()
    assert story(together) == story(also) == story(alone)
    assert [alarm.clips for alarm in rows(each_database, schema.alarms)] == [10, 10, 10]
