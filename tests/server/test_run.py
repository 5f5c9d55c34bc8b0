"""The real server process, with a real broker and PostgreSQL."""

import json
import os
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support.brokers import HOST, Broker, wait_until
from support.serving import (
    DEV_EUI,
    Machine,
    Receiver,
    Server,
    batch,
    chirpstack,
    faulty,
    healthy,
    minutely,
    rows,
    things_stack,
)

from stapes.protocol import Envelope, Token
from stapes.server.access import users
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.db.database import Database

LOGIN = "plant", "hunter2"


def scorer_of(server):
    """The id of its scoring process."""
    lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    return next((int(child) for each in lists for child in each.read_text().split()), None)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextmanager
def subscribed(broker):
    """A client, and the latest payload on each topic."""
    client, heard = Client(CallbackAPIVersion.VERSION2), {}
    client.username_pw_set(*LOGIN)
    client.on_connect = lambda *_: client.subscribe("#", 1)
    client.on_subscribe = lambda *_: heard.update(ready=b"yes")
    client.on_message = lambda _, __, message: heard.update({message.topic: message.payload})
    client.connect(HOST, broker.port)
    client.loop_start()
    try:
        wait_until(lambda: heard.get("ready"), "the subscription")
        yield client, heard
    finally:
        client.disconnect()
        client.loop_stop()


def test_what_was_acknowledged_survives_kill_9_and_alarms_once(database):
    machine, body = Machine(database), minutely(healthy(0, 50) + faulty(10))
    with Receiver() as receiver, Server(database.folder, STAPES_WEBHOOK=receiver.url) as server:
        scorer = wait_until(lambda: scorer_of(server), "the scorer")
        assert server.post(machine.token, body).json()["stored"] == 60
        server.kill()
        wait_until(lambda: not is_running(scorer), "the scorer to follow its server")
        server.start()
        os.kill(wait_until(lambda: scorer_of(server), "the scorer"), signal.SIGKILL)
        assert server.post(machine.token, body).json()["duplicates"] == 60
        wait_until(lambda: receiver.messages, "the alarm")
    assert (server.process.returncode, len(machine.clips), len(machine.alarms)) == (0, 60, 1)
    password = (database.folder / users.FIRST_PASSWORD_FILE).read_text().strip()
    assert password not in server.log.read_text() and "Traceback" not in server.log.read_text()


def test_two_servers_on_one_postgresql_raise_and_tell_each_alarm_once(postgres, tmp_path):
    url, packets = postgres.new_database(), healthy(0, 20) + faulty(20)
    with (
        Database.open(tmp_path / "a", url) as database,
        Receiver() as receiver,
        Server(tmp_path / "a", "--webhook", receiver.url, STAPES_DATABASE=url) as first,
        Server(tmp_path / "b", "--webhook", receiver.url, STAPES_DATABASE=url) as second,
        ThreadPoolExecutor(4) as pool,
    ):
        machines = [Machine(database, f"pump {number}", baseline_clips=20) for number in range(5)]
        for at in range(0, len(packets), 10):
            body = minutely(packets[at : at + 10], at)
            posts = [
                pool.submit(server.post, each.token, body) for each in machines for server in (first, second)
            ]
            assert sum(post.result().json()["stored"] for post in posts) == 50
        wait_until(lambda: not rows(database, schema.clips, schema.clips.c.pending), "the scoring")
        wait_until(lambda: not rows(database, schema.deliveries), "the deliveries")
        assert [len(each.alarms) for each in machines] == [1] * 5
        assert sum(hour.clips for hour in rows(database, schema.hours)) == 200
    assert sorted(message["sensor"] for message in receiver.messages) == [
        f"pump {number}" for number in range(5)
    ]


def test_sensors_uplinks_and_home_assistant_share_a_broker(database, tmp_path):
    machine, radio = Machine(database), Machine(database, "radio", dev_eui=DEV_EUI)
    token, uplinks = Token(machine.token), f"application/1/device/{DEV_EUI.lower()}/event/up"
    state_topic = f"stapes/state/{database.identity}/{machine.id}"
    config_topic = f"homeassistant/binary_sensor/stapes_{database.identity}_{machine.id}/alarm/config"
    with Broker(tmp_path, users=dict([LOGIN])) as broker:
        url = broker.url.replace("//", "//{}:{}@".format(*LOGIN))
        server = Server(database.folder, STAPES_MQTT=url, STAPES_CHIRPSTACK=url, STAPES_THINGS_STACK=url)
        with server, subscribed(broker) as (client, heard):
            wait_until(
                lambda: server.log.read_text().count("listening to the broker") == 3, "the subscriptions"
            )

            def ask(envelope):
                client.publish(envelope.topic, envelope.payload, 1)
                return envelope.read_answer(wait_until(lambda: heard.pop(envelope.reply_topic, None)), token)

            forged = Envelope.seal(Token(machine.token[:17] + "0" * 40), "packets", batch(faulty(1)))
            reply, proven = ask(forged)
            assert (reply.status, proven, machine.clips) == (401, False, [])
            assert ask(Envelope.seal(token, "heartbeat", b"{}"))[0].status == 400
            reply, proven = ask(Envelope.seal(token, "packets", minutely(healthy(0, 50) + faulty(10))))
            assert (reply.stored, proven) == (60, True)
            assert json.loads(wait_until(lambda: heard.get("stapes/events"), "the alarm"))["event"] == "alarm"
            retained = json.loads(heard[state_topic])
            assert (retained["state"], retained["severity"]) == ("alarm", "warning")
            assert json.loads(heard[config_topic])["state_topic"] == state_topic

            client.publish(uplinks, b"not JSON", 1)
            client.publish("v3/plant@ttn/devices/north/up", things_stack(*healthy(0, 1)))
            wait_until(lambda: radio.clips, "The Things Stack's uplink")
            heard.clear()
            server.kill()
            client.publish(uplinks, chirpstack(*healthy(1, 2)), 1).wait_for_publish()
            server.start()
            wait_until(lambda: len(radio.clips) == 2, "the uplink that came meanwhile")

            broker.restart()
            with subscribed(broker) as (_, anew):
                wait_until(lambda: anew.get(state_topic), "the states to be retained again")
                manage.remove_sensor(database, machine.id)
                wait_until(lambda: anew[config_topic] == anew[state_topic] == b"", "the removal")
    assert LOGIN[1] not in server.log.read_text() and "Traceback" not in server.log.read_text()


def test_https_is_served_with_a_certificate(database, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=stapes -addext subjectAltName=IP:{HOST}"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with Server(database.folder, "--certificate", certificate, "--key", key) as server:
        trusted, url = (
            ssl.create_default_context(cafile=certificate),
            f"https://{HOST}:{server.port}/openapi.json",
        )
        assert httpx.get(url, verify=trusted, timeout=120, trust_env=False).status_code == 401
