import sqlite3
import time
from contextlib import closing

import pytest

from stapes.codecs.container import Record
from stapes.edge.clock import Clock, moment
from stapes.edge.outbox.database import DiskFullError, Store
from stapes.edge.outbox.queue import ROW_BYTES, QueuedClip, Tally
from stapes.errors import OutputError


def entries(sequences, at=None, size=20):
    return [
        QueuedClip(Record(bytes(size), 2**64 - 1, sequence, None, 0.0, 1.0), at) for sequence in sequences
    ]


def waiting(outbox):
    return list(outbox.oldest(1000, 10**6).values())


def test_a_full_outbox_drops_the_oldest_and_remembers_how_many(open_outbox):
    limit = 5 * (20 + ROW_BYTES)
    open_outbox(limit).add(entries(range(8)))
    outbox = open_outbox(limit)
    assert waiting(outbox) == [entry.record for entry in entries(range(3, 8))]
    assert outbox.tally == Tally(waiting=5, held=0, size=limit, dropped=3)


def test_a_late_receipt_for_dropped_clips_forgets_no_others(open_outbox):
    outbox = open_outbox(2 * (20 + ROW_BYTES))
    outbox.add(entries([0, 1]))
    on_the_way = outbox.oldest(2, 10**6)
    outbox.add(entries([2, 3]))
    outbox.forget(on_the_way)
    assert [record.sequence for record in waiting(outbox)] == [2, 3]


def test_a_batch_is_bounded_in_clips_and_bytes_but_never_empty(open_outbox):
    outbox = open_outbox()
    outbox.add(entries(range(9), size=920))
    assert [len(outbox.oldest(*bounds)) for bounds in [(4, 10**6), (9, 3_000), (9, 1)]] == [4, 3, 1]


def test_a_full_disk_changes_nothing_and_sending_goes_on(open_outbox):
    outbox = open_outbox()
    outbox.add(entries([0]))
    with outbox.store.transaction() as database:
        database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(DiskFullError):
        outbox.add(entries([1]) + entries([2], size=50_000))
    assert outbox.tally.waiting == len(waiting(outbox)) == 1
    outbox.forget(outbox.oldest(1))
    assert outbox.tally == Tally(0, 0, 0, 0)


def test_anothers_clips_are_dated_but_never_dropped_to_make_room(open_outbox):
    limit, clock = 2 * (20 + ROW_BYTES), Clock(lambda: False)
    open_outbox(limit, clock, "a" * 12).add(entries([0, 1], moment()))
    outbox = open_outbox(limit, clock, "b" * 12)
    outbox.add(entries(range(2, 6)))
    clock.tell(time.time())
    outbox.date_clips()
    outbox.adopt(["a" * 12])
    assert [record.sequence for record in waiting(outbox)] == [0, 1, 4, 5]
    assert waiting(outbox)[0].time and outbox.tally.waiting == 4


def test_one_process_has_the_outbox_at_a_time(open_outbox):
    with pytest.raises(OutputError, match="another `stapes sense`"):
        Store(open_outbox().store.path.parent)


@pytest.mark.parametrize("kept", [0, 4096])
def test_a_damaged_outbox_is_set_aside(open_outbox, kept):
    outbox = open_outbox()
    outbox.add(entries(range(99)))
    outbox.store.close()
    path = outbox.store.path
    path.write_bytes(path.read_bytes()[:kept].ljust(path.stat().st_size, b"\xff"))
    outbox = open_outbox()
    outbox.add(entries([7]))
    assert len(waiting(outbox)) == 1 and path.with_name("damaged.sqlite").exists()


def test_an_outbox_of_a_later_release_is_left_alone(open_outbox):
    store = open_outbox().store
    store.close()
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(OutputError, match="later release"):
        open_outbox()


@pytest.mark.parametrize("wrong", [5.0, 1.7e9, 4e9])
def test_clips_are_dated_once_the_time_is_known_but_not_across_a_reboot(open_outbox, wrong):
    earlier_boot, clock = Clock(lambda: False), Clock(lambda: False, lambda: wrong)
    earlier_boot.boot += 1
    open_outbox(clock=earlier_boot).add(entries([0], at=moment()))
    at = moment() - 100
    open_outbox(clock=clock).add(entries([1], at))
    outbox = open_outbox(clock=clock)
    assert [record.time for record in waiting(outbox)] == [None, None]
    clock.tell(time.time())
    outbox.date_clips()
    outbox = open_outbox(clock=Clock(lambda: False, lambda: wrong))  # A restart keeps what was learned.
    outbox.add(entries([2], at))
    true = pytest.approx(at + time.time() - moment(), abs=1)
    assert [record.time for record in waiting(outbox)] == [None, true, true]


def test_a_clock_in_1970_is_never_believed():
    clock = Clock(lambda: True, lambda: 60.0)
    clock.tell(90.0)
    assert clock.offset() is None


def test_a_stamp_made_before_a_jump_keeps_its_moment():
    offset = [50 - moment()]
    clock = Clock(lambda: False, lambda: moment() + offset[0])
    at = moment()
    stamp = at + offset[0]
    offset[0] += 1.7e9
    assert clock.moment_of(stamp) == pytest.approx(at, abs=1)
    assert clock.moment_of(stamp + 1e9) is None
