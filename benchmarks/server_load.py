"""The CPU time, memory and disk that `stapes serve` spends to store and score a digest.

    python benchmarks/server_load.py [--quick] [PART ...]

CPU time is that of all the server's processes, from the first message until the last clip is scored. It is
also given in requests to a FastAPI route that does nothing, which is timed before and after each row. A
sensor sends again only when all is scored, so that no two of its messages are scored together. The sound is
simulated, and one machine in fifty is worn. It needs Linux, the `test` extra, Mosquitto and PostgreSQL.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import monitor_speed
import numpy as np
import psutil
from load_clients import Poster, publish_all, request, uplink
from sqlalchemy import func, insert, select, text, update
from threadpoolctl import threadpool_limits

import stapes
from stapes.codecs.container import Record, to_bytes
from stapes.protocol import Envelope, Token
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db.database import Database
from stapes.server.db.schema import clips, models, monitors, sensor_models, sensors
from stapes.server.storage.packer import pack_some
from stapes.signal.simulate import RATE, Pump
from stapes.tasks.monitor import Monitor

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.brokers import Broker, free_port, is_listening, wait_until
from support.databases import Postgres

BASELINE, SECONDS, EVERY = 50, 2, 180
PHASES = 24
"""A monitor reviews its recent clips at every 12th or 24th. Each round has its share of such reviews."""
IDLE = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/idle")
async def idle():
    return fastapi.Response()
uvicorn.run(app, port=int(sys.argv[1]), log_config=None, access_log=False, timeout_keep_alive=30)
"""


@cache
def digests(wear=0.0, count=300):
    sound = np.random.default_rng(count)
    return [stapes.encode(Pump(bearing_wear=wear).record(SECONDS, sound), RATE) for _ in range(count)]


@cache
def learned(phase):
    """A model's file, and the state of its monitor once that has widened the model for the first time."""
    monitor = Monitor()
    monitor.feed(random.Random(phase).sample(digests(count=299), BASELINE + 100 + phase))
    return monitor.model.to_archive().to_bytes(), monitor.state()


@dataclass
class Machine:
    token: str
    dev_eui: str
    packets: list[bytes]
    sent: int = 0
    began = time.time() - 30 * 86_400

    def records(self, count):
        self.sent += count
        return [
            Record(
                self.packets[at % len(self.packets)],
                1 << 62,
                at,
                self.began + at * EVERY,
                at * EVERY,
                SECONDS,
            )
            for at in range(self.sent - count, self.sent)
        ]

    def by_http(self, count=1):
        return request("/v1/packets", self.token, to_bytes(self.records(count)))

    def by_mqtt(self):
        envelope = Envelope.seal(Token(self.token), "packets", to_bytes(self.records(1)))
        return envelope.topic, envelope.payload

    def event(self):
        (record,) = self.records(1)
        return uplink(self.dev_eui, record.sequence, record.time + SECONDS, record.packet)


def make_fleet(database, count):
    """Learning so many baselines would take minutes. Each sensor gets its own copy of one of a few."""
    fleet, choice = [], random.Random(0)
    with database.write() as connection:
        for number in range(count):
            data, state = learned(number % PHASES)
            dev_eui = f"{number + 1:016x}"
            sensor = manage.create(connection, f"pump {number}", "sensor", dev_eui=dev_eui, fport=2)
            model = {"kind": "detector", "name": "baseline", "fingerprint": dev_eui, "created_at": 0}
            model_id = connection.scalar(insert(models).returning(models.c.id), {**model, "data": data})
            connection.execute(insert(sensor_models), {"sensor_id": sensor.id, "model_id": model_id})
            connection.execute(insert(monitors), {"sensor_id": sensor.id, "state": state})
            connection.execute(update(sensors).where(sensors.c.id == sensor.id), {"model_id": model_id})
            sound = digests(1.5, 100) if number % 50 == 49 else digests()
            token = add_token(connection, sensor.name, "sensor", sensor.id)
            fleet.append(Machine(token, dev_eui, choice.sample(sound, len(sound))))
    return fleet


@contextmanager
def running(*arguments):
    """Gives the process, and the port that is its last argument."""
    port = free_port()
    environment = os.environ | {"STAPES_DATABASE": ""}
    command = [sys.executable, *map(str, arguments), str(port)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        try:
            wait_until(lambda: is_listening(port), "a server")
            yield psutil.Process(child.pid), port
        finally:
            child.terminate()


def family(process):
    return [process, *process.children()]


def usage(process, without=0):
    """Its own CPU seconds, its children's, and the bytes that all have had written to the disk."""
    own, used = process.cpu_times(), np.zeros(3)
    used[:2] = own.user + own.system, own.children_user + own.children_system
    for each in (each for each in family(process) if each.pid != without):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            used[1] += sum(each.cpu_times()[:2]) * (each is not process)
            used[2] += each.io_counters().write_bytes
    return used


class Site:
    """A database with a fleet, and its servers."""

    def __init__(self, stack, idle, count, options=(), url=None, servers=1):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.idle, self.database = idle, stack.enter_context(Database.open(folder, url))
        self.fleet = make_fleet(self.database, count)
        self.backend = url and self.ask(text("SELECT pg_backend_pid()"))  # It serves this program.
        options = "--data", folder, *options, *(("--database", url) if url else ()), "--port"
        started = [stack.enter_context(running("-m", "stapes", "serve", *options)) for _ in range(servers)]
        self.processes, self.ports = map(list, zip(*started, strict=True))
        self.post = Poster(self.ports).post
        for process in self.processes:  # Each opens all the models.
            with ExitStack() as others:
                for other in set(self.processes) - {process}:
                    others.enter_context(self.paused(wait_until(other.children)[0]))
                self.post([machine.by_http() for machine in self.fleet])
                self.wait()

    @contextmanager
    def paused(self, scorer):
        """At a moment when it holds no lock in PostgreSQL."""

        def pause():
            scorer.resume()
            time.sleep(0.05)
            scorer.suspend()
            time.sleep(0.05)
            return not self.ask(text("SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid'"))

        try:
            yield wait_until(pause)
        finally:
            scorer.resume()

    def ask(self, query):
        with self.database.read() as connection:
            return connection.scalar(query)

    def count(self, *conditions):
        return self.ask(select(func.count()).select_from(clips).where(*conditions))

    def wait(self):
        sent = sum(machine.sent for machine in self.fleet)
        wait_until(lambda: self.count() == sent, "storing")
        wait_until(lambda: not self.count(text("pending")), "scoring", 900)

    def idle_request(self, count=4_000):
        process, poster = self.idle
        before = usage(process)[0]
        poster.post([request("/idle", "", bytes(100))] * count)
        return (usage(process)[0] - before) / count

    def measure(self, name, message, send, least, batch=1):
        """Prints a row. Gives a digest's cost in idle requests, and its microseconds in each process."""
        rounds = -(-least // len(self.fleet))
        used, unit, count = 0, self.idle_request(), rounds * len(self.fleet) * batch
        for _ in range(rounds):
            messages = [message(machine) for machine in random.sample(self.fleet, len(self.fleet))]
            before = np.array([usage(process, self.backend) for process in self.processes])
            send(messages)
            self.wait()
            used += np.array([usage(process, self.backend) for process in self.processes]) - before
        unit = 1e6 * (unit + self.idle_request()) / 2
        assert not self.count(clips.c.score.is_(None))
        micros = 1e6 * used[:, :2] / count
        store, score = micros[: len(self.ports)].sum(axis=0)
        written = f"; {used[0, 2] / count / 1e3:.1f} kB written" if self.database.is_sqlite else ""
        print(
            f"{name:38} {(store + score) / unit:5.1f} idle requests of {unit:.0f} us: "
            f"{store:.0f} us to store, {score:.0f} to score{written}",
            flush=True,
        )
        return (store + score) / unit, micros.sum(axis=1)

    def bytes_stored(self):
        tables = "SELECT name FROM sqlite_schema WHERE tbl_name IN ('clips', 'clip_blocks')"
        return self.ask(text(f"SELECT sum(pgsize) FROM dbstat WHERE name IN ({tables})"))


def links(stack, idle, scale):
    broker = stack.enter_context(Broker(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
    site, least = (
        Site(stack, idle, 1_000 // scale, ("--mqtt", broker.url, "--chirpstack", broker.url)),
        4_000 // scale,
    )
    with site.database.write() as connection:
        network = add_token(connection, "network", "lorawan")
    site.measure("HTTP", Machine.by_http, site.post, least)
    site.measure(
        "LoRaWAN webhook", lambda each: request("/v1/lorawan", network, each.event()), site.post, least
    )
    site.measure(
        "LoRaWAN by MQTT",
        lambda each: (f"application/pumps/device/{each.dev_eui}/event/up", each.event()),
        lambda messages: publish_all(broker.port, messages),
        least,
    )
    site.measure(
        "MQTT, signed",
        Machine.by_mqtt,
        lambda some: publish_all(broker.port, some, "stapes/v1/+/reply"),
        least,
    )
    site.measure("HTTP, one request at a time", Machine.by_http, lambda some: site.post(some, 1), 1)
    site.measure("HTTP in batches of 20", lambda each: each.by_http(20), site.post, least // 2, 20)
    count, loose, began = site.count(), site.bytes_stored(), time.process_time()
    while pack_some(site.database, time.time() + 86_400):  # As the server would have a day later.
        pass
    micros = 1e6 * (time.process_time() - began) / count
    print(
        f"SQLite holds {loose / count:.0f} bytes a digest, indexes included, "
        f"and {site.bytes_stored() / count:.0f} once they are packed, which takes {micros:.0f} us"
    )


def fleets(stack, idle, scale):
    costs = []
    for count in (100, 10_000 // scale):
        with ExitStack() as inner:
            site = Site(inner, idle, count)
            costs.append(
                site.measure(f"HTTP, {count:,} sensors", Machine.by_http, site.post, 4_000 // scale)[0]
            )
            memory = sum(each.memory_info().rss for each in family(site.processes[0]))
    print(
        f"The larger fleet costs {costs[1] / costs[0]:.2f} times as much a digest, in {memory / 1e6:,.0f} MB"
    )


def model(*_):
    with threadpool_limits(1):
        monitor_speed.main()


def postgresql(stack, idle, scale):
    url = stack.enter_context(Postgres()).new_database()
    site = Site(stack, idle, 1_000 // scale, url=url, servers=2)
    site.processes += [each for each in psutil.Process().children() if each.name() == "postgres"]
    for name, batch, least in (("one a request", 1, 3_000), ("batches of 20", 20, 1_000)):
        row = f"Two servers, PostgreSQL, {name}", lambda each, batch=batch: each.by_http(batch), site.post
        first, second, database = site.measure(*row, least // scale, batch)[1]
        print(f"  us a digest: {first:.0f} and {second:.0f} in the servers, {database:.0f} in the database")


def main():
    parts = {part.__name__: part for part in (links, fleets, postgresql, model)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sensors and clips")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    with running("-c", IDLE) as (process, port):
        idle = process, Poster([port])
        for name in options.parts or parts:
            with ExitStack() as stack:
                parts[name](stack, idle, 10 if options.quick else 1)


if __name__ == "__main__":
    main()
