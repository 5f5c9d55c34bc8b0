import time

import pytest
from support.serving import Machine, batch, faulty, healthy, rows, sounds, told

import stapes
from stapes.archive import Archive
from stapes.errors import ModelError, SettingError
from stapes.protocol import Wanted
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.ingest import store


def alarming(database, **heartbeat):
    machine = Machine(database)
    machine.beat(interval=600, **heartbeat)
    machine.play(healthy(0, 50) + faulty(15))
    return machine


def test_an_acknowledged_alarm_stays_open_and_is_told_once(each_database):
    machine = alarming(each_database)
    for by in ("Ada", "Bo"):
        actions.acknowledge(each_database, machine.row.alarm_id, by)
    assert (machine.state, machine.alarms[0].acknowledged_by) == ("alarm", "Ada")
    assert told(each_database) == ["alarm", "acknowledged"]


def test_sound_marked_as_normal_raises_no_alarm_but_another_fault_does(each_database):
    machine = alarming(each_database)
    actions.mark_normal(each_database, machine.row.alarm_id, "Ada")
    machine.play(faulty(30)[15:] + healthy(50, 70))
    assert (machine.state, [alarm.outcome for alarm in machine.alarms]) == ("healthy", ["normal"])
    with pytest.raises(ConflictError, match="already ended"):
        actions.mark_normal(each_database, machine.alarms[0].id, "Ada")
    machine.play(faulty(10, hertz=3_000))
    assert machine.state == "alarm"


def test_marking_as_normal_leaves_the_threshold_and_the_scores_of_other_sound_alone(database):
    machine, others = alarming(database), healthy(50, 70)
    before = machine.scorer.cache.detector(machine.row.model_id)
    for hertz in (3_000, 4_000):
        actions.mark_normal(database, machine.row.alarm_id, "Ada")
        machine.play(faulty(10, hertz))
    after = machine.scorer.cache.detector(machine.row.model_id)
    assert (after.threshold(), len(after.marks)) == (before.threshold(), 2)
    assert [each.score for each in after.judge(others)] == pytest.approx(
        [each.score for each in before.judge(others)], abs=0.3
    )


def test_learning_again_takes_nothing_from_before_the_repair(each_database):
    machine, before = alarming(each_database), time.time() - 100
    machine.send(faulty(10), before - 100, score=False)
    actions.learn_again(each_database, machine.id, "Ada")
    assert (machine.state, machine.alarms[0].outcome) == ("learning", "relearned")
    machine.send(faulty(10), began=before)
    machine.send(healthy(60, 110))
    assert machine.scorer.cache.detector(machine.row.model_id).healthy == healthy(60, 110)


def test_an_attached_detector_scores_what_was_stored_and_watches_at_once(each_database):
    machine = Machine(each_database)
    machine.play(healthy(100, 103))
    actions.attach(each_database, stapes.learn(healthy(0, 99)).to_archive(), "pump.model", machine.id)
    machine.play(faulty(8))
    assert [clip.verdict for clip in machine.clips] == ["healthy"] * 3 + ["anomaly"] * 8
    assert (machine.state, machine.row.rescoring) == ("alarm", None)


def test_history_is_scored_again_without_raising_or_ending_alarms(each_database, monkeypatch):
    monkeypatch.setattr("stapes.server.fleet.rescoring.SELECTION", actions.rescoring.SELECTION.limit(7))
    machine = alarming(each_database)
    better = stapes.learn(faulty(30, hertz=3_000))
    model_id = actions.attach(each_database, better.to_archive(), "better", machine.id)
    actions.score_again(each_database, machine.id)
    machine.scorer.drain()
    scores = [better.check(clip.packet).score for clip in machine.clips]
    assert [clip.score for clip in machine.clips] == pytest.approx(scores, abs=1e-3)
    assert {clip.model_id for clip in machine.clips} == {model_id}
    assert (machine.state, told(each_database)) == ("alarm", ["alarm"])
    hours = rows(each_database, schema.hours)
    assert [sum(getattr(hour, name) for hour in hours) for name in ("clips", "scored", "flagged")] == [65] * 3
    assert sum(hour.score_sum for hour in hours) == pytest.approx(sum(scores), abs=0.1)
    assert max(hour.score_max for hour in hours) == pytest.approx(max(scores), abs=1e-3)


def test_a_file_that_cannot_serve_is_not_attached(database):
    with pytest.raises(SettingError, match="one machine"):
        actions.attach(database, stapes.learn(healthy(0, 9)).to_archive(), "pump.model")
    with pytest.raises(ModelError, match="no model"):
        actions.attach(database, Archive("checkpoint", 1), "x")
    with pytest.raises(ModelError, match="damaged"):
        actions.attach(database, Archive("detector", 1), "x", Machine(database).id)
    assert rows(database, schema.models) == []


def test_an_alarming_clip_is_asked_for_until_it_comes(each_database):
    machine = alarming(each_database, replay=["mel"])
    wanted = machine.send([]).wanted
    assert Wanted(1, 57, "mel") in wanted and len(wanted) <= 2
    sound = sounds(2_000, 1, codec="mel:400")
    replies = [store.take(each_database, machine.id, "replay", batch(sound, first)) for first in (57, 57, 3)]
    assert [(each.stored, each.duplicates, each.rejected) for each in replies] == [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
    ]
    assert Wanted(1, 57, "mel") not in replies[0].wanted
    assert sound[0] in [row.packet for row in rows(each_database, schema.replays)]


def test_no_replay_is_asked_of_a_sensor_that_allows_none(database):
    machine = alarming(database)
    assert machine.send([]).wanted == ()
    with pytest.raises(ConflictError, match="allows no replays"):
        actions.request_replay(database, machine.clips[0].id)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codec", "is_asked"),
    [("digest", True), ("twostage", True), ("removed", True), ("mel", False), ("aac", False), ("raw", False)],
)
def test_a_replay_is_asked_for_unless_the_clip_is_as_good_already(database, codec, is_asked):
    machine = Machine(database)
    machine.beat(interval=600, replay=["mel"])
    machine.send(healthy(0, 1))
    with database.write() as connection:
        connection.execute(schema.clips.update().values(codec=codec))
    actions.request_replay(database, machine.clips[0].id)
    assert bool(rows(database, schema.replays)) == is_asked


def test_a_removed_sensor_leaves_nothing_and_others_everything(each_database, monkeypatch):
    monkeypatch.setattr(manage, "_DELETED_AT_ONCE", 40)
    machine, other = alarming(each_database, replay=["opus"]), Machine(each_database, "other")
    other.send(healthy(0, 1))
    manage.remove_sensor(each_database, machine.id)
    for table in (schema.clips, schema.hours, schema.tokens, schema.contacts):
        assert {row.sensor_id for row in rows(each_database, table)} == {other.id}
    assert rows(each_database, schema.alarms) == rows(each_database, schema.replays) == []
    with pytest.raises(NotFoundError):
        actions.learn_again(each_database, machine.id, "Ada")


@pytest.mark.parametrize(
    "settings",
    [{"calibration": float("nan")}, {"baseline_clips": 3}, {"name": " "}, {"name": "a\0b"}, {"dev_eui": "1"}],
)
def test_a_wrong_setting_is_refused(database, settings):
    with pytest.raises(SettingError):
        manage.configure(database, Machine(database).id, **settings)


def test_names_that_look_the_same_are_the_same(each_database):
    Machine(each_database, "Kühler 1")
    with pytest.raises(ConflictError, match="already a sensor"):
        Machine(each_database, " Ku\u0308hler\u00a0 1 ")


def test_a_removed_sensor_takes_its_detectors_along_unless_another_has_them(each_database):
    machine, twin = (Machine(each_database, name, baseline_clips=20) for name in ("pump", "twin"))
    machine.send(healthy(0, 20))
    twin.send(healthy(0, 20))
    actions.learn_again(each_database, machine.id, "test")
    machine.send(healthy(20, 40))
    actions.learn_again(each_database, machine.id, "test")
    assert len(rows(each_database, schema.models)) == 2
    manage.remove_sensor(each_database, machine.id)
    assert [model.id for model in rows(each_database, schema.models)] == [twin.row.model_id]
    manage.remove_sensor(each_database, twin.id)
    assert rows(each_database, schema.models) == []
    each_database.close()
    if each_database.is_sqlite:
        stored = b"".join(file.read_bytes() for file in each_database.folder.iterdir())
        assert not any(packet in stored for packet in healthy(0, 40))
