"""Nothing is called healthy unless it is being heard and judged now."""

import json
import shutil
import ssl
import threading
import time
from collections import namedtuple
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from paho.mqtt.client import CallbackAPIVersion, Client
from sqlalchemy import event, update
from support.brokers import HOST, Broker, wait_until
from support.serving import DEV_EUI, Machine, Receiver, Server, chirpstack, healthy, take_uplink, told
from support.viewing import PASSWORD, alarming, client_of, street, watched, words

from stapes.cli.server.sensor import list_sensors
from stapes.server.access import users
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.errors import ServerError
from stapes.server.fleet import coverage
from stapes.server.health.watchdog import SETTLING_SECONDS, Watchdog
from stapes.server.mqtt_client import MqttClient
from stapes.server.notify.channels import home_assistant, open_channel
from stapes.server.notify.dispatcher import Dispatcher

Usage = namedtuple("Usage", "total used free")


@pytest.fixture(autouse=True)
def _no_outage_is_left():
    yield
    coverage.outage.reason = ""


@pytest.fixture
def leave_free(monkeypatch):
    return lambda free: monkeypatch.setattr(shutil, "disk_usage", lambda _: Usage(32e9, 32e9 - free, free))


def refuse_writes(database):
    """SQLite then fails every write, as on a full disk. Gives what undoes that."""

    def read_only(connection, *_):
        connection.execute("PRAGMA query_only = ON")

    event.listen(database.engine, "checkout", read_only)
    return lambda: (event.remove(database.engine, "checkout", read_only), database.engine.dispose())


def shown(client, machine):
    """Its state and why, having checked that every place agrees."""
    sensor = client.get(f"/api/v1/sensors/{machine.id}").json()
    state, detail = sensor["state"], sensor["detail"]
    assert client.get("/api/v1/status").json()["sensors"][state] == 1
    assert f'stapes_sensor_state{{sensor="{sensor["name"]}",state="{state}"}}' in client.get("/metrics").text
    for path in (f"/?state={state}", f"/sensors/{machine.id}"):
        page = words(client.get(path))
        assert sensor["name"] in page and detail[1:] in page
    return state, detail


@pytest.mark.slow
def test_a_filling_disk_is_told_early_and_a_full_one_everywhere(database, leave_free):
    machine, alarmed, client, news = watched(database), alarming(database, "fan"), client_of(database), []
    watchdog = client.app.state.watchdog = Watchdog(database, lambda message, _: news.append(message))
    leave_free(1.5e9)
    watchdog.look(now := time.time())
    assert shown(client, machine) == ("healthy", "") and "only 1,500 MB left" in words(client.get("/alarms"))
    leave_free(0)
    watchdog.look(now + 1)
    watchdog.look(now + 2)
    assert shown(client, machine) == ("no_data", "the server's disk is full")
    assert shown(client, alarmed)[0] == "alarm"
    assert list(client.get("/api/v1/status").json()["troubles"]) == ["disk_full"]
    assert 'stapes_server_trouble{kind="disk_full"} 1' in client.get("/metrics").text
    leave_free(9e9)
    watchdog.look(now + 3)
    assert shown(client, machine) == ("healthy", "") and len(news) == 2
    watchdog.look(now + 3 + SETTLING_SECONDS)
    assert [(each["event"], each["trouble"], each["severity"]) for each in news] == [
        ("server_trouble", "disk_low", "warning"),
        ("server_trouble", "disk_full", "danger"),
        ("server_recovered", "disk_full", "danger"),
    ]


@pytest.mark.slow
def test_people_are_told_and_can_log_in_while_nothing_can_be_written(database, leave_free):
    leave_free(9e9)
    machine, app = watched(database), client_of(database).app
    users.set_password(database, "ada", PASSWORD, "admin")
    browser, stopping = TestClient(app), threading.Event()
    with Receiver(503) as receiver:
        dispatcher = Dispatcher(database, [open_channel(receiver.url)], None, "http://plant")
        watchdog = app.state.watchdog = Watchdog(database, dispatcher.announce)
        undo = refuse_writes(database)
        assert browser.post("/login", data={"name": "ada", "password": "wrong"}).status_code == 401
        watchdog.look(time.time())
        (message,) = wait_until(lambda: receiver.messages, "the warning")
        stopping.set()
        dispatcher.run(stopping)
    assert "no machine is being watched" in message["text"] and "readonly" in message["detail"]
    assert "database has failed" in words(browser.post("/login", data={"name": "ada", "password": PASSWORD}))
    assert shown(browser, machine)[0] == "no_data"
    undo()
    watchdog.look(time.time())
    assert shown(browser, machine)[0] == "healthy"
    users.set_password(database, "ada", PASSWORD + "!")
    assert browser.get("/api/v1/status").status_code == 401


def test_guessing_is_limited_while_nothing_can_be_written(database, monkeypatch):
    monkeypatch.setattr(users, "ATTEMPTS_BY_ADDRESS", 1)
    refuse_writes(database)
    for refusal in ("is wrong", "too many"):
        with pytest.raises(ServerError, match=refusal):
            users.log_in(database, "guesser", "wrong", "192.0.2.7")


def test_a_dead_scorer_or_server_leaves_nothing_healthy(each_database, leave_free):
    leave_free(9e9)
    machine, client, news = watched(each_database), client_of(each_database), []
    for ago, expected in [(10, ("healthy", "")), (200, ("no_data", coverage.NOT_SCORING))]:
        with each_database.write() as connection:
            coverage.note_scoring(connection, time.time() - ago)
        assert shown(client, machine) == expected
    watchdog = Watchdog(each_database, lambda message, _: news.append(message["trouble"]))
    watchdog.look(time.time())
    assert news == []  # A server that has just started gives its scorer time.
    watchdog.look(time.time() + 200)
    assert news == ["not_scoring"]


def test_a_sensor_whose_clips_wait_is_not_healthy(each_database):
    machine, client = watched(each_database), client_of(each_database)
    machine.send(healthy(22, 23), score=False)
    assert shown(client, machine) == ("healthy", "")
    with each_database.write() as connection:
        connection.execute(update(schema.clips).values(received_at=time.time() - 200))
    assert shown(client, machine) == ("no_data", coverage.BEHIND)
    machine.scorer.drain()
    assert shown(client, machine) == ("healthy", "")


def test_a_sensor_whose_every_message_is_set_aside_is_not_healthy(each_database):
    machine, client = watched(each_database), client_of(each_database)
    machine.beat(interval=3_600)
    for expected in ("healthy", "healthy", "no_data"):
        assert machine.send([b"\xff" * 20]).rejected == 1
        machine.scorer.sweep(time.time())
        assert machine.state == expected
    assert shown(client, machine) == ("no_data", "all that the sensor sends is being set aside")
    machine.send(healthy(22, 23))
    assert (machine.state, told(each_database)) == ("healthy", ["no_data", "resumed"])


@pytest.mark.parametrize(
    ("packet", "fport", "state"),
    [(b"\xff\x64", 2, "no_data"), (healthy(30, 31)[0], 3, "no_data"), (b"\xff\x64", 3, "healthy")],
    ids=["damaged", "on another port", "a battery report"],
)
def test_so_is_a_radio_whose_frames_are(database, packet, fport, state):
    machine = Machine(database, baseline_clips=20, dev_eui=DEV_EUI, fport=2)
    machine.send(healthy(0, 22))
    for counter in range(3):
        take_uplink(database, chirpstack(packet, counter, fport))
    machine.scorer.sweep(time.time())
    assert machine.state == state


@pytest.mark.parametrize(("kind", "why"), [("phone", "all its links are"), ("sensor", "its token is")])
def test_a_sensor_that_may_no_longer_send_has_no_data(each_database, kind, why):
    machine = Machine(each_database, kind=kind)
    machine.send(healthy(0, 1))
    manage.new_token(each_database, machine.id)
    machine.scorer.sweep(time.time())
    assert machine.state != "no_data"
    with each_database.write() as connection:
        connection.execute(update(schema.tokens).values(revoked_at=time.time()))
    machine.scorer.sweep(time.time())
    assert (machine.state, machine.row.detail) == ("no_data", f"{why} revoked")


def test_a_classifier_does_not_silently_end_the_search_for_faults(database):
    client = client_of(database)
    state, why = shown(client, street(database))
    assert state == "listening" and "no fault is looked for" in why
    assert "1 listening" in words(client.get("/report"))
    pump = street(database, "pump", rpm=1470)
    assert pump.state == "learning" and pump.row.label


@contextmanager
def subscribed(broker):
    """The latest payload on each topic."""
    client, heard = Client(CallbackAPIVersion.VERSION2), {}
    client.on_message = lambda _, __, message: heard.update({message.topic: message.payload})
    client.on_connect = lambda *_: client.subscribe("#")
    client.connect(HOST, broker.port)
    client.loop_start()
    yield heard
    client.loop_stop()


def test_a_full_disk_shows_over_mqtt_and_in_the_command(database, tmp_path, leave_free, capsys, monkeypatch):
    monkeypatch.setattr(home_assistant, "_LOOK_SECONDS", 0)
    machine = watched(database)
    topics = f"stapes/state/{database.identity}/{machine.id}", f"stapes/server/{database.identity}"
    with Broker(tmp_path) as broker, subscribed(broker) as heard:
        link = MqttClient(broker.url, ssl.create_default_context)
        channel = home_assistant.HomeAssistantChannel(link, database)
        link.start(["unused"], 0, print)
        watchdog = Watchdog(database, lambda message, _: channel.send(message))

        def published():
            channel.prepare()
            state, server = (json.loads(heard.get(topic, "{}")) for topic in topics)
            return state.get("state"), bool(server.get("trouble"))

        wait_until(lambda: published() == ("healthy", False))
        for free, later, expected in [(0, 0, ("no_data", True)), (9e9, 90, ("healthy", False))]:
            leave_free(free)
            watchdog.look(time.time() + later)
            wait_until(lambda expected=expected: published() == expected)
        link.stop()
    leave_free(0)
    list_sensors(data=database.folder)
    assert capsys.readouterr().out == "pump: no data (the server's disk is full)\n"


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_home_assistant_learns_that_the_server_has_gone(database, tmp_path, end):
    machine, availability = watched(database), f"stapes/availability/{database.identity}"
    config = f"homeassistant/sensor/stapes_{database.identity}_{machine.id}/state/config"
    with (
        Broker(tmp_path) as broker,
        subscribed(broker) as heard,
        Server(database.folder, "--mqtt", broker.url) as server,
    ):
        wait_until(lambda: heard.get(availability) == b"online", "the server")
        assert json.loads(wait_until(lambda: heard.get(config)))["availability_topic"] == availability
        getattr(server.process, end)()
        wait_until(lambda: heard[availability] == b"offline", "its last will")
