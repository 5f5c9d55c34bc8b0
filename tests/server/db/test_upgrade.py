"""What schema 0001 left in the wrong place."""

import time

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine
from support.serving import DEV_EUI, SECONDS, Machine, batch, healthy, rows

from stapes.codecs.container import MAGIC
from stapes.server.admin import housekeeping
from stapes.server.db import schema
from stapes.server.db.database import SQLITE_FILE, Database

CAYENNE = bytes.fromhex("016701100268500302014a")
LONG_RECORD = batch([bytes(5_000)]).removeprefix(MAGIC)
LONG_RECORD = LONG_RECORD[LONG_RECORD.index(b"\xd3\x1e") :]


def fill(connection):
    """A sensor that a status frame locked out, a stranger, a recording, and a removed sensor's detector."""
    old = MetaData()
    old.reflect(connection)

    def add(table, **row):
        return connection.execute(old.tables[table].insert().values(row)).inserted_primary_key[0]

    _, used, _ = (
        add("models", kind=kind, name=name, fingerprint=name, created_at=0, data=b"")
        for kind, name in (("detector", "orphan"), ("detector", "used"), ("classifier", "spare"))
    )
    usual = {"kind": "lorawan", "created_at": 0, "revision": 0, "task": "auto", "baseline_clips": 50}
    usual |= {"state": "learning", "detail": "", "state_since": 0, "watch": {}}
    sensor = add("sensors", name="locked out", dev_eui="1" * 16, fport=1, **usual)
    add("sensors", name="other", model_id=used, **usual)
    times = {"start": 0, "seconds": 10, "received_at": 1e9, "time": 1e9}
    status = {"codec": "digest", "bytes": 11, "packet": CAYENNE, "pending": True}
    add("clips", sensor_id=sensor, stream=1, sequence=0, **times, **status)
    aside = [(sensor, None, "it came on FPort 12, and the sensor's is 1", each) for each in healthy(0, 4)]
    aside += [(None, DEV_EUI.lower(), "it is no sensor", each) for each in [*healthy(4, 7), CAYENNE]]
    aside += [(sensor, None, "damaged", b"RIFF" + bytes(100_000)), (sensor, None, "unknown", LONG_RECORD)]
    for at, (owner, device, reason, data) in enumerate(aside):
        source = {"sensor_id": owner, "dev_eui": device, "received_at": 1.7e9 + at}
        add("set_aside", **source, reason=reason, fingerprint=str(at), data=data)


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    engine = create_engine(
        f"postgresql+psycopg:{url.partition(':')[2]}" if url else f"sqlite:///{tmp_path / SQLITE_FILE}"
    )
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "stapes.server.db:migrations")
        command.upgrade(config, "0001")
        fill(connection)
    engine.dispose()
    with Database.open(tmp_path, url) as database:
        yield database


def test_orphaned_detectors_and_stored_recordings_go_and_nothing_else(upgraded):
    assert [model.name for model in rows(upgraded, schema.models)] == ["used", "spare"]
    kept = [row.data for row in rows(upgraded, schema.set_aside)]
    assert kept == [*healthy(0, 7), CAYENNE, b"RIFF" + bytes(1_020), LONG_RECORD]


def test_a_sensor_that_was_locked_out_gets_its_frames(upgraded):
    housekeeping.tidy_up(upgraded, time.time())
    assert [clip.packet for clip in rows(upgraded, schema.clips)] == healthy(0, 4)
    assert rows(upgraded, schema.sensors)[0].fport == 12


def test_a_strangers_frames_end_at_their_arrival(upgraded):
    clips = Machine(upgraded, dev_eui=DEV_EUI).clips
    assert [clip.packet for clip in clips] == healthy(4, 7)
    assert [clip.time + SECONDS - 1.7e9 for clip in clips] == pytest.approx([4, 5, 6], abs=0.1)
