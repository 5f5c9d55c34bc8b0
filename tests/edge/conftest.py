"""Sensors that run in a thread, and a stand-in server whose faults a test can choose."""

import datetime
import ipaddress
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import soundfile
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.audio_files import motor

from stapes.codecs.container import read_records
from stapes.codecs.registry import make_codec
from stapes.edge.agent import sense
from stapes.edge.clock import Clock
from stapes.edge.outbox.database import Store
from stapes.edge.outbox.queue import Outbox
from stapes.edge.settings import Settings
from stapes.protocol import Heartbeat, Reply, Token
from stapes.util.urls import Address


class StandIn(ThreadingHTTPServer):
    """`interfere(kind, body)` may return a status, headers and body to send in place of the true reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = Token.new()
        self.records, self.replays, self.heartbeats, self.requests = [], [], [], []
        self.wanted = ()
        self.interfere = lambda kind, body: None

    def take(self, kind, body):
        if kind == "heartbeat":
            self.heartbeats.append(Heartbeat.parse(body))
            return Reply(time.time(), wanted=self.wanted)
        records = list(read_records(body))
        (self.records if kind == "packets" else self.replays).extend(records)
        return Reply(time.time(), stored=len(records), wanted=self.wanted)

    @staticmethod
    def refusal(status, error="no"):
        return status, {}, Reply(time.time(), status=status, error=error).to_bytes()

    def handle_error(self, request, client_address):
        """Sensors are killed in mid-sentence on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, kind = self.server, self.path.rpartition("/")[2]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append(self.path)
        if self.headers["Authorization"] != f"Bearer {server.token.text}":
            status, headers, answer = server.refusal(401, "it is revoked")
        else:
            status, headers, answer = server.interfere(kind, body) or (
                200,
                {},
                server.take(kind, body).to_bytes(),
            )
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with StandIn() as running:
        threading.Thread(target=running.serve_forever, args=[0.02], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "recordings").mkdir()
    return tmp_path / "recordings"


@pytest.fixture
def record(folder):
    """Writes a WAV file of simulated sound into the folder. Each `gain` gives other bytes."""

    def write(name, seconds=1, gain=1.0):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, gain * motor(seconds), 16_000, format="WAV")
        return folder / name

    return write


class Sensors:
    def __init__(self, defaults):
        self._defaults, self._running = defaults, []
        self._pool = ThreadPoolExecutor()

    def settings(self, **changes):
        given = self._defaults | changes
        if isinstance(given["to"], str):
            given["to"] = Address.parse(given["to"], "--to", ("http", "https", "mqtt", "mqtts"))
        return Settings(**given)

    def once(self, clock=None, **changes):
        return sense(self.settings(once=True, **changes), clock=clock)

    def start(self, clock=None, **changes):
        stop = threading.Event()
        self._running.append((stop, self._pool.submit(sense, self.settings(**changes), stop, clock)))

    def stop(self):
        while self._running:
            stop, outcome = self._running.pop()
            stop.set()
            outcome.result()


@pytest.fixture
def sensor(server, folder, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    defaults = {"source": folder, "codec": make_codec("digest"), "clip": 1.0, "settle": 0, "batch": 0.2}
    sensors = Sensors(defaults | {"to": server.url, "token": server.token, "outbox": tmp_path / "outbox"})
    yield sensors
    sensors.stop()


@pytest.fixture
def open_outbox(tmp_path):
    """Opens the outbox anew, as a restart would."""
    stores = []

    def reopen(limit=10**6, clock=None, owner="0123456789ab"):
        with suppress(IndexError), closing(stores.pop()):
            pass
        stores.append(Store(tmp_path / "outbox"))
        return Outbox(stores[0], limit, clock or Clock(lambda: False), owner)

    yield reopen
    for store in stores:
        store.close()


@pytest.fixture
def certify(tmp_path):
    """Makes a PEM file with a key and a self-signed certificate for the loopback address, or `named`."""

    def make(days_ahead=-1, named=None):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=test")
        begins = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days_ahead)
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        host = x509.SubjectAlternativeName([x509.DNSName(named) if named else loopback])
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), 1, begins, begins + datetime.timedelta(9)
        )
        certificate = builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        (tmp_path / "tls.pem").write_bytes(secret + certificate.public_bytes(pem))
        return tmp_path / "tls.pem"

    return make
