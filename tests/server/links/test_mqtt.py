"""Uplinks from a real Mosquitto with its default limits."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from unittest import mock

import pytest
from paho.mqtt import publish
from sqlalchemy import func, select
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from support.brokers import HOST, Broker, wait_until
from support.serving import DEV_EUI, Machine, Server, chirpstack, healthy, rows

from stapes.errors import SettingError
from stapes.server import run
from stapes.server.db import schema
from stapes.server.ingest.commits import commit_together
from stapes.server.links import batching, lorawan, mqtt
from stapes.server.mqtt_client import MqttClient
from stapes.server.settings import Settings

TOPIC = f"application/plant/device/{DEV_EUI.lower()}/event/up"


def send(broker, bodies, **options):
    publish.multiple([(TOPIC, body, 1, False) for body in bodies], HOST, broker.port, **options)


def uplinks(count):
    return [chirpstack(healthy(0, 120)[counter % 120], counter) for counter in range(count)]


def stored(database):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(schema.clips))


@contextmanager
def subscribed(database, broker, caplog):
    """Gives the function that starts the storing."""
    caplog.clear()
    caplog.set_level("INFO", "stapes")
    link, stopping = MqttClient(broker.url, ssl.create_default_context, "server"), threading.Event()
    started = threading.Event()

    def commit_once_started(database, messages):
        started.wait(120)
        return (
            [PoolTimeoutError()] * len(messages) if stopping.is_set() else commit_together(database, messages)
        )

    with mock.patch.object(batching, "commit_together", commit_once_started):
        finish = mqtt.listen_to_uplinks(link, mqtt.CHIRPSTACK_TOPIC, database, None, stopping)
        try:
            wait_until(lambda: "listening" in caplog.text, "the subscription")
            yield started.set
        finally:
            stopping.set()
            started.set()
            finish()
            link.stop()


def test_a_burst_beyond_the_brokers_queue_is_stored_whole_however_slow_the_database(
    each_database, tmp_path, caplog
):
    Machine(each_database, dev_eui=DEV_EUI)
    with Broker(tmp_path) as broker, subscribed(each_database, broker, caplog) as start_storing:
        send(broker, [b"not JSON", bytes(300_000), *uplinks(1_500)])
        start_storing()
        wait_until(lambda: stored(each_database) == 1_500, "the burst")
    assert rows(each_database, schema.frame_counts)[0].lost_frames == 0


def test_what_was_received_but_not_stored_comes_again(database, tmp_path, caplog):
    Machine(database, dev_eui=DEV_EUI)
    with Broker(tmp_path) as broker:
        with subscribed(database, broker, caplog):
            send(broker, uplinks(50))
        with subscribed(database, broker, caplog) as start_storing:
            start_storing()
            wait_until(lambda: stored(database) == 50, "the uplinks")


def test_one_uplink_that_cannot_be_stored_holds_up_no_other(database, tmp_path, caplog, monkeypatch):
    Machine(database, dev_eui=DEV_EUI)
    bodies, whole = uplinks(5), lorawan._take
    monkeypatch.setattr(lorawan, "_take", lambda *a: (whole(*a), 1 / (a[1].uplink.counter != 2))[0])
    with Broker(tmp_path) as broker, subscribed(database, broker, caplog) as start_storing:
        send(broker, bodies)
        start_storing()
        wait_until(lambda: stored(database) == 4, "the others")


def test_a_broker_without_mqtt_5_is_asked_again_in_3_1_1():
    with socket.create_server((HOST, 0)) as old:
        old.settimeout(120)
        link = MqttClient(f"mqtt://{HOST}:{old.getsockname()[1]}", ssl.create_default_context, "server")
        link.start(["topic"], 1, link.acknowledge)
        try:
            with old.accept()[0] as first:
                assert b"MQTT\x05" in first.recv(100)
                first.sendall(b"\x20\x02\x00\x01")  # CONNACK: unacceptable protocol version.
            with old.accept()[0] as second:
                assert b"MQTT\x04\x00" in second.recv(100)  # No flag: the session is to last.
                second.sendall(b"\x20\x02\x00\x00")
                assert b"topic" in second.recv(100)
        finally:
            link.stop()


def test_every_link_shows_its_client_certificate(database, tmp_path):
    certificate, key, rules = tmp_path / "certificate.pem", tmp_path / "key.pem", tmp_path / "acl"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=plant -addext"
    command = [*making.split(), f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    rules.write_text("pattern readwrite application/%u/#\n")  # An application sees its own topics alone.
    settings = [f"cafile {certificate}", f"certfile {certificate}", f"keyfile {key}", f"acl_file {rules}"]
    settings += ["require_certificate true", "use_identity_as_username true"]
    machine = Machine(database, dev_eui=DEV_EUI)
    with Broker(tmp_path, settings=settings) as broker:
        url = broker.url.replace("mqtt:", "mqtts:")
        options = "--mqtt-ca", certificate, "--mqtt", url, "--chirpstack", url, "--things-stack", url
        with Server(database.folder, *options, "--mqtt-cert", certificate, "--mqtt-key", key) as server:
            wait_until(lambda: server.log.read_text().count("listening to the broker") == 3, "the links")
            send(broker, uplinks(1), tls={"ca_certs": certificate, "certfile": certificate, "keyfile": key})
            wait_until(lambda: machine.clips, "the uplink")


@pytest.mark.parametrize(
    ("scheme", "option", "cause"),
    [("mqtt", "mqtt_cert", "mqtts://"), ("mqtts", "mqtt_cert", "cannot use"), ("mqtts", "mqtt_key", "needs")],
)
def test_a_client_certificate_that_cannot_be_shown_is_refused(tmp_path, scheme, option, cause):
    with pytest.raises(SettingError, match=cause):
        run.serve(Settings(tmp_path, port=0, mqtt=f"{scheme}://{HOST}:1", **{option: tmp_path / "missing"}))
