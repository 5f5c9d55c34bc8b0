"""One source and one outbox, used with the tokens of two sensors of a real server."""

import sqlite3
from contextlib import closing

import pytest
import soundfile
from support.audio_files import motor
from support.brokers import HOST, Broker, free_port, wait_until
from support.serving import Machine, Server, healthy

from stapes.cli.main import run
from stapes.server.admin import manage
from stapes.server.db.database import Database

# The first release's outbox, which noted no owner.
RELEASED = """
CREATE TABLE clips (
    id INTEGER PRIMARY KEY, held INTEGER NOT NULL, boot INTEGER, moment REAL, time REAL,
    stream BLOB NOT NULL, sequence INTEGER NOT NULL, start REAL NOT NULL, seconds REAL NOT NULL,
    packet BLOB NOT NULL
);
CREATE TABLE files (
    name BLOB PRIMARY KEY, size INTEGER NOT NULL, modified INTEGER NOT NULL, content BLOB NOT NULL,
    origin BLOB NOT NULL, resume REAL NOT NULL, done INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX files_by_time ON files (modified, content);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = 1;
"""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """The database, and the server's address by transport."""
    home = tmp_path_factory.mktemp("plant")
    with (
        Database.open(home / "data") as database,
        Broker(home) as broker,
        Server(database.folder, STAPES_MQTT=broker.url) as server,
    ):
        wait_until(lambda: "listening to the broker" in server.log.read_text(), "the subscription")
        yield database, {"http": server.url, "mqtt": broker.url}


@pytest.fixture(params=["http", "mqtt"])
def site(request, plant, tmp_path, capsys):
    database, urls = plant
    (tmp_path / "in").mkdir()

    class Site:
        pump, fan = (Machine(database, f"{name} {tmp_path.name}") for name in ("pump", "fan"))

        def sense(self, token, *options, new=0, online=True):
            """The exit status and the log of a run that finds `new` more clips."""
            if new:
                soundfile.write(tmp_path / "in" / f"{new}.wav", motor(new) / new, 16_000)
            to = urls[request.param] if online else f"{request.param}://{HOST}:{free_port()}"
            link = ["--to", to, "--token", token] if token else ["--command", "true", "--spacing", "0"]
            quick = ["--once", "--clip", "1", "--settle", "0", "--batch", "10s"]
            status = run(["sense", f"{tmp_path}/in", "--outbox", str(tmp_path), *link, *quick, *options])
            return status, capsys.readouterr().err

        def counts(self):
            return len(self.pump.clips), len(self.fan.clips)

    return Site()


def test_clips_wait_for_their_own_sensor_even_if_its_token_is_replaced(site):
    assert site.sense(site.pump.token, new=1)[0] == 0
    site.sense(site.pump.token, new=2, online=False)
    site.sense(site.fan.token, new=3, online=False)
    status, log = site.sense(site.fan.token)
    assert (status, site.counts()) == (1, (1, 3))
    assert f"2 clips wait for a run with a token of the sensor {site.pump.row.name!r}" in log
    assert "2 clips wait" in site.sense(None)[1]
    site.sense(manage.new_token(site.pump.database, site.pump.id), new=4, online=False)
    assert site.sense(manage.new_token(site.pump.database, site.pump.id))[0] == 0
    assert [clip.sequence for clip in site.pump.clips] == [0, 0, 1, 0, 1, 2, 3] and len(site.fan.clips) == 3


def test_clips_of_a_token_that_the_server_never_knew_are_sent_only_when_adopted(site):
    site.sense(f"stp_{'a' * 12}_{'0' * 40}", new=2, online=False)
    assert f"--adopt {'a' * 12}" in site.sense(site.pump.token)[1] and site.counts() == (0, 0)
    assert site.sense(site.pump.token, "--adopt", "a" * 12)[0] == 0 and site.counts() == (2, 0)
    assert site.sense(site.pump.token, "--adopt", site.fan.token)[0] == 2


def release_outbox(folder, streams):
    with closing(sqlite3.connect(folder / "outbox.sqlite")) as outbox, outbox:
        outbox.executescript(RELEASED)
        for sequence, stream in enumerate(streams, 1):
            clip = [stream.to_bytes(8), sequence, healthy(0, 3)[sequence % 3]]
            outbox.execute("INSERT INTO clips VALUES (NULL, 0, 1, NULL, NULL, ?, ?, 0, 2, ?)", clip)


def test_a_released_outbox_is_delivered_with_no_option(site, tmp_path):
    release_outbox(tmp_path, [2**64 - 1 - 1_000 * site.pump.id - file for file in range(100)])
    site.sense(f"stp_{'a' * 12}_{'0' * 40}", online=False)  # A mistyped token does not get them.
    status, log = site.sense(site.pump.token)
    assert (status, site.counts()) == (0, (100, 0)) and "--adopt" not in log


def test_a_released_outbox_waits_for_the_sensor_that_began_its_stream(site, tmp_path):
    site.pump.send(healthy(0, 1), score=False)  # Stream 1.
    release_outbox(tmp_path, [1, 1, 2**63 + site.pump.id])
    assert "3 clips wait for the sensor" in site.sense(site.fan.token)[1] and site.counts() == (1, 0)
    assert site.sense(site.pump.token)[0] == 0 and site.counts() == (4, 0)


def test_a_released_outbox_can_be_adopted_by_another_sensor(site, tmp_path):
    site.pump.send(healthy(0, 1), score=False)
    release_outbox(tmp_path, [1, 1])
    assert site.sense(site.fan.token, "--adopt", "unmarked")[0] == 0 and site.counts() == (1, 2)
