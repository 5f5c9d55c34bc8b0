"""Deleting packed clips."""

import time
from datetime import UTC, datetime

import pytest
from sqlalchemy import update
from support.packing import blocks, tangled
from support.serving import (
    DEV_EUI,
    LAST_YEAR,
    Machine,
    batch,
    chirpstack,
    healthy,
    pack_all,
    rows,
    stored_clips,
    take_uplink,
)

from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.db.blocks.grouping import PERIOD, Key
from stapes.server.db.blocks.packing import unpack
from stapes.server.ingest import store
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.retention import Loss, Retention, loss_from, set_retention
from stapes.util.units import DAY

pytestmark = pytest.mark.slow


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
