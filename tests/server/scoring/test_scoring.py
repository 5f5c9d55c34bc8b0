import time
from functools import cache, partial

import numpy as np
import pytest
import soundfile
from sqlalchemy import update
from support import plant
from support.serving import LAST_YEAR, Machine, dead, faulty, healthy, rows, sounds, told

import stapes
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.db.clip_rows import MOST_CLIPS
from stapes.server.scoring import monitors
from stapes.server.scoring.scheduler import Scorer
from stapes.server.scoring.sensor_batch import SensorBatch
from stapes.server.scoring.sensor_group import SensorGroup


def watching(database, *name):
    machine = Machine(database, *name)
    machine.play(healthy(0, 50))
    return machine


def test_a_machine_is_learned_alarms_and_recovers(each_database):
    machine = Machine(each_database)
    assert machine.state == "no_data"
    machine.play(healthy(0, 49))
    assert (machine.state, machine.row.detail) == ("learning", "49 of 50 clips")
    machine.play(healthy(49, 70) + faulty(7))
    assert (machine.state, machine.row.severity) == ("healthy", "notice")
    machine.play(faulty(1))
    assert (machine.state, machine.row.severity) == ("alarm", "warning") and "tone" in machine.row.detail
    machine.play(faulty(2) + healthy(70, 89))
    assert machine.state == "alarm" and machine.alarms[0].recovering
    machine.play(healthy(89, 100))
    (alarm,) = machine.alarms
    assert (machine.state, alarm.outcome, alarm.clips) == ("healthy", "recovered", 10)
    assert alarm.started_at == machine.clips[70].time and "recovering" not in alarm.explanation
    assert sum(clip.alarm_id == alarm.id for clip in machine.clips) == 10
    assert told(each_database) == ["alarm", "alarm_ended"]


@pytest.mark.parametrize("began", [None, LAST_YEAR], ids=["untimed", "last year"])
def test_old_recordings_sent_at_once_tell_their_whole_story(database, began):
    machine = Machine(database)
    machine.send(healthy(0, 60) + faulty(40) + healthy(60, 120) + faulty(40), began, every=60)
    assert [alarm.outcome for alarm in machine.alarms] == ["recovered", None]
    assert [clip.verdict for clip in machine.clips[49:51]] == ["learning", "healthy"]


def test_late_clips_of_an_ended_alarm_do_not_raise_it_again(database):
    machine = watching(database)
    machine.play(faulty(20) + healthy(60, 110))
    machine.send(faulty(10), machine.clips[50].time + 1, every=60)
    assert (machine.state, len(machine.alarms)) == ("healthy", 1)
    assert machine.clips[-1].verdict == "anomaly" and machine.row.score < machine.row.threshold


def test_a_clock_that_jumps_back_hides_no_fault(database):
    machine = watching(database)
    machine.send(faulty(10), LAST_YEAR - 86_400, every=60)
    assert machine.state == "alarm"


@pytest.mark.slow
@pytest.mark.parametrize("gain", [0, 0.003, 0.03], ids=["dead", "a quiet room", "30 dB down"])
def test_a_stopped_machine_does_not_become_the_baseline(database, gain):
    machine, stopped = Machine(database), sounds(None, 10, gain)
    machine.send(stopped * 4 + stopped[:9] + healthy(0, 10) + stopped * 6)
    assert (machine.state, machine.row.model_id) == ("silent", None)
    machine.send(healthy(10, 50))
    assert machine.scorer.cache.detector(machine.row.model_id).healthy == healthy(0, 50)


def test_a_slammed_door_does_not_stop_the_learning(database):
    machine = Machine(database)
    machine.send(healthy(0, 20) + sounds(None, 2, 20.0) + healthy(20, 48))
    assert machine.state == "healthy"


@pytest.mark.slow
def test_a_baseline_of_mere_background_is_learned_again_when_the_machine_starts(database):
    machine = Machine(database)
    machine.play(plant.packets(50, running=False) + plant.packets(10))
    assert (machine.state, machine.row.model_id) == ("learning", None) and "started" in machine.row.notice
    machine.play(plant.baseline())
    assert (machine.state, told(database)) == ("healthy", [])


def test_silence_is_a_state_of_its_own_and_ends_no_alarm(database):
    machine = watching(database)
    machine.play(faulty(8) + dead(2))
    assert machine.state == "alarm"
    machine.send(dead(30))
    assert machine.state == "silent" and machine.row.alarm_id
    machine.send(faulty(1))
    assert (machine.state, told(database)) == ("alarm", ["alarm", "silent", "resumed"])


def test_a_machine_that_keeps_stopping_is_news_once_and_when_it_stays_off(database):
    machine = watching(database)
    for packets in [dead(3), healthy(50, 51)] * 3 + [dead(3)]:
        machine.send(packets)
    assert (machine.state, told(database)) == ("silent", ["silent", "resumed"])
    with database.write() as connection:
        connection.execute(update(schema.sensors).values(state_since=time.time() - 4_000))
    machine.send(dead(1))
    assert told(database) == ["silent", "resumed", "silent"]


def test_a_sensor_whose_clips_cannot_be_scored_does_not_pass_for_healthy(database):
    machine = watching(database)
    machine.send([stapes.encode(np.random.default_rng(0).normal(0, 0.05, 16_000), 8_000)] * 3)
    assert machine.state == "no_data" and "bandwidth" in machine.row.detail


def test_digests_of_changing_size_are_learned_and_scored(database):
    machine, sizes = Machine(database), [51, 11, 51, 30]
    cut = [packet[: sizes[at % 4]] for at, packet in enumerate(healthy(0, 90))]
    machine.send(cut)
    assert machine.state == "healthy" and all(clip.score is not None for clip in machine.clips[50:])


def test_a_mel_sensor_is_learned_too(database):
    machine = Machine(database, baseline_clips=20)
    machine.send(healthy(0, 5) + sounds(None, 22, codec="mel:400"))
    assert [clip.verdict for clip in machine.clips[24:26]] == ["learning", "healthy"]


def test_hourly_sums_match_the_clips(each_database):
    machine = Machine(each_database)
    machine.send(healthy(0, 60) + faulty(3) + dead(2), LAST_YEAR // 3_600 * 3_600 - 100)
    first, second = rows(each_database, schema.hours)
    clips = machine.clips[50:]
    assert (first.clips, first.scored, first.score_max) == (50, 0, None)
    assert (second.clips, second.scored, second.flagged, second.silent) == (15, 13, 3, 2)
    assert second.bytes == sum(clip.bytes for clip in clips)
    assert second.score_max == max(clip.score for clip in clips[:13])
    assert second.energy == pytest.approx(sum(clip.seconds * 10 ** (clip.level / 10) for clip in clips))


def test_a_clip_that_commits_after_a_later_one_is_scored(each_database):
    machine = watching(each_database)
    machine.send(healthy(50, 51), score=False)
    with each_database.write() as connection:
        connection.execute(update(schema.clips).where(schema.clips.c.sequence == 50).values(id=0))
    machine.scorer.drain()
    assert machine.clips[0].verdict == "healthy"


@pytest.mark.slow
def test_a_sensor_that_another_scorer_has_is_scored_once(each_database, monkeypatch):
    machine, score_pending = watching(each_database), SensorGroup.score_pending
    machine.play(faulty(8), score=False)

    def with_a_rival(group):
        score_pending(group)
        monkeypatch.undo()
        Scorer(each_database).drain()

    monkeypatch.setattr(SensorGroup, "score_pending", with_a_rival)
    machine.scorer.drain()
    assert told(each_database) == ["alarm"]
    assert sum(hour.clips for hour in rows(each_database, schema.hours)) == 58


def test_a_batch_that_fails_changes_nothing_and_holds_up_no_other_sensor(database, monkeypatch):
    broken, other = watching(database), Machine(database, "other")
    monkeypatch.setattr("stapes.server.scoring.alarms.ask_for_replays", lambda *_: 1 / 0)
    broken.play(faulty(8))
    other.send(healthy(0, 1))
    assert (broken.alarms, told(database), broken.clips[-1].pending, other.state) == (
        [],
        [],
        True,
        "learning",
    )
    monkeypatch.undo()
    Scorer(database).drain()
    assert told(database) == ["alarm"]


@cache
def recorded(folder, pattern):
    return [stapes.encode(*soundfile.read(file, dtype="float32")) for file in sorted(folder.glob(pattern))]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["valve", "compressor"])
def test_real_machines_alarm_on_their_faults_alone(database, recordings, name):
    packets = partial(recorded, recordings / "machines" / name)
    machine = Machine(database)
    machine.play(packets("train/*.flac") + packets("test/*normal*.flac"))
    assert (machine.state, machine.alarms) == ("healthy", [])
    machine.play(packets("test/*anomaly*.flac"))
    assert (machine.state, len(machine.alarms)) == ("alarm", 1)


@pytest.mark.slow
@pytest.mark.parametrize("clips", [27, 30, 33])
def test_a_state_that_begins_as_the_baseline_ends_hides_no_fault(database, recordings, clips):
    packets = partial(recorded, recordings / "machines" / "valve")  # Its second state begins at clip 26.
    machine = Machine(database, baseline_clips=clips)
    machine.play(packets("train/*.flac")[:clips] + packets("test/*normal*.flac"))
    assert (machine.state, machine.alarms) == ("healthy", [])
    machine.play(packets("test/*anomaly*.flac"))
    assert sum(clip.verdict == "anomaly" for clip in machine.clips[-100:]) > 70


def test_a_real_fault_marked_as_normal_hides_no_other(database, recordings):
    packets = partial(recorded, recordings / "machines" / "compressor")
    files = sorted((recordings / "machines" / "compressor").glob("test/*anomaly*.flac"))
    faults = list(zip(files, packets("test/*anomaly*.flac"), strict=True))
    marked = [packet for file, packet in faults if "bearing" in file.name]
    machine = Machine(database)
    machine.play(packets("train/*.flac")[:50] + marked[:8])
    actions.mark_normal(database, machine.row.alarm_id, "Ada")
    machine.play(marked[8:])
    assert machine.state == "healthy"
    machine.play([packet for _, packet in faults if packet not in marked])
    assert machine.state == "alarm"
    assert sum(clip.verdict == "anomaly" for clip in machine.clips[-75:]) > 60


def test_monitors_that_do_not_fit_the_cache_give_the_same_verdicts(database, monkeypatch):
    machines, roomy = [watching(database, name) for name in "abc"], Scorer(database)
    monkeypatch.setattr(monitors, "MOST_BYTES", 300_000)
    cramped = Scorer(database)
    for packet in healthy(50, 56):
        for machine in machines:
            machine.send([packet], score=False)
            (roomy if machine is machines[0] else cramped).drain()
    machines[0].send(healthy(56, 57), score=False)
    cramped.drain()
    assert len(cramped._monitors._open) == 2
    assert len({tuple(clip.score for clip in machine.clips[50:56]) for machine in machines}) == 1


def test_a_sensor_whose_writing_fails_holds_up_no_other_in_its_commit(each_database, monkeypatch):
    machines, write = [watching(each_database, name) for name in "abc"], SensorBatch.write
    for machine in machines:
        machine.send(healthy(50, 52), score=False)
    monkeypatch.setattr(SensorBatch, "write", lambda batch: (write(batch), 1 / (batch.sensor.name != "b")))
    Scorer(each_database).drain()
    assert [machine.clips[-1].verdict for machine in machines] == ["healthy", None, "healthy"]
    assert sum(hour.clips for hour in rows(each_database, schema.hours)) == 3 * 50 + 2 * 2


def test_scorers_that_take_turns_find_the_same_and_open_a_model_once(database):
    shared, alone = watching(database, "shared"), watching(database, "alone")
    scorers = Scorer(database), Scorer(database)
    alone.play(faulty(10))
    for turn, packet in enumerate(faulty(10)):
        shared.play([packet], score=False)
        scorers[turn % 2].drain()
    assert [clip.severity for clip in shared.clips] == [clip.severity for clip in alone.clips]
    assert shared.state == "alarm"
    assert [sum(scorer.cache.detector.cache_info()[:2]) for scorer in scorers] == [1, 1]


def test_the_scorer_is_behind_only_while_a_batch_leaves_clips(database):
    machine = watching(database)
    scorer = machine.scorer
    for count, expected in ((1, [False]), (MOST_CLIPS + 1, [True, False])):
        machine.play(healthy(50, 51) * count, score=False)
        assert [scorer.is_behind for _ in iter(scorer.round, 0)] == expected
