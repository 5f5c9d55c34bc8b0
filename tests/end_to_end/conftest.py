"""A whole installation on loopback: `stapes serve`, Mosquitto and `stapes sense`, used as people use them."""

import io
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout

import httpx
import pytest
from support.brokers import Broker, wait_until
from support.serving import LAST_YEAR, Server

from stapes.cli.main import run

PASSWORD = "correct horse battery"


def stapes(*arguments):
    """The last line that a command prints."""
    with redirect_stdout(io.StringIO()) as printed:
        assert run(list(map(str, arguments))) == 0
    return printed.getvalue().rstrip().rpartition("\n")[2]


class Site:
    def __init__(self, root, stack):
        self.root, self.data, self.password = root, root / "data", PASSWORD
        self.broker = stack.enter_context(Broker(root))
        self.server = Server(self.data, "--mqtt", self.broker.url, STAPES_ADMIN_PASSWORD=PASSWORD)
        stack.enter_context(self.server)
        wait_until(lambda: "listening to the broker" in self.server.log.read_text())
        headers = {"Authorization": f"Bearer {stapes('access', 'token', 'tests', '--data', self.data)}"}
        self._api = stack.enter_context(httpx.Client(headers=headers, timeout=120, trust_env=False))

    def get(self, path):
        return self._api.get(f"{self.server.url}/api/v1/{path}").raise_for_status().json()

    def add(self, name, transport, *options):
        token = stapes("sensor", "add", name, "--data", self.data, *options)
        return Sensor(self, name, {"http": self.server.url, "mqtt": self.broker.url}[transport], token)


class Sensor:
    def __init__(self, site, name, url, token):
        self.site, self.name, self.folder = site, name, site.root / name
        self.id = next(each["id"] for each in site.get("sensors") if each["name"] == name)
        self.folder.mkdir()
        self._files = 0
        self._command = ["sense", self.folder, "--to", url, "--token", token, "--settle", "0"]
        self._command += ["--outbox", site.root / f"{name}-outbox"]

    def record(self, paths):
        for path in paths:
            self._files += 1
            copy = self.folder / f"{self._files}{path.suffix}"
            copy.write_bytes(path.read_bytes())
            os.utime(copy, (0, LAST_YEAR + 60 * self._files))  # A recording a minute.

    def send(self, paths, *options):
        """Runs `stapes sense --once`, and returns the new clips once they are scored."""
        before = len(self.clips())
        self.record(paths)
        stapes(*self._command, "--once", *options)
        wait_until(lambda: not any(clip["pending"] for clip in self.clips()), "scoring")
        return self.clips()[before:]

    def start(self, *options):
        with (self.site.root / f"{self.name}.log").open("ab") as log:
            command = [sys.executable, "-m", "stapes", *self._command, "--batch", "0.2", *options]
            self._process = subprocess.Popen(list(map(str, command)), stderr=log)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def running(self, *options):
        self.start(*options)
        try:
            yield
        finally:
            self.kill()

    def clips(self):
        return sorted(self.site.get(f"sensors/{self.id}/clips?limit=1000"), key=lambda clip: clip["id"])

    def status(self):
        return self.site.get(f"sensors/{self.id}")

    def alarms(self):
        return [alarm for alarm in self.site.get("alarms") if alarm["sensor_id"] == self.id]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("site"), stack)


@pytest.fixture(scope="session")
def command():
    return stapes
