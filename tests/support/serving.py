"""Simulated sensors, a real server process and a webhook's receiver, for the server's tests."""

import json
import os
import subprocess
import sys
import threading
import time
from base64 import b64encode
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
from sqlalchemy import select

import stapes
from stapes.codecs.container import Record, to_bytes
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.db.clip_search import find_clips
from stapes.server.fleet.events import HEADLINES
from stapes.server.fleet.sensor import get_sensor
from stapes.server.ingest import store
from stapes.server.ingest.commits import commit_alone
from stapes.server.links.lorawan import checked_uplink
from stapes.server.scoring.scheduler import Scorer
from stapes.server.storage.packer import pack_some
from stapes.signal.simulate import RATE
from support.brokers import HOST, free_port, is_listening, wait_until

SECONDS = 2
LAST_YEAR = round(time.time()) - 365 * 86_400


@cache
def sounds(hertz=None, count=120, gain=1.0, codec="digest:51"):
    """Packets of flow noise, with a whistle if `hertz` is given."""
    random = np.random.default_rng(hertz or 0)
    tone = 0.05 * np.sin(2 * np.pi * (hertz or 0) * np.arange(SECONDS * RATE) / RATE)
    return [stapes.encode(gain * random.normal(tone, 0.05), RATE, codec) for _ in range(count)]


def healthy(first, end):
    return sounds()[first:end]


def faulty(count, hertz=2_000):
    return sounds(hertz, 40)[:count]


def dead(count):
    return [stapes.encode(np.zeros(SECONDS * RATE), RATE)] * count


def batch(packets, first=0, stream=1, began=None, every=SECONDS):
    """A `.stapes` file of clips that follow one another. `began` is the time of the first."""
    return to_bytes(
        Record(packet, stream, first + at, began and began + at * every, (first + at) * SECONDS, SECONDS)
        for at, packet in enumerate(packets)
    )


def minutely(packets, first=0):
    return batch(packets, first, began=LAST_YEAR + 60 * first, every=60)


def rows(database, table, *conditions):
    with database.read() as connection:
        return connection.execute(select(table).where(*conditions).order_by(*table.primary_key)).all()


def stored_clips(database, *sensor_ids):
    """By id, whether they are rows or packed."""
    with database.read() as connection:
        theirs = sensor_ids or connection.scalars(select(schema.sensors.c.id)).all()
        found = [clip for each in theirs for clip in find_clips(connection, each, 10**9, whole=True)]
    return sorted(found, key=lambda clip: clip.id)


def pack_all(database):
    """As a server would have by the day after tomorrow."""
    while pack_some(database, time.time() + 2 * 86_400):
        pass


def told(database):
    """The kinds of the events that people were told of."""
    return [row.kind for row in rows(database, schema.events) if row.kind in HEADLINES]


class Machine:
    """A sensor whose packets are stored and scored in this process."""

    def __init__(self, database, name="pump", **settings):
        self.database, self.scorer, self.sent = database, Scorer(database), 0
        self.id, self.token = manage.add_sensor(database, name, **settings)

    def send(self, packets, began=None, score=True, every=SECONDS):
        reply = store.take_packets(
            self.database, self.id, batch(packets, self.sent, began=began, every=every)
        )
        self.sent += len(packets)
        if score:
            self.scorer.drain()
        return reply

    def play(self, packets, score=True):
        """A clip a minute from last year on, so that eight faulty ones are a lasting change."""
        return self.send(packets, LAST_YEAR + 60 * self.sent, score, every=60)

    def beat(self, **heartbeat):
        return store.take(self.database, self.id, "heartbeat", json.dumps(heartbeat).encode())

    @property
    def row(self):
        with self.database.read() as connection:
            return get_sensor(connection, self.id)

    @property
    def state(self):
        return self.row.state

    @property
    def clips(self):
        return stored_clips(self.database, self.id)

    @property
    def alarms(self):
        return rows(self.database, schema.alarms, schema.alarms.c.sensor_id == self.id)


class Server:
    """`stapes serve` as a process of its own."""

    def __init__(self, folder, *options, **environment):
        self.port, self.log = free_port(), folder.with_suffix(".log")
        self.url = f"http://{HOST}:{self.port}"
        self._command = [
            sys.executable,
            "-m",
            "stapes",
            "serve",
            "--data",
            folder,
            "--port",
            self.port,
            *options,
        ]
        self._environment = os.environ | environment

    def start(self):
        with self.log.open("ab") as log:
            command = list(map(str, self._command))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._environment)
        wait_until(
            lambda: self.process.poll() is not None or "Stapes is at" in self.log.read_text(), "the server"
        )
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port), "its port")
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post(self, token, body):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.post(
            f"{self.url}/v1/packets", content=body, headers=headers, timeout=120, trust_env=False
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(120)
        finally:
            self.kill()


class Receiver(ThreadingHTTPServer):
    """A webhook. It answers with the `statuses` in turn, and then with 200."""

    def __init__(self, *statuses):
        self.statuses, self.messages, self.requests = list(statuses), [], []
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.requests.append((self.path, self.headers["Authorization"]))
        if status == 200:
            self.server.messages.append(message)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


DEV_EUI = "70B3D57ED0061234"


def take_uplink(database, body, enrol_fport=None):
    return commit_alone(database, checked_uplink(body, enrol_fport))


def chirpstack(packet, counter=0, fport=2, session="00189440", when="2026-03-01T09:34:15.775023242+00:00"):
    device = {"tenantName": "Plant", "deviceName": "North pump", "devEui": DEV_EUI.lower()}
    frame = {"devAddr": session, "dr": 3, "fCnt": counter, "fPort": fport, "data": b64encode(packet).decode()}
    return json.dumps({"time": when, "deviceInfo": device, **_without_zeros(frame)}).encode()


def things_stack(packet, counter=0, fport=2, session="AXA5", when="2026-03-01T09:34:15.775023242Z"):
    device = {"device_id": "North pump", "application_ids": {"application_id": "plant"}, "dev_eui": DEV_EUI}
    frame = {
        "session_key_id": session,
        "f_cnt": counter,
        "f_port": fport,
        "frm_payload": b64encode(packet).decode(),
    }
    return json.dumps(
        {"end_device_ids": device, "received_at": when, "uplink_message": _without_zeros(frame)}
    ).encode()


def _without_zeros(fields):
    return {name: value for name, value in fields.items() if value}
