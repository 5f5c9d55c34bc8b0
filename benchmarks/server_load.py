"""How many digests a second `stapes serve` stores and scores, and how fast it answers with a million stored.

    python benchmarks/server_load.py [--sensors N] [--database URL]

The server is a real process, fed over HTTP from this one, on the same machine. The sound is simulated. Each
sensor learns a baseline of its own. The database must be empty. Memory and CPU time come from Linux's /proc.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np
from sqlalchemy import func, insert, select, text

import stapes
from stapes.codecs.container import Record, to_bytes
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db.database import Database
from stapes.server.db.schema import clips, hours
from stapes.signal.simulate import RATE, Pump

BASELINE, BATCH, SECONDS, EVERY = 50, 20, 2, 180
ROUNDS, COPIES = 4, 7
"""A sensor sends its baseline and `ROUNDS` batches. Its clips then get `COPIES` copies in the past."""
SPAN = (BASELINE + ROUNDS * BATCH) * EVERY // 3_600 * 3_600 + 7_200
PAGES = ["/", "/sensors/1", "/alarms", "/sounds", "/metrics"]
PAGES += [f"/api/v1/{path}" for path in ("sensors", "sensors/1/clips", "sensors/1/hours", "alarms")]


class Server:
    def __init__(self, folder, url):
        command = [sys.executable, "-m", "stapes", "serve", "--data", folder, "--port", "0"]
        environment = os.environ | {"STAPES_DATABASE": url or ""}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        self.port = int(self.process.stdout.readline().rpartition(":")[2])
        self._local = threading.local()

    def call(self, path, token, body=None):
        if not hasattr(self._local, "connection"):
            self._local.connection = HTTPConnection("127.0.0.1", self.port)
        self._local.connection.request(
            "POST" if body else "GET", path, body, {"Authorization": f"Bearer {token}"}
        )
        response = self._local.connection.getresponse()
        content = response.read()
        assert response.status == 200, (path, response.status, content)
        return content

    def usage(self):
        """CPU seconds and MB, each for the web process and for the scorer."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        pids = [self.process.pid, *(child for each in lists for child in each.read_text().split())]
        fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids]
        seconds = [(int(each[11]) + int(each[12])) / os.sysconf("SC_CLK_TCK") for each in fields]
        return np.array(seconds), [round(int(each[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6) for each in fields]


def feed(server, database, messages):
    """The seconds until all are stored, and until all are scored."""
    began = time.perf_counter()
    with ThreadPoolExecutor(4) as senders:
        for reply in senders.map(lambda message: server.call("/v1/packets", *message), messages):
            assert json.loads(reply)["stored"]
    stored = time.perf_counter() - began
    with database.read() as connection:
        while connection.scalar(select(clips.c.sensor_id).where(text("pending")).limit(1)):
            time.sleep(0.05)
    return stored, time.perf_counter() - began


def copy_into_the_past(database):
    """The copies stand for history, which would take ten minutes to send."""
    with database.write() as connection:
        first_hour = connection.scalar(select(func.min(hours.c.hour)))
        for copy in range(1, COPIES + 1):
            for table, when in ((clips, "time"), (hours, "hour")):
                moved = {when: table.c[when] - copy * SPAN}
                if table is clips:
                    moved |= {"stream": clips.c.stream + copy, "sensor_time": moved["time"], "alarm_id": None}
                names = [name for name in table.c.keys() if name != "id"]  # noqa: SIM118
                copies = select(*(moved.get(name, table.c[name]) for name in names))
                connection.execute(
                    insert(table).from_select(names, copies.where(table.c[when] >= first_hour))
                )
        return connection.scalar(select(func.count()).select_from(clips))


def measure(server, database, count):
    sound, choice = np.random.default_rng(0), random.Random(0)
    fine, worn = (
        [stapes.encode(Pump(bearing_wear=wear).record(SECONDS, sound), RATE) for _ in range(clip_count)]
        for wear, clip_count in ((0, 300), (1.5, BATCH))
    )
    with database.write() as connection:
        reader = add_token(connection, "benchmark", "read")
        made = [manage.create(connection, f"pump {number}", "sensor") for number in range(count)]
        tokens = [add_token(connection, sensor.name, "sensor", sensor.id) for sensor in made]
    began = time.time() - (BASELINE + ROUNDS * BATCH) * EVERY

    def message(token, packets, first):
        numbered = enumerate(packets, first)
        return token, to_bytes(Record(each, 0, at, began + at * EVERY, 0, SECONDS) for at, each in numbered)

    _, seconds = feed(
        server, database, [message(token, choice.sample(fine, BASELINE), 0) for token in tokens]
    )
    print(f"{count:,} baselines learned in {seconds:.0f} s", flush=True)

    def rounds(first, end):  # One machine in fifty wears out.
        return [
            message(token, choice.sample(fine if number % 50 else worn, BATCH), BASELINE + turn * BATCH)
            for turn in range(first, end)
            for number, token in enumerate(tokens)
        ]

    for messages in (rounds(0, ROUNDS // 2), rounds(ROUNDS // 2, ROUNDS)):
        digests, (cpu_before, memory_before) = len(messages) * BATCH, server.usage()
        stored, scored = feed(server, database, messages)
        cpu, memory = server.usage()
        web, scorer = (cpu - cpu_before) / digests * 1e6
        print(
            f"{digests:,} digests in batches of {BATCH}: {digests / scored:,.0f} a second stored and scored "
            f"({digests / stored:,.0f} stored); CPU a digest {web:.0f} us to store, {scorer:.0f} to score; "
            f"MB of web process and scorer {memory_before} before, {memory} after",
            flush=True,
        )

    stored = copy_into_the_past(database)
    if database.is_sqlite:
        with database.read() as connection:
            size = connection.scalar(
                text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            )
        print(f"{size / stored:.0f} bytes of SQLite a digest, with models and hourly sums")
    print(f"With {stored:,} packets stored, ms for the first call and the median of five:")
    with ThreadPoolExecutor(1) as browser:
        for path in PAGES:
            times = []
            for _ in range(5):
                started = time.perf_counter()
                browser.submit(server.call, path, reader).result()
                times.append(1e3 * (time.perf_counter() - started))
            print(f"  {path:28} {times[0]:6.0f} {median(times):6.0f}")
        print(
            "States:", json.loads(browser.submit(server.call, "/api/v1/status", reader).result())["sensors"]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sensors", type=int, default=1_000)
    parser.add_argument("--database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Database.open(Path(folder), options.database) as database:
        server = Server(folder, options.database)
        try:
            measure(server, database, options.sensors)
        finally:
            server.process.terminate()
            server.process.wait()


if __name__ == "__main__":
    main()
