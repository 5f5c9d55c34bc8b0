"""A real PostgreSQL for tests. It listens only on a socket in its own folder."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"))


class Postgres:
    """Use it in a `with` block, and call `new_database` for each test."""

    def __enter__(self):
        initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, _DEBIAN), os.environ["PATH"]]))
        if initdb is None:
            pytest.skip("PostgreSQL is not installed")
        self._programs = Path(initdb).parent
        self._folder = Path(tempfile.mkdtemp(prefix="stapes-pg-"))
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._options["user"] = "nobody"
        arguments = ["-D", "data", "-U", "stapes", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *arguments], check=True, **self._options)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        arguments = ["-D", "data", "-k", self._folder, "-h", "", "-F"]
        self._process = subprocess.Popen([self._programs / "postgres", *arguments], **self._options)
        deadline = time.monotonic() + 120
        while True:
            try:
                return self._connect().close()
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, (
                    "PostgreSQL did not start"
                )
                time.sleep(0.05)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(120)

    def new_database(self):
        """The address of an empty database, as `--database` takes it.

        It is a new user's own schema, which is far cheaper to make than a database.
        """
        name = f"test_{secrets.token_hex(4)}"
        with self._connect() as connection:
            connection.execute(f"CREATE USER {name}; CREATE SCHEMA AUTHORIZATION {name}")
        return f"postgresql://{name}@/postgres?host={self._folder}"

    def _connect(self):
        return psycopg.connect(host=str(self._folder), user="stapes", dbname="postgres", autocommit=True)
