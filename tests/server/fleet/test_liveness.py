import time

from sqlalchemy import update
from support.serving import Machine, healthy, told

from stapes.server.db import schema
from stapes.server.fleet.liveness import FIRST_GAP, LEAST_GAP, next_gap
from stapes.server.scoring.scheduler import Scorer

HOUR = 3_600


def state_after(machine, seconds):
    machine.scorer.sweep(time.time() + seconds)
    return machine.state


def test_three_missed_reports_mean_no_data_until_the_next(each_database):
    machine = Machine(each_database)
    machine.beat(interval=HOUR)
    machine.send(healthy(0, 1))
    assert [state_after(machine, hours * HOUR) for hours in (2.5, 3.5, 9)] == [
        "learning",
        "no_data",
        "no_data",
    ]
    machine.send(healthy(1, 2))
    assert (machine.state, told(each_database)) == ("learning", ["no_data", "resumed"])


def test_a_stalled_source_is_told_even_before_any_clip(database):
    machine = Machine(database)
    machine.beat(interval=HOUR, source="stalled")
    assert state_after(machine, 0) == "no_data" and "no sound" in machine.row.detail
    assert told(database) == ["no_data"]


def test_a_lack_of_clips_is_a_fault_only_on_a_schedule(database):
    machine = Machine(database)
    machine.send(healthy(0, 1))
    machine.scorer.listening_since = 0
    with database.write() as connection:
        connection.execute(update(schema.contacts).values(clip_at=time.time() - 4 * HOUR))
    machine.beat(interval=HOUR)
    assert state_after(machine, 0) == "learning"
    machine.beat(interval=HOUR, every=600)
    assert state_after(machine, 0) == "no_data"


def test_the_servers_own_outage_is_not_held_against_sensors_nor_revives_them(database):
    alive, lost = Machine(database, interval=HOUR), Machine(database, "lost", interval=60)
    for machine in (alive, lost):
        machine.send(healthy(0, 1))
    assert state_after(lost, HOUR) == "no_data"
    restarted = Scorer(database)
    restarted.listening_since += 100 * HOUR
    restarted.sweep(restarted.listening_since + 1)
    assert (alive.state, lost.state) == ("learning", "no_data")


def test_nobody_is_told_of_a_phone_or_of_a_sensor_that_need_not_report(database):
    phone, casual = Machine(database, kind="phone"), Machine(database, "casual", interval=0)
    for machine in (phone, casual):
        machine.send(healthy(0, 1))
    assert state_after(casual, 23 * HOUR) == "learning"
    assert (state_after(phone, 1_000 * HOUR), casual.state) == ("no_data", "no_data")
    casual.send(healthy(1, 2))
    assert (casual.state, told(database)) == ("learning", [])


def test_the_usual_pause_is_learned_from_arrivals():
    def after(pauses, gap=FIRST_GAP):
        for pause in pauses:
            gap = next_gap(gap, pause)
        return gap

    assert after([1_800] * 100) == 1_800
    assert after([60] * 3_000) == LEAST_GAP
    assert after([1_800] * 100 + [30 * 24 * HOUR]) == 3_600
    assert after(([24 * HOUR] + [1] * 100) * 5) > 23 * HOUR
