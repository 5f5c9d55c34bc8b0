"""How long pages, API requests and commands take with simulated packets stored in SQLite (Linux).

    python benchmarks/dashboard_speed.py [CLIPS]

First a fleet of 500 pumps and 500 streets whose clips all fall in the last day, which is the most that the
pages across sensors can have to sum. Then one sensor that is both watched and named, with all the clips
spread over a year, and ten-minute readings of the air. Then phones that gave each clip a place. Last, a
month of 500 streets, of whose clips only the last day's are kept. Rows are written by SQL, since scoring them
would take minutes. The packets and the model are real.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Before NumPy loads.

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from command_speed import cost_of
from fastapi.testclient import TestClient
from sqlalchemy import text

import stapes
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.air import readings
from stapes.server.air.tables import AirReading
from stapes.server.db.clip_rows import SELECTION, one_batch
from stapes.server.db.database import Database
from stapes.server.db.schema import clips
from stapes.server.fleet.sensor import get_sensor
from stapes.server.places.place_sums import sum_places
from stapes.server.scoring.model_store import store_model
from stapes.server.survey.spans import LENGTHS
from stapes.server.survey.summing import resum
from stapes.server.web.app import create_app
from stapes.signal.simulate import RATE, Pump, street_sound
from stapes.util.units import DAY

VISITS = 3

# Sensors up to :pumps are watched, and those from :streets on are named, with 12 of 50 sounds each.
FILLING = """
WITH RECURSIVE counting(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counting WHERE n + 1 < :clips),
  placed AS (SELECT n, n % :sensors + 1 AS sensor, n / :sensors AS turn,
    :now - :span + (n + 1.0) * :span / :clips AS time, n * 7919 % 1009 / 500.0 AS chance FROM counting)
INSERT INTO clips (sensor_id, stream, sequence, sensor_time, start, seconds, received_at, time, codec, bytes,
  pending, verdict, level, score, threshold, model_id, label, unknown, pollution, packet)
SELECT sensor, 1, turn, time, 0, 10, time, time, iif(sensor <= :pumps, 'digest', 'mel'),
  length(iif(sensor <= :pumps, :digest, :mel)), 0,
  iif(sensor > :pumps, 'heard', iif(chance > 1.9, 'anomaly', 'healthy')), -50 + 10 * chance,
  iif(sensor <= :pumps, chance, NULL), iif(sensor <= :pumps, 1.9, NULL), iif(sensor <= :pumps, :model, NULL),
  iif(sensor >= :streets, 'sound ' || ((sensor + turn % 12) % 50), NULL), iif(sensor >= :streets, 0, NULL),
  iif(sensor >= :streets, iif(chance > 1, 'related', 'unrelated'), NULL),
  iif(sensor <= :pumps, :digest, :mel)
FROM placed;

INSERT INTO hours (sensor_id, hour, clips, bytes, scored, flagged, silent, named, unknown, related, unrelated,
  heard_seconds, energy, score_sum, threshold_sum, named_seconds, related_seconds, related_energy, score_max,
  level_max)
SELECT sensor_id, CAST(time / 3600 AS INTEGER) * 3600 AS hour, count(*), sum(bytes), count(score),
  total(verdict = 'anomaly'), 0, count(label), 0,
  total(pollution = 'related'), total(pollution = 'unrelated'),
  10 * count(*), count(*) * 1e-3, total(score), total(threshold), 10 * count(label),
  10 * total(pollution = 'related'), 1e-3, max(score), max(level)
FROM clips NOT INDEXED GROUP BY hour, sensor_id;

INSERT INTO hour_labels (sensor_id, hour, label, clips, seconds, energy)
SELECT sensor_id, CAST(time / 3600 AS INTEGER) * 3600 AS hour, label, count(*), 10 * count(*), count(*) * 1e-3
FROM clips NOT INDEXED WHERE label IS NOT NULL GROUP BY hour, sensor_id, label;

UPDATE clips SET laeq = round(10 * level), source = 'road' WHERE label IS NOT NULL;

INSERT INTO contacts (sensor_id, seen_at, clip_at, gap) SELECT id, :now, :now, 1200 FROM sensors;

INSERT INTO alarms (sensor_id, raised_at, started_at, last_at, clips, clip_id, score, threshold, explanation,
  model_id, ended_at, outcome)
SELECT sensor_id, time, time, time + 600, 5, id, 3, 1.9, 'simulated', :model, time + 900, 'recovered'
FROM clips WHERE id IN (SELECT 1 + (rowid * 397) % :clips FROM hours LIMIT 2000) AND score IS NOT NULL;

UPDATE alarms SET ended_at = NULL, outcome = NULL
WHERE id IN (SELECT max(id) FROM alarms WHERE sensor_id % 10 = 1 GROUP BY sensor_id);

UPDATE clips SET alarm_id = alarms.id FROM alarms WHERE clips.id = alarms.clip_id;

UPDATE sensors SET clip_time = :now, level = -40, detail = '', state = 'healthy',
  alarm_id = (SELECT id FROM alarms WHERE sensor_id = sensors.id AND ended_at IS NULL),
  model_id = iif(id <= :pumps, :model, NULL), score = iif(id <= :pumps, 1, NULL),
  threshold = iif(id <= :pumps, 1.9, NULL), label = iif(id >= :streets, 'sound 1', NULL);

UPDATE sensors SET state = 'alarm', severity = 2, detail = 'simulated' WHERE alarm_id IS NOT NULL;

UPDATE sensors SET group_name = 'pumps' WHERE id <= :pumps;

UPDATE sensors SET latitude = 48.8 + id * 1e-4, longitude = 2.3 + id % 30 * 3e-3 WHERE id >= :streets
"""

PHONES = """;
UPDATE sensors SET kind = 'phone', latitude = NULL, longitude = NULL;

UPDATE clips SET latitude = 48.8 + id * 7919 % 251 * 1e-4, longitude = 2.3 + id * 7919 % 397 * 1e-4
"""

# The sums of 30 earlier days, with three of six sources in each quarter hour.
EARLIER = f""";
WITH RECURSIVE counting(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counting WHERE n < 30 * 96)
INSERT INTO quarters (sensor_id, start, clips, estimated, seconds, energy, triggered_seconds, named_seconds,
  sorted_seconds, related_seconds, lafmax, loudest_id, levels, events)
SELECT id, (CAST(:now - :span AS INTEGER) / 900 - 30 * 96 - 1 + n) * 900, 3, 0, 30,
  1e-4 * (1 + (n + id) * 7919 % 1009), 0, 30, 30, 10, -20, 1, x'', '[]'
FROM counting CROSS JOIN sensors;

WITH heard(turn) AS (VALUES (0), (1), (3))
INSERT INTO quarter_sounds (sensor_id, start, source, label, seconds, energy)
SELECT sensor_id, start, 'source ' || ((start / 900 + turn) % 6), 'sound ' || turn, 10, energy / 3
FROM quarters CROSS JOIN heard;

WITH lengths(length) AS (VALUES {", ".join(f"({length})" for length in LENGTHS)}),
  parts AS (SELECT sensor_id, start, '' AS source, seconds, seconds AS sampled, energy FROM quarters
    UNION ALL SELECT sensor_id, start, source, seconds, 0, 0 FROM quarter_sounds)
INSERT INTO span_sums (sensor_id, length, start, source, seconds, sampled_seconds, energy)
SELECT sensor_id, length, start - start % length, source, sum(seconds), sum(sampled), sum(energy)
FROM parts CROSS JOIN lengths GROUP BY 1, 2, 3, 4
"""


def add_air(database, span):
    with database.read() as connection:
        sensor = get_sensor(connection, 1)
    start = int(time.time()) - span
    series = [(start + 600 * n, 10 + n * 7919 % 1009 / 50) for n in range(span // 600 + 1)]
    measured = [AirReading(name, *each) for name in ("no2", "pm10", "o3", "temperature") for each in series]
    for station in ("north", "south"):
        readings.store(database, sensor, station, None, measured)


def fill(database, archive, more, **shape):
    with database.write() as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -200000")
        for number in range(shape["sensors"]):
            manage.create(connection, f"sensor {number + 1}", "sensor")
        model = store_model(connection, archive, "baseline", 1)
        for statement in (FILLING + more).split(";"):
            connection.execute(text(statement), {**shape, "model": model, "now": time.time()})
        whole = time.time() - shape["span"], shape["span"]
        for sensor_id in range(shape["streets"], shape["sensors"] + 1):
            resum(connection, sensor_id, [whole])
            located = SELECTION.where(clips.c.sensor_id == sensor_id, clips.c.latitude.is_not(None))
            rows = connection.execute(located.limit(None))
            found = [one_batch(connection, [row])[0] for row in rows]
            for clip in found:
                clip.before = None  # So that it counts as new.
            sum_places(connection, sensor_id, found)
        token = add_token(connection, "benchmark", "admin")
    if shape.get("with_air"):
        add_air(database, shape["span"])
    database.close()  # The pages get connections of their own, with the usual cache.
    return token


def visit(title, paths, commands, archive, more="", **shape):
    with TemporaryDirectory() as folder, Database.open(Path(folder), durable=False) as database:
        headers = {"Authorization": f"Bearer {fill(database, archive, more, **shape)}"}
        print(f"\n{title}, {shape['clips']:,} clips\n{'CPU time':50} first ms  median ms     kB")
        with TestClient(create_app(database), headers=headers) as client:
            for path in paths:
                times = []
                for _ in range(VISITS):
                    began = time.process_time()
                    size = len(client.get(path).raise_for_status().content) / 1e3
                    times.append(1e3 * (time.process_time() - began))
                print(f"{path:50} {times[0]:8.0f} {median(times):10.0f} {size:6.0f}", flush=True)
        for command in commands:
            seconds, megabytes = cost_of(*command.split(), "--data", folder)
            print(f"stapes {command:43} {1e3 * seconds:8.0f}, in {megabytes:.0f} MB", flush=True)


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    random = np.random.default_rng(0)
    archive = stapes.learn([stapes.encode(Pump().record(2, random), RATE) for _ in range(50)]).to_archive()
    stored = {
        "clips": count,
        "digest": stapes.encode(Pump(bearing_wear=1).record(2, random), RATE),
        "mel": stapes.encode(0.01 * street_sound("siren", 10, random), RATE, "mel:400"),
    }
    paths = """
        /login / /?page=10 /?q=sensor+1&state=healthy /alarms /sounds /sounds?order=level&page=5 /map
        /groups /sisters?group=pumps /report?period=month /sensors/1 /sensors/1/clips /sensors/501
        /clips/1 /clips/501 /clips/501/sound.wav /add /sensors/1/settings /export /air /storage /metrics
        /api/v1/status /api/v1/sensors /api/v1/alarms /api/v1/report /api/v1/map.geojson
    """
    fleet = {"sensors": 1_000, "pumps": 500, "streets": 501, "span": DAY}
    visit("1,000 sensors, one day", paths.split(), ["sensor list", "noise"], archive, **fleet, **stored)

    paths = f"""
        / /sensors/1?span=day /sensors/1?span=week /sensors/1?span=year /clips/{count // 2} /alarms /sounds
        /sensors/1/clips?before={count // 2} /sensors/1/clips?order=score /sensors/1/clips?min_score=9
        /sensors/1/labels /sensors/1/air /map?span=all /report?period=month
        /api/v1/sensors/1/clips /api/v1/sensors/1/hours /api/v1/sensors/1/air/comparison
    """
    year = {"sensors": 1, "pumps": 1, "streets": 1, "span": 365 * DAY, "with_air": True}
    commands = ["sensor list", "noise", "export"]
    visit("One sensor, one year", paths.split(), commands, archive, **year, **stored)

    walks = {"sensors": 50, "pumps": 0, "streets": 1, "span": DAY}
    visit("50 phones, one day", ["/map", "/api/v1/map.geojson"], [], archive, PHONES, **walks, **stored)

    now = int(time.time())
    paths = f"""
        /map?span=day /map?span=month /map?span=all /sounds /sensors/1?span=month
        /api/v1/map.geojson?since={now - 29 * DAY}&until={now - DAY}
    """
    city = {"sensors": 500, "pumps": 0, "streets": 1, "span": DAY, **stored, "clips": count // 2}
    visit("500 streets, one month", paths.split(), ["noise"], archive, EARLIER, **city)


if __name__ == "__main__":
    main()
