"""The room that simulated digests take, and the CPU time to pack, read, move and delete them.

    python benchmarks/storage.py [CLIPS [SENSORS]] [--postgresql EMPTY_URL]

Rows are written by SQL. Their packets are random bytes, and their times and scores use every bit.
"""

import argparse
import resource
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert, text

from stapes.server.admin import manage
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import clip_by_id, find_clips
from stapes.server.db.database import Database
from stapes.server.db.schema import clips, contacts
from stapes.server.db.sets import insert_all
from stapes.server.fleet.export import csv_of
from stapes.server.storage.move import move_to_postgresql
from stapes.server.storage.packer import pack_some
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.retention import Retention, loss_from, set_retention
from stapes.util.units import DAY

SAME = {"stream": 1 << 62, "seconds": 10, "codec": "digest", "bytes": 51, "pending": False}
SAME |= {"threshold": 4.5, "model_id": 1_000, "severity": "none"}
AT_ONCE = 50_000
SIZES = {
    "sqlite": "SELECT sum(pgsize) FROM dbstat WHERE name IN "
    "(SELECT name FROM sqlite_schema WHERE tbl_name IN ('clips', 'clip_blocks'))",
    "postgresql": "SELECT pg_total_relation_size('clips') + pg_total_relation_size('clip_blocks')",
}


def fill(database, count, sensors):
    """Every sensor has sent a digest each 10 s, until 40 days ago. One clip in a hundred is flagged."""
    random, began = np.random.default_rng(0), time.time() - 40 * DAY - 10 * count / sensors
    with database.write() as connection:
        ids = np.array([manage.create(connection, f"pump-{n}", "sensor").id for n in range(sensors)])
        connection.execute(insert(contacts), [{"sensor_id": each, "seen_at": began} for each in ids.tolist()])
        for first in range(0, count, AT_ONCE):
            turn, sensor = np.divmod(np.arange(first, min(first + AT_ONCE, count)), sensors)
            chance = partial(random.normal, size=len(turn))
            times, scores = began + 10 * turn + chance(0, 0.01), chance(2.2, 1)
            varied = {"sensor_id": ids[sensor], "sequence": turn, "start": 10 * turn, "score": scores}
            varied |= {"time": times, "sensor_time": times, "received_at": times + chance(11, 0.1)}
            varied |= {"level": chance(-60, 2).round() / 2, "trend": chance(0, 0.5)}
            varied["verdict"] = np.where(scores > SAME["threshold"], "anomaly", "healthy")
            columns = {name: values.tolist() for name, values in varied.items()}
            columns |= {name: [value] * len(turn) for name, value in SAME.items()}
            insert_all(connection, clips, columns | {"packet": [random.bytes(51) for _ in turn]})


def size_of(database):
    with database.read() as connection:
        return connection.scalar(text(SIZES[connection.dialect.name]))


def seconds_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def time_steps(name, step, count):
    marks = [time.process_time()]
    while step(time.time()):
        marks.append(time.process_time())
    steps = 1_000 * np.diff(marks)
    print(
        f"{name}: {1_000 * count / steps.sum():,.0f} clips a second; "
        f"{np.median(steps):.0f} ms for the median step, and {steps.max():.0f} ms for the longest"
    )


def time_reading(database, count, sensors):
    with database.read() as connection:
        find = partial(find_clips, connection, 1, 100)
        for name, work in {
            "A clip by its id": partial(clip_by_id, connection, count // 3),
            "A sensor's latest 100 clips": find,
            "Its highest 100 scores": partial(find, order="score"),
            "A search that finds none": partial(find, ClipFilter(min_score=99)),
        }.items():
            print(f"  {name}: {1e3 * median(seconds_of(work) for _ in range(3)):.1f} ms")
    exported = seconds_of(lambda: sum(map(len, csv_of(database, ["pump-0"]))))
    print(f"  Its export: {1e6 * exported * sensors / count:.0f} us a clip")


def time_move(folder, url, count):
    seconds = seconds_of(partial(move_to_postgresql, folder, url))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    with Database.open(folder, url) as database:
        print(f"The move: {count / seconds:,.0f} clips a second, in {peak:.0f} MB")
        print(f"In PostgreSQL: {size_of(database) / count:.0f} bytes a digest")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", nargs="?", type=int, default=1_000_000)
    parser.add_argument("sensors", nargs="?", type=int, default=1_000)
    parser.add_argument("--postgresql", metavar="EMPTY_URL")
    options = parser.parse_args()
    count, sensors = options.clips, options.sensors
    with TemporaryDirectory() as scratch, Database.open(Path(scratch, "data"), durable=False) as database:
        fill(database, count, sensors)
        print(f"As rows: {size_of(database) / count:.0f} bytes a digest")
        time_reading(database, count, sensors)
        time_steps("Packing", partial(pack_some, database), count)
        print(f"Packed: {size_of(database) / count:.0f} bytes a digest")
        time_reading(database, count, sensors)
        if options.postgresql:
            database.close()
            time_move(shutil.copytree(database.folder, Path(scratch, "copy")), options.postgresql, count)
        with database.read() as connection:
            seconds = seconds_of(lambda: print(loss_from(connection, Retention(30), time.time()), end=" "))
        print(f"({1e3 * seconds:.0f} ms)")
        set_retention(database, Retention(30))
        time_steps("Retention", Pruner(database).step, count)


if __name__ == "__main__":
    main()
