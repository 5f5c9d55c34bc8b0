"""What the first schema stored must open whole and go on working, after every later migration."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.serving import batch, rows

from stapes.server.access import users
from stapes.server.access.tokens import token_caller
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.db.database import SQLITE_FILE, Database
from stapes.server.ingest import store
from stapes.server.places.noise_map import noise_map
from stapes.server.scoring.scheduler import Scorer

PUMP_TOKEN = "stp_195802ddc5b6_9ddd4291f434f47354056898ef3fb8bce3b99818"


def contents(connection):
    connection.row_factory = sqlite3.Row
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {
        name: [dict(row) for row in connection.execute(f"SELECT * FROM {name} ORDER BY 1, 2")]
        for (name,) in tables
        if name not in ("alembic_version", "sqlite_sequence")
    }


@pytest.fixture
def pinned(tmp_path):
    """What the file holds, before Stapes has opened it."""
    with closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as connection:
        connection.executescript(Path(__file__).with_name("database_0001.sql").read_text(encoding="utf-8"))
        return contents(connection)


def test_every_value_is_kept(pinned, tmp_path):
    """A migration that copies a table and drops it would, by cascade, empty those that refer to it."""
    Database.open(tmp_path, create=False).close()
    with closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as connection:
        opened = contents(connection)
    for table, before in pinned.items():
        assert [{name: row[name] for name in before[0]} for row in opened[table]] == before != [], table


def test_its_secrets_models_alarms_and_baselines_go_on_working(pinned, tmp_path):
    with Database.open(tmp_path, create=False) as database:
        assert users.log_in(database, "admin", "simulated password", "")
        with database.read() as connection:
            assert token_caller(connection, PUMP_TOKEN).sensor_id == 1
        scorer, clips = Scorer(database), pinned["clips"]
        judged = [clip for clip in clips if clip["score"] is not None]
        scores = [scorer.cache.detector(clip["model_id"]).check(clip["packet"]).score for clip in judged]
        assert scores == pytest.approx([clip["score"] for clip in judged], abs=0.01) and len(scores) == 18

        baseline = [clip["packet"] for clip in clips[:20]]
        assert store.take_packets(database, 1, batch(baseline)).duplicates == 20
        store.take_packets(database, 1, batch(baseline, stream=2, began=1_780_001_000, every=60))
        store.take_packets(database, 2, batch(baseline[:18]))
        scorer.drain()
        assert [sensor.state for sensor in rows(database, schema.sensors)] == ["healthy", "healthy"]
        assert [alarm.outcome for alarm in rows(database, schema.alarms)] == ["normal", "recovered"]


def test_its_open_alarm_can_be_marked_as_normal_at_once(pinned, tmp_path):
    with Database.open(tmp_path, create=False) as database:
        assert [sensor.severity for sensor in rows(database, schema.sensors)] == ["warning", "none"]
        assert "3 kHz" in actions.mark_normal(database, 2, "Ada").text
        flagged = [clip["packet"] for clip in pinned["clips"] if clip["alarm_id"] == 2]
        store.take_packets(database, 1, batch(2 * flagged, stream=2, began=1_780_001_000, every=60))
        Scorer(database).drain()
        assert rows(database, schema.sensors)[0].severity == "none"


def test_a_places_stored_clips_join_the_survey_and_the_map(pinned, tmp_path):
    with closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as connection, connection:
        connection.execute("UPDATE sensors SET task = 'classify', state = 'healthy' WHERE id = 2")
        connection.execute("UPDATE clips SET verdict = 'heard' WHERE sensor_id = 2")
        connection.execute("UPDATE sensors SET kind = 'phone' WHERE id = 2")
        connection.execute("UPDATE clips SET latitude = 48.85, longitude = 2.35 WHERE sensor_id = 2")
    with Database.open(tmp_path, create=False) as database:
        assert rows(database, schema.sensors)[1].state == "listening"
        Scorer(database).drain()
        measured = rows(database, schema.clips, schema.clips.c.laeq.is_not(None))
        assert [clip.id for clip in measured] == [
            clip["id"] for clip in pinned["clips"] if clip["sensor_id"] == 2
        ]
        assert sum(row.estimated for row in rows(database, schema.quarters)) == len(measured) > 0
        manage.configure(database, 2, latitude=48.85, longitude=2.35)
        with database.read() as connection:
            mapped = noise_map(connection)
        ((*_, site),), (cell,) = mapped.sites, mapped.cells.values()
        assert cell.seconds == pytest.approx(sum(clip.seconds for clip in measured))
        assert site.seconds == pytest.approx(sum(row.seconds for row in rows(database, schema.quarters)))
