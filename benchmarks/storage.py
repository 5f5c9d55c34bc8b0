"""Times retention, and the move to PostgreSQL, on a database of simulated digests.

python benchmarks/storage.py [CLIPS [EMPTY_POSTGRESQL_URL]]
"""

import resource
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert

from stapes.server.admin.manage import add_sensor
from stapes.server.db.database import Database
from stapes.server.db.schema import clips, contacts
from stapes.server.storage.move import move_to_postgresql
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.retention import DAY, Retention, loss_from, set_retention

SENSORS = 1_000


def fill(database, count):
    """Every sensor has sent a digest each 10 s, from 40 days ago on."""
    random, began = np.random.default_rng(0), time.time() - 40 * DAY
    ids = [add_sensor(database, f"pump-{number}")[0] for number in range(SENSORS)]
    same = {"stream": 1 << 62, "seconds": 10, "codec": "digest", "bytes": 51, "pending": False}
    same |= {"verdict": "healthy", "level": -30.5, "score": 1.5, "threshold": 4.5}
    with database.write() as connection:
        connection.execute(insert(contacts), [{"sensor_id": each, "seen_at": began} for each in ids])
        for turn in range(count // SENSORS):
            times = dict.fromkeys(["sensor_time", "received_at", "time"], began + 10 * turn)
            row = same | times | {"sequence": turn, "start": 10 * turn}
            connection.execute(
                insert(clips), [row | {"sensor_id": each, "packet": random.bytes(51)} for each in ids]
            )


def time_retention(database, count):
    retention, began = Retention(clips_days=30), time.process_time()
    with database.read() as connection:
        print(f"{loss_from(connection, retention, time.time())} ({time.process_time() - began:.2f} s of CPU)")
    set_retention(database, retention)
    pruner, marks = Pruner(database), [time.process_time()]
    while pruner.step(time.time()):
        marks.append(time.process_time())
    steps = 1_000 * np.diff(marks)
    print(f"Deleted {1_000 * count / steps.sum():,.0f} clips a CPU second")
    print(f"CPU time of a step: median {np.median(steps):.0f} ms, longest {steps.max():.0f} ms")


def time_move(folder, url):
    began = time.process_time()
    rows = sum(move_to_postgresql(folder, url).values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"Moved {rows / (time.process_time() - began):,.0f} rows a CPU second, in {peak:.0f} MB")


def main(count="200000", url=None):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "data")
        with Database.open(folder, durable=False) as database:
            fill(database, int(count))
        if url:
            time_move(shutil.copytree(folder, Path(scratch, "copy")), url)
        with Database.open(folder, durable=False) as database:
            time_retention(database, int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
