"""A real Mosquitto on a free loopback port, which a test may kill and start again.

with Broker(tmp_path, users={"plant": "secret"}) as broker:
    ...  # connect to broker.url, or to 127.0.0.1 and broker.port
    broker.kill()
    broker.start()
"""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition, what="the condition", seconds=120):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"needs {name}")


class Broker:
    """`users` maps names to passwords and bars everyone else; `settings` are more lines of mosquitto.conf."""

    def __init__(self, folder, users=None, settings=()):
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self._process = None
        home = folder / f"mosquitto-{self.port}"
        home.mkdir(parents=True)
        self.log = home / "log"
        # Started by root, Mosquitto would become a user who cannot read the test's folder.
        lines = [f"user {getpass.getuser()}", f"listener {self.port} {HOST}", "set_tcp_nodelay true"]
        lines += [*settings, f"allow_anonymous {'false' if users else 'true'}"]
        if users:
            passwords = home / "passwords"
            passwords.touch(0o600)
            for name, password in users.items():
                subprocess.run([_program("mosquitto_passwd"), "-b", passwords, name, password], check=True)
            lines.append(f"password_file {passwords}")
        self._settings = home / "mosquitto.conf"
        self._settings.write_text("\n".join(lines) + "\n")

    def start(self):
        with self.log.open("ab") as log:
            command = [_program("mosquitto"), "-c", self._settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port), "Mosquitto")
        assert self._process.poll() is None, self.log.read_text()

    def kill(self):
        """As a power cut would: sessions and queued messages are lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self):
        self.kill()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
