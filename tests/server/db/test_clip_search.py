"""A search finds the same among rows and packed clips."""

import random
import threading

import pytest
from support.packing import tangled
from support.serving import (
    LAST_YEAR,
    Machine,
    batch,
    healthy,
    pack_all,
    rows,
)

from stapes.server.db import clip_search, prepared, schema
from stapes.server.db.blocks.grouping import Key
from stapes.server.db.blocks.packing import pack, unpack
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import find_clips, sort_key
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.ingest import store

pytestmark = pytest.mark.slow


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
        after = perhaps(sort_key(order)(chance.choice(scored)))
        searches.append((chance.choice([1, 5, 50, 500]), chosen, order, after))

    def found():
        with each_database.read() as connection:
            return [find_clips(connection, pump.id, *search) for search in searches]

    before = found()
    pack_all(each_database)
    assert found() == before and sum(map(bool, before)) > 60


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
    assert any("clip_blocks" in plan for plan in plans) and not any("TEMP B-TREE" in plan for plan in plans)
