"""Packing changes nothing that a user can see, but the room that clips take."""

import random
import re
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from sqlalchemy import func, select, text, update
from support.brokers import wait_until
from support.packing import blocks, send, tangled
from support.serving import (
    DEV_EUI,
    LAST_YEAR,
    Machine,
    Server,
    chirpstack,
    faulty,
    healthy,
    minutely,
    pack_all,
    rows,
    stored_clips,
    take_uplink,
)
from support.viewing import logged_in

from stapes.codecs.container import Record
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.db.blocks.grouping import PERIOD
from stapes.server.db.clip_search import clip_by_id
from stapes.server.db.database import Database
from stapes.server.fleet.export import csv_of, records_of
from stapes.server.storage.packer import pack_some
from stapes.util.units import DAY

pytestmark = pytest.mark.slow


def test_only_plain_digests_are_packed_and_all_keep_their_values(each_database):
    pump = tangled(each_database)
    before = rows(each_database, schema.clips)
    pack_all(each_database)
    left = rows(each_database, schema.clips)
    assert all(
        clip.verdict == "anomaly" or clip.sequence >= 250 or clip.sensor_id != pump.id for clip in left
    )
    assert len(left) < 30 and len(left) + sum(block.clips for block in blocks(each_database)) == len(before)
    assert stored_clips(each_database) == before
    with each_database.read() as connection:
        assert [clip_by_id(connection, clip.id) for clip in before[::7]] == before[::7]
        assert clip_by_id(connection, before[-1].id + 1) is None


def test_pages_the_api_and_exports_show_the_same(database):
    pump = tangled(database)
    with database.write() as connection:  # So that no page says how many seconds ago.
        connection.execute(update(schema.contacts).values(seen_at=LAST_YEAR, clip_at=LAST_YEAR))
        connection.execute(update(schema.sensors).values(state_since=LAST_YEAR))
    middle = pump.clips[100].id
    paths = [f"/api/v1/clips/{middle}", f"/api/v1/clips/{middle}/packet", f"/clips/{middle}", "/sensors/1"]
    paths += [f"/api/v1/sensors/1/clips?before={middle}", f"/sensors/1/clips?order=score&before={middle}"]
    paths += ["/sensors/1?span=latest", "/sensors/1/clips?verdict=silent", "/sensors/1/clips?alarm=1"]
    client = logged_in(database)

    def shown():
        pages = [client.get(path).raise_for_status().text for path in paths]
        pages = [re.sub("<(footer|input type=.hidden).*", "", page) for page in pages]
        return pages, b"".join(csv_of(database)), list(records_of(database, pump.id, healthy=True))

    before = shown()
    pack_all(database)
    assert blocks(database) and shown() == before


def test_a_row_waits_for_a_day_or_until_its_block_could_be_full(database):
    pump = Machine(database)
    pump.play(healthy(0, 120) * 2)
    assert not pack_some(database, time.time()) and not pack_some(database, time.time() + 0.9 * DAY)
    pump.play(healthy(0, 120), score=False)
    while pack_some(database, time.time()):
        pass
    assert [block.clips for block in blocks(database)] == [240]
    pump.scorer.drain()
    pack_all(database)
    assert [block.clips for block in blocks(database)] == [256, 103]


def test_a_packed_clip_that_comes_again_is_a_duplicate_and_other_bytes_are_set_aside(each_database):
    pump = Machine(each_database)
    first = [Record(packet, 5, n, LAST_YEAR + 60 * n, 0, 2) for n, packet in enumerate(healthy(0, 60))]
    second = [replace(record, stream=6, time=None) for record in first]
    send(pump, first[:30] + first[31:] + second)
    pack_all(each_database)
    assert send(pump, first + second) == (1, 119, 0)
    assert send(pump, [replace(first[3], time=time.time()), replace(first[4], packet=first[5].packet)]) == (
        0,
        1,
        1,
    )
    assert len(pump.clips) == 120 and len(rows(each_database, schema.set_aside)) == 1


def test_lorawan_frames_are_packed_though_each_has_its_own_stream(each_database):
    """They cross into another period, and the counter starts over. One is sent again across that border."""
    pump, border = Machine(each_database, dev_eui=DEV_EUI, fport=2), LAST_YEAR // PERIOD * PERIOD

    def uplink(n, later=0):
        when = datetime.fromtimestamp(border + 180 * (n - 30) + 1 + later, UTC).isoformat()
        return take_uplink(each_database, chirpstack(healthy(0, 120)[n], n % 50, when=when))

    assert sum(uplink(n).stored for n in range(80) if n != 40) == 79
    pump.scorer.drain()
    before = pump.clips
    pack_all(each_database)
    assert [block.clips for block in blocks(each_database)] == [31, 48] and pump.clips == before
    assert [uplink(n).duplicates for n in (0, 30, 31, 79)] + [uplink(30, later=5).duplicates] == [1] * 5
    assert uplink(40).stored == uplink(80).stored == 1
    pump.scorer.drain()
    actions.score_again(each_database, pump.id)
    pump.scorer.drain()
    assert [block.clips for block in blocks(each_database)] == [31, 50] and len(pump.clips) == 81


def test_scoring_again_finds_the_same_as_on_rows_and_leaves_them_packed(each_database):
    pumps = [Machine(each_database, name) for name in ("packed", "loose")]
    for pump in pumps:
        pump.play(healthy(0, 20) + faulty(1) + healthy(20, 120) * 6)
        if pump is pumps[0]:
            pack_all(each_database)
        actions.score_again(each_database, pump.id)
        pump.scorer.drain()
    packed, loose = ([(clip.verdict, clip.score) for clip in pump.clips] for pump in pumps)
    assert packed == loose
    assert "learning" not in dict(packed)
    assert sum(block.clips for block in blocks(each_database)) > 590
    sums = [
        [hour.clips for hour in rows(each_database, schema.hours) if hour.sensor_id == each.id]
        for each in pumps
    ]
    assert sums[0] == sums[1]


def test_a_packed_clip_can_be_asked_for_as_sound(each_database):
    pump = Machine(each_database)
    pump.play(healthy(0, 60))
    pump.beat(interval=10, replay=["mel"])
    before = pump.clips
    pack_all(each_database)
    actions.request_replay(each_database, before[55].id)
    assert [wanted.sequence for wanted in pump.beat(interval=10, replay=["mel"]).wanted] == [55]
    pump.play(healthy(0, 60))
    pack_all(each_database)
    assert len(rows(each_database, schema.replays)) == 1 and pump.clips[:60] == before


def test_the_released_database_is_packed_and_exports_what_it_did(recordings, tmp_path):
    shutil.copyfile(recordings / "released" / "abdf60f" / "stapes.db", tmp_path / "stapes.db")
    with Database.open(tmp_path) as database:
        before = stored_clips(database), list(csv_of(database))
        while pack_some(database, max(clip.received_at for clip in before[0]) + DAY):
            pass
        assert blocks(database) and (stored_clips(database), list(csv_of(database))) == before


def test_a_server_packs_by_itself_and_a_kill_meanwhile_loses_and_doubles_nothing(database):
    pump = Machine(database)
    for _ in range(12):
        pump.play(healthy(0, 120) * 4)
    before = pump.clips
    with Server(database.folder) as server:
        wait_until(lambda: blocks(database), "the first block")
        server.kill()
        server.start()
        wait_until(lambda: len(blocks(database)) == 22, "the last full block")
        assert server.post(pump.token, minutely(healthy(0, 120))).json()["duplicates"] == 120
    assert pump.clips == before


def test_a_packed_digest_of_51_bytes_takes_under_110_with_every_index(database):
    pump, chance = Machine(database), random.Random(0)
    pump.play(healthy(0, 50))
    for _ in range(10):
        pump.send(healthy(0, 100), LAST_YEAR + 10 * pump.sent + chance.random(), every=10.001)
    pack_all(database)
    with database.read() as connection:
        theirs = "SELECT name FROM sqlite_schema WHERE tbl_name = 'clip_blocks'"
        size = connection.scalar(text(f"SELECT sum(pgsize - unused) FROM dbstat WHERE name IN ({theirs})"))
        assert size / connection.scalar(select(func.sum(schema.clip_blocks.c.clips))) < 110
