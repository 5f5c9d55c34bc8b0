import time

from sqlalchemy import insert
from support.serving import Machine, dead
from support.viewing import alarming, client_of, names, watched, words

from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.ingest.set_aside import put_aside
from stapes.server.ingest.validation import Refused


def test_the_worst_come_first_and_an_alarm_outlasts_its_sensors_silence(each_database):
    watched(each_database, "a healthy")
    Machine(each_database, "b never heard")
    manage.add_sensor(each_database, "a phone", "phone")
    actions.acknowledge(each_database, alarming(each_database, "c seen to").row.alarm_id, "ada")
    alarming(each_database, "d stopped").send(dead(3))
    client = client_of(each_database)
    page = client.get("/")
    assert names(page) == ["d stopped", "c seen to", "b never heard", "a healthy", "a phone"]
    assert "2 Warning 0 Notice 2 No data 1 Stopped 0 Learning 1 Healthy 0 Listening 5 All" in words(page)
    assert words(page).startswith("(1) Fleet") and "Warning still open" in words(page)
    assert names(client.get("/?state=alarm")) == names(client.get("/alarms")) == ["d stopped", "c seen to"]


def test_a_large_fleet_is_paged_in_natural_order_and_searched_in_any_script(database, client):
    with database.write() as connection:
        for name in [*(f"Pump {number}" for number in range(1, 121)), "Ölpumpe Süd", "100% load"]:
            manage.create(connection, name, "sensor")
    assert names(client.get("/?q=pump+&page=2"))[:2] == ["Pump 51", "Pump 52"]
    assert 'href="/?q=pump&amp;page=2"' in client.get("/?q=pump").text
    assert "Page 3 of 3" in words(client.get("/?page=99"))
    assert names(client.get("/", params={"q": "SU\N{COMBINING DIAERESIS}D öl"})) == ["Ölpumpe Süd"]
    assert names(client.get("/", params={"q": "%"})) == ["100% load"]
    assert "No sensor matches" in words(client.get("/?q=_"))


def test_an_empty_server_says_what_to_do_next(database, client):
    assert "stapes sense mic --to http://testserver" in words(client.get("/"))
    assert "stapes sensor add NAME" in words(client_of(database, "read").get("/"))
    assert "--codec tags" in words(client.get("/sounds"))


def test_a_failing_webhook_and_an_unknown_device_are_told_above_the_fleet(database, client):
    channel = {"fingerprint": "f", "kind": "webhook", "name": "the chat", "busy_until": 0, "failures": 3}
    with database.write() as connection:
        connection.execute(insert(schema.channels).values(**channel, seen_at=time.time(), error="status 500"))
        put_aside(connection, None, [Refused("unknown", b"x")], "70b3d57ed0061234")
    said = words(client.get("/"))
    assert "Alarms are not reaching the chat. Status 500" in said and "70b3d57ed0061234" in said
    client.post("/add", data={"name": "north", "dev_eui": "70-B3-D5-7E-D0-06-12-34"})
    assert "70b3d57ed0061234" not in words(client.get("/"))
