"""The server says what the monitor says, however the clips arrive, and tells the right people."""

import csv

import pytest
from support import plant
from support.serving import LAST_YEAR, Machine, rows, told
from support.viewing import client_of, names

from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.fleet.export import csv_of
from stapes.server.fleet.sensor import changing
from stapes.server.scoring.scheduler import Scorer
from stapes.tasks.monitor import Monitor, feed_all

GEOMETRY = {"rpm": 1470, "bearing": "9,7.94,39.04"}


def life():
    harmless = plant.packets(20) + plant.packets(6, running=False) + plant.packets(30, gain_db=3)
    return plant.baseline() + harmless + plant.packets(20, wear=1, gain_db=3) + plant.packets(3, wear=8)


def alarm_messages(database):
    return [row.message for row in rows(database, schema.events) if row.kind == "alarm"]


@pytest.mark.slow
@pytest.mark.parametrize(("step", "restarts"), [(500, False), (7, False), (7, True)])
def test_the_export_holds_what_a_monitor_alone_says(each_database, step, restarts):
    machine, packets = Machine(each_database, **GEOMETRY), life()
    for at in range(0, len(packets), step):
        machine.scorer = Scorer(each_database) if restarts else machine.scorer
        machine.play(packets[at : at + step])
    readings = Monitor(machine=machine.row.machine).feed(plant.timed(packets, start=LAST_YEAR))
    exported = csv.DictReader(b"".join(csv_of(each_database)).decode().splitlines())
    said = [(row["verdict"], row["severity"], row["diagnosis"] or None) for row in exported]
    assert said == [(each.verdict, each.severity, each.diagnosis) for each in readings]
    assert {severity for _, severity, _ in said} == {"none", "notice", "warning", "danger"}
    assert said[-1][2] == "outer race"
    assert len(rows(each_database, schema.models)) <= 2


def test_an_acknowledged_alarm_calls_again_when_it_becomes_a_danger(each_database):
    machine = Machine(each_database, **GEOMETRY)
    machine.play(plant.baseline() + plant.packets(12, wear=1))
    actions.acknowledge(each_database, machine.row.alarm_id, "Ada")
    machine.play(plant.packets(2, wear=8))
    messages, (alarm,) = alarm_messages(each_database), machine.alarms
    assert [(each["change"], each["severity"]) for each in messages] == [
        ("raised", "warning"),
        ("escalated", "danger"),
    ]
    assert (alarm.acknowledged_at, alarm.danger_at) == (None, machine.clips[-1].time)
    clip = client_of(each_database).get(f"/api/v1/clips/{machine.clips[-1].id}").json()
    assert (clip["diagnosis"], clip["evidence"]) == ("outer race", messages[-1]["alarm"]["evidence"])
    assert "1470 rpm" in clip["evidence"] and clip["trend"] > 10


def test_a_fault_that_began_within_a_marked_alarm_stays_as_an_alarm(database):
    machine = Machine(database)
    machine.play(plant.baseline() + plant.packets(20, extra="hum"))
    actions.acknowledge(database, machine.row.alarm_id, "Ada")
    machine.play(plant.packets(30, extra="hum", wear=1))
    assert [each["change"] for each in alarm_messages(database)] == ["raised", "changed"]
    mark = actions.mark_normal(database, machine.row.alarm_id, "Ada")
    marked, left = machine.alarms
    assert (marked.outcome, left.outcome, machine.state) == ("normal", None, "alarm")
    assert "tone" in mark.text and "impacts" not in mark.text and "impacts" in left.explanation


def test_the_alarm_comes_back_once_its_marking_is_undone(each_database):
    machine, hum = Machine(each_database), plant.packets(36, extra="hum")
    machine.play(plant.baseline() + hum[:12])
    mark = actions.mark_normal(each_database, machine.row.alarm_id, "Ada")
    machine.play(hum[12:24])
    client, path = client_of(each_database), f"/api/v1/sensors/{machine.id}/marks"
    assert (machine.state, client.get(path).json()) == ("healthy", [{"id": mark.id, "text": mark.text}])
    assert [client.delete(f"{path}/{mark.id}").status_code for _ in range(2)] == [204, 404]
    machine.play(hum[24:])
    assert machine.state == "alarm"


def test_a_second_request_to_learn_again_from_one_reading_is_refused(database):
    machine, client = Machine(database), client_of(database)
    machine.play(plant.baseline())
    path = f"/api/v1/sensors/{machine.id}"
    shown = {"situation": client.get(path).json()["situation"]}
    assert [client.post(f"{path}/relearn", params=shown).status_code for _ in range(2)] == [204, 409]


@pytest.mark.slow
def test_every_list_is_by_severity_and_a_notice_calls_nobody(database):
    endings = {"a": plant.packets(12), "b": plant.packets(30, speed=0.96), "c": plant.packets(12, wear=1)}
    for name, ending in (endings | {"d": plant.packets(3, wear=8)}).items():
        Machine(database, name).play(plant.baseline() + ending)
    actions.acknowledge(database, 2, "Ada")
    client = client_of(database)
    listed = client.get("/api/v1/sensors").json()
    assert [each["severity"] for each in listed] == ["danger", "warning", "notice", "none"]
    assert names(client.get("/")) == [each["name"] for each in listed] and "slower" in listed[2]["detail"]
    assert told(database) == ["alarm", "alarm", "acknowledged"]


def test_a_clip_that_breaks_the_monitor_is_refused_alone(database, monkeypatch):
    machine, other, packets = Machine(database), Machine(database, "other"), plant.packets(10, wear=1)
    machine.play(plant.baseline())
    other.play(plant.baseline())

    def frail(feeds):
        is_broken = [packets[3] in [clip.packet for clip in clips] for _, clips in feeds]
        results = zip(feed_all(feeds), is_broken, strict=True)
        return [ZeroDivisionError() if fails else readings for readings, fails in results]

    monkeypatch.setattr("stapes.server.scoring.feeding.feed_all", frail)
    other.play(packets[4:], score=False)
    machine.play(packets)
    assert [clip.sequence for clip in machine.clips[50:] if clip.score is None] == [53]
    assert machine.alarms[0].clips == 9 and all(clip.score is not None for clip in other.clips[50:])


def test_a_monitor_that_cannot_be_opened_does_not_pass_for_healthy(database):
    machine = Machine(database)
    machine.play(plant.baseline())
    with changing(database, machine.id) as (connection, _):
        connection.execute(schema.monitors.update().values(state=b"damaged"))
    machine.play(plant.packets(3))
    assert machine.state == "no_data" and "damaged" in machine.row.detail
    actions.learn_again(database, machine.id, "Ada")
    machine.send(plant.baseline())
    assert machine.state == "healthy"


def test_an_alarm_that_is_taken_over_as_a_danger_is_told(database):
    machine = Machine(database)
    machine.play(plant.baseline() + plant.packets(4, wear=8))
    with changing(database, machine.id) as (connection, _):  # As the upgrade from schema 0001 leaves it.
        connection.execute(schema.monitors.delete())
        connection.execute(schema.alarms.update().values(severity="warning", danger_at=None))
    machine.play(plant.packets(1, seed=2, wear=8))
    assert [each["change"] for each in alarm_messages(database)] == ["raised", "escalated"]
    assert (machine.alarms[0].severity, machine.alarms[0].clips) == ("danger", 5)
