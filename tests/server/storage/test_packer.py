"""Packing changes nothing that a user can see, but the room that clips take."""

import random
import re
import shutil
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from sqlalchemy import func, select, text, update
from support.brokers import wait_until
from support.serving import (
    DEV_EUI,
    LAST_YEAR,
    Machine,
    Server,
    batch,
    chirpstack,
    dead,
    faulty,
    healthy,
    minutely,
    pack_all,
    rows,
    stored_clips,
    take_uplink,
)
from support.viewing import logged_in

from stapes.codecs.container import Record, to_bytes
from stapes.server.admin import actions, manage
from stapes.server.db import clip_search, prepared, schema
from stapes.server.db.blocks.grouping import PERIOD, Key
from stapes.server.db.blocks.packing import pack, unpack
from stapes.server.db.clip_search import ClipFilter, clip_by_id, find_clips, place_of
from stapes.server.db.database import Database
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.export import csv_of, records_of
from stapes.server.ingest import store
from stapes.server.storage.packer import pack_some
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.retention import Loss, Retention, loss_from, set_retention
from stapes.util.units import DAY

pytestmark = pytest.mark.slow


def send(machine, records):
    reply = store.take_packets(machine.database, machine.id, to_bytes(records))
    machine.scorer.drain()
    return reply.stored, reply.duplicates, reply.rejected


def tangled(database):
    """A pump that learns, stops and fails. A second stream overlaps it, out of order and with equal times."""
    pump, neighbour, chance = Machine(database), Machine(database, "fan"), random.Random(0)
    for packets in (healthy(0, 120), dead(10), healthy(0, 120), healthy(0, 40), faulty(12)):
        pump.play(packets)
        neighbour.play(healthy(0, 9))
    late = [
        Record(packet, 2**64 - 1, 250 + n, LAST_YEAR + 600 * chance.randrange(25), 0, 2)
        for n, packet in enumerate(healthy(0, 60))
    ]
    send(pump, chance.sample(late, len(late)))
    return pump


def blocks(database):
    return rows(database, schema.clip_blocks)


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


def test_every_search_finds_the_same_before_and_after(each_database, monkeypatch):
    monkeypatch.setattr(clip_search, "_FIRST_BLOCKS", 1)
    pump, chance = tangled(each_database), random.Random(1)
    every = pump.clips
    scored = [clip for clip in every if clip.score is not None]

    def perhaps(value):
        return value if chance.random() < 0.3 else None

    searches = []
    for _ in range(80):
        since, until = sorted(clip.time for clip in chance.sample(every, 2))
        low, high = sorted(clip.score for clip in chance.sample(scored, 2))
        verdicts = chance.sample([None, *ClipVerdict], 3)
        chosen = ClipFilter(*map(perhaps, (since, until, since + 2, low, high, verdicts)))
        order = chance.choice(["newest", "oldest", "score"])
        after = perhaps(place_of(order)(chance.choice(scored)))
        searches.append((chance.choice([1, 5, 50, 500]), chosen, order, after))

    def found():
        with each_database.read() as connection:
            return [find_clips(connection, pump.id, *search) for search in searches]

    before = found()
    pack_all(each_database)
    assert found() == before and sum(map(bool, before)) > 60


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


def test_retention_deletes_just_the_old_part_of_a_block_and_remembers_it(each_database):
    pump = Machine(each_database)
    pump.play(healthy(0, 120) * 3)
    old = schema.clips.c.sequence < 300
    with each_database.write() as connection:
        connection.execute(update(schema.clips).where(old).values(received_at=time.time() - 40 * DAY))
    young = pump.clips[300:]
    pack_all(each_database)
    with each_database.read() as connection:
        assert loss_from(connection, Retention(30), time.time()) == Loss(300, 0, False)
    pruned(each_database)
    assert pump.clips == young
    again = batch(healthy(0, 120) * 3, began=LAST_YEAR, every=60)
    assert store.take_packets(each_database, pump.id, again).duplicates == 360


def pruned(database, days=30, later=0):
    set_retention(database, Retention(days))
    pruner = Pruner(database)
    while pruner.step(time.time() + later):
        pass


def test_deleted_frames_are_remembered_in_a_row_for_each_period(each_database):
    """A row for each frame would take as much room as its deletion frees."""
    pump, border = Machine(each_database, dev_eui=DEV_EUI, fport=2), LAST_YEAR // PERIOD * PERIOD

    def uplink(n, later=0):
        when = datetime.fromtimestamp(border + 180 * (n - 12) + 1 + later, UTC).isoformat()
        return take_uplink(each_database, chirpstack(healthy(0, 120)[n], n, when=when))

    assert sum(uplink(n).stored for n in range(30) if n != 20) == 29
    pump.scorer.drain()
    with each_database.write() as connection:
        first = update(schema.clips).where(schema.clips.c.sequence < 18)
        connection.execute(first.values(received_at=time.time() - 40 * DAY))
    pack_all(each_database)
    pruned(each_database)
    assert len(pump.clips) == 11
    pruned(each_database, later=40 * DAY)
    assert not pump.clips and not rows(each_database, schema.deleted_clips)
    assert [len(row.identities) for row in rows(each_database, schema.deleted_frames)] == [13 * 12, 16 * 12]
    assert [uplink(n).stored for n in range(31)] == [n in (20, 30) for n in range(31)]
    assert uplink(12, later=5).duplicates == uplink(29, later=5).duplicates == 1


def test_retention_comes_back_for_a_young_clip_that_leaves_its_block(database):
    """Its id is below that of an older clip, as when a frame was held back."""
    pump, late = Machine(database), Machine(database, "late")
    pump.play(healthy(0, 20))
    late.play(healthy(0, 1))
    pump.play(healthy(0, 1))
    with database.write() as connection:
        its = update(schema.clips).where(schema.clips.c.sensor_id == late.id)
        connection.execute(its.values(received_at=time.time() - 40 * DAY))
    pack_all(database)
    pruned(database)
    with database.write() as connection:
        unpack(connection, Key.in_stream(pump.id, 1, 0))
    while Pruner(database).step(time.time() + 40 * DAY):
        pass
    assert not stored_clips(database)


@pytest.mark.parametrize("work", ["packing", "retention", "rescoring"])
def test_a_damaged_block_is_set_aside_and_holds_up_nothing(each_database, work, caplog):
    pump = Machine(each_database)
    pump.play(healthy(0, 100) * 3)
    pack_all(each_database)
    with each_database.write() as connection:
        last = update(schema.clip_blocks).where(schema.clip_blocks.c.number == 1)
        connection.execute(last.values(data=b"\x93\x01 rotten"))
    pump.play(healthy(0, 20))
    if work == "packing":
        pack_all(each_database)
    elif work == "retention":
        pruned(each_database, later=40 * DAY)
    else:
        actions.score_again(each_database, pump.id)
        pump.scorer.drain()
        assert pump.row.rescoring is None
    expected = [] if work == "retention" else [*range(256), *range(299, 320)]
    assert [clip.sequence for clip in pump.clips] == expected
    assert "damaged" in caplog.text
    if work != "retention":
        assert [row.data for row in rows(each_database, schema.set_aside)] == [b"\x93\x01 rotten"]


def test_removing_a_sensor_takes_its_blocks(each_database):
    pump = tangled(each_database)
    pack_all(each_database)
    manage.remove_sensor(each_database, pump.id)
    assert {block.sensor_id for block in blocks(each_database)} == {pump.id + 1}


def test_readers_and_senders_see_each_clip_once_while_clips_move(each_database):
    pump = Machine(each_database)
    pump.play(healthy(0, 100))
    key, before, done = Key.in_stream(pump.id, 1, 0), pump.clips, threading.Event()

    def move():
        while not done.wait(0.002):
            for change in (pack, unpack):
                with each_database.write() as connection:
                    change(connection, key)

    mover = threading.Thread(target=move)
    mover.start()
    try:
        for _ in range(15):
            assert pump.clips == before
            again = batch(healthy(0, 3), began=LAST_YEAR, every=60)
            assert store.take_packets(each_database, pump.id, again).duplicates == 3
    finally:
        done.set()
        mover.join()
    assert rows(each_database, schema.contacts)[0].packings > 4


def test_a_search_ends_though_clips_move_during_its_every_try(each_database, monkeypatch):
    """As they do for hours while a large database is first packed, or a sensor is scored again."""
    pump = Machine(each_database)
    pump.play(healthy(0, 100))
    key, before, listed = Key.in_stream(pump.id, 1, 0), pump.clips, clip_search._listed
    pack_all(each_database)
    changes = [unpack, pack] * 3

    def moving(*arguments):
        with each_database.write() as connection:
            changes.pop(0)(connection, key)
        return listed(*arguments)

    monkeypatch.setattr(clip_search, "_listed", moving)
    assert pump.clips == before and len(changes) == 4


@pytest.mark.parametrize("chosen", [ClipFilter(label=""), ClipFilter(source=""), ClipFilter(alarm=0)])
def test_a_filter_that_no_row_fits_finds_no_packed_clip(database, chosen):
    pump = Machine(database)
    pump.play(healthy(0, 20))
    pack_all(database)
    with database.read() as connection:
        assert find_clips(connection, pump.id, 5, chosen) == []


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_sqlite_reads_blocks_in_the_order_of_an_index(database, monkeypatch, order):
    """Or else each piece of an export would read and sort all the blocks that follow it."""
    pump, plans, executed = Machine(database), [], prepared.executed
    pump.play(healthy(0, 20))
    pack_all(database)

    def explaining(connection, sql, values):
        plans.extend(row[-1] for row in executed(connection, f"EXPLAIN QUERY PLAN {sql}", values))
        return executed(connection, sql, values)

    monkeypatch.setattr(prepared, "executed", explaining)
    with database.read() as connection:
        for chosen in (ClipFilter(), ClipFilter(since=1), ClipFilter(until=2e9), ClipFilter(1, 2e9)):
            for after in (None, (LAST_YEAR + 300, 0)):
                assert find_clips(connection, pump.id, 5, chosen, order, after)
    assert any("clip_blocks" in plan for plan in plans) and "USE TEMP B-TREE FOR ORDER BY" not in plans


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
