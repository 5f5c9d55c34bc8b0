from datetime import UTC, date, datetime

from sqlalchemy import insert, update
from support.serving import Machine
from support.viewing import client_of, words

from stapes.server.assets import notes
from stapes.server.assets.report import days_of
from stapes.server.db import schema
from stapes.util.units import HOUR

DAY = 24 * HOUR
MONDAY = int(datetime(2023, 11, 13, tzinfo=UTC).timestamp())


def add_alarm(database, machine, day, **values):
    at = MONDAY + day * DAY
    row = dict.fromkeys(["raised_at", "started_at", "last_at"], at) | {"ended_at": at + 4 * DAY}
    row |= dict.fromkeys(["clips", "clip_id", "score", "threshold", "model_id"], 1)
    row |= {"sensor_id": machine.id, "explanation": "a tone", "outcome": "recovered", **values}
    with database.write() as connection:
        connection.execute(insert(schema.alarms), row)


def add_days(database, machine, trends):
    zeros = {column.name: 0 for column in schema.hours.c} | {"sensor_id": machine.id}
    rows = [
        zeros | {"hour": MONDAY + day * DAY + hour * HOUR, "scored": 2, "trend_clips": 2, "trend_sum": 2 * db}
        for day, db in trends.items()
        for hour in range(24)
    ]
    with database.write() as connection:
        connection.execute(insert(schema.hours), rows)
        connection.execute(update(schema.sensors).values(created_at=0))


def test_a_week_worked_by_hand(each_database):
    database, client = each_database, client_of(each_database, "read")
    pump, fan = Machine(database, "pump", site="North"), Machine(database, "fan")
    Machine(database, "street", task="classify")
    add_days(database, pump, {-1: 50, 0: 1, 1: 2, 2: 2, 3: 3, 4: 5, 5: 7, 6: 9, 7: 50})
    add_days(database, fan, {0: 4, 1: 4.5})
    add_alarm(database, pump, -9)
    add_alarm(database, pump, 1, danger_at=MONDAY + 3 * DAY, diagnosis="outer race")
    add_alarm(database, fan, -2, outcome="normal")
    add_alarm(database, fan, 5)
    add_alarm(database, fan, 7)
    notes.assess(database, 2, "repaired", "new bearing")

    report = client.get("/api/v1/report?day=2023-11-15").json()
    assert [[each["id"] for each in report[part]] for part in ("caught", "false", "unassessed")] == [
        [2],
        [3],
        [4],
    ]
    assert (report["median_before_danger"], report["median_before_repair"]) == (2 * DAY, 4 * DAY)
    assert report["trends"] == [{"sensor_id": pump.id, "sensor": "pump", "first": 1, "last": 9}]
    assert report["gaps"] == [{"sensor_id": fan.id, "sensor": "fan", "days": 7, "judged_days": 2}]
    assert (report["judged_share"], report["states_now"]) == (9 / 14, {"no_data": 2})

    said = words(client.get("/report?day=2023-11-15&site=north"))
    assert "Mon 13 Nov to Sun 19 Nov 2023" in said and "fan" not in said
    assert "Outer race new bearing 2 days before danger 4 days before the repair" in said
    assert "5 alarms" in words(client.get("/report?period=month&day=2023-11-30"))
    assert "0 alarms" in words(client.get("/report?day=2999-01-01"))
    assert client.get("/api/v1/report?day=2023-11-15&zone=Asia/Tokyo").json()["since"] == MONDAY - 9 * HOUR
    assert client.get("/api/v1/report?day=9999-12-31").status_code == 400


def test_a_month_has_its_own_length():
    assert days_of("month", date(2024, 2, 29)) == (date(2024, 2, 1), date(2024, 2, 29))
    assert days_of("month", date(2023, 12, 1)) == (date(2023, 12, 1), date(2023, 12, 31))
