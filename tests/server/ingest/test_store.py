import time

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.serving import SECONDS, Machine, batch, healthy, rows

import stapes
from stapes.codecs.container import Record, read_records, to_bytes
from stapes.protocol import MAX_RECORDS, ProtocolError
from stapes.server.admin import housekeeping
from stapes.server.db import schema
from stapes.server.errors import TooLargeError
from stapes.server.fleet.sensor import try_to_claim
from stapes.server.ingest import set_aside, store

LAST_YEAR = round(time.time()) - 365 * 86_400


def counts(machine, body):
    reply = store.take_packets(machine.database, machine.id, body)
    return reply.stored, reply.duplicates, reply.rejected


def test_a_packet_sent_twice_is_stored_once_as_it_came(each_database):
    machine, body = Machine(each_database), batch(healthy(0, 3), stream=2**64 - 1, first=2**20)
    assert counts(machine, body + body) == (3, 3, 0)
    assert counts(machine, body) == (0, 3, 0)
    assert [clip.packet for clip in machine.clips] == healthy(0, 3)
    assert counts(Machine(each_database, "another"), body) == (3, 0, 0)


def test_other_bytes_under_a_known_identity_are_set_aside(each_database):
    machine, other = Machine(each_database), batch(healthy(1, 2))
    assert counts(machine, batch(healthy(0, 1)) + other) == (1, 0, 1)
    assert counts(machine, other) == (0, 0, 1)
    (kept,) = rows(each_database, schema.set_aside)
    assert "same stream and sequence" in kept.reason
    assert [record.packet for record in read_records(kept.data)] == healthy(1, 2)


def test_bad_records_are_set_aside_and_hold_up_nothing(each_database):
    machine = Machine(each_database)
    body = bytearray(batch([*healthy(0, 2), b"\x00no packet", b"\xff\x01\x02\x00\xff!", *healthy(2, 4)]))
    body[-1] ^= 1
    assert counts(machine, bytes(body)) == (3, 0, 3)
    reasons = [row.reason for row in rows(each_database, schema.set_aside)]
    assert "first byte is 0x00" in reasons[0] and "not installed" in reasons[1] and "checksum" in reasons[2]


def test_a_body_that_is_no_stapes_file_is_refused_with_the_cause(database):
    with pytest.raises(ProtocolError, match="stapes encode"):
        counts(Machine(database), b"RIFF....WAVEfmt ")
    assert rows(database, schema.set_aside) == []


@pytest.mark.parametrize("kind", ["packets", "replay"])
def test_a_recording_behind_a_record_is_not_kept(each_database, kind):
    machine = Machine(each_database)
    store.take(each_database, machine.id, kind, batch(healthy(0, 1)) + b"RIFF" + bytes(99_996))
    (kept,) = rows(each_database, schema.set_aside, schema.set_aside.c.reason.contains("100,000 bytes"))
    assert kept.data == b"RIFF" + bytes(1_020)


def test_what_is_set_aside_never_outgrows_its_bytes(each_database, monkeypatch):
    monkeypatch.setattr(set_aside, "MOST_BYTES", 25_000)
    other, machine = Machine(each_database, "other"), Machine(each_database)
    counts(other, batch([b"\x00"]))
    for last in b"abcd":
        counts(machine, batch([bytes(10_000) + bytes([last])]))
    assert [row.data[-1:] for row in rows(each_database, schema.set_aside)] == [b"\x00", b"c", b"d"]


def test_a_small_packet_cannot_ask_for_a_long_decoding(database):
    long = stapes.encode(np.zeros(200 * 2_000), 2_000, "mel:100")
    dense = b"\x04" + (768_000).to_bytes(4, "little") + (59_000_000).to_bytes(4, "little") + bytes(9)
    assert counts(Machine(database), batch([long, dense])) == (0, 0, 2)
    assert all("up to" in row.reason for row in rows(database, schema.set_aside))


@pytest.mark.parametrize(
    "body", [lambda: batch([b"\x00"] * (MAX_RECORDS + 1)), lambda: b"\xd3\x1e" * 500_000]
)
def test_too_many_records_are_refused_whole(database, body):
    with pytest.raises(TooLargeError):
        counts(Machine(database), body())
    assert rows(database, schema.set_aside) == []


@pytest.mark.parametrize("began", [None, 12.0, time.time() + 86_400], ids=["none", "1970", "tomorrow"])
def test_clips_without_a_credible_time_end_at_their_arrival(database, began):
    machine = Machine(database)
    with database.write() as connection:
        connection.execute(schema.sensors.update().values(created_at=LAST_YEAR))
    machine.send(healthy(0, 3), began, score=False)
    assert [clip.received_at - clip.time for clip in machine.clips] == pytest.approx([6, 4, 2])
    assert machine.clips[0].sensor_time == pytest.approx(began)


def test_old_recordings_keep_their_times_and_are_taken_in_that_order(database):
    machine = Machine(database)
    counts(machine, to_bytes(Record(healthy(0, 1)[0], at, 0, LAST_YEAR - at, 0, SECONDS) for at in range(3)))
    assert [clip.time - LAST_YEAR for clip in machine.clips] == [-2, -1, 0]


def test_a_location_goes_with_its_clips(database):
    machine = Machine(database, kind="phone")
    store.take_packets(database, machine.id, batch(healthy(0, 1)), (52.5, 13.4))
    assert (machine.clips[0].latitude, machine.clips[0].longitude) == (52.5, 13.4)


def test_ingest_does_not_wait_for_a_sensor_that_is_being_scored(each_database):
    machine = Machine(each_database)
    with each_database.read() as scoring:
        assert try_to_claim(scoring, [machine.id])
        assert counts(machine, batch([*healthy(0, 2), b"\x00"])) == (2, 0, 1)


def test_only_the_newest_set_aside_records_are_kept(each_database, monkeypatch):
    monkeypatch.setattr(set_aside, "MOST_ROWS", 2)
    counts(Machine(each_database), batch([b"\x00a", b"\x00b", b"\x00c"]))
    housekeeping.tidy_up(each_database, time.time())
    assert [row.data[-1:] for row in rows(each_database, schema.set_aside)] == [b"b", b"c"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    packets=st.lists(
        st.builds(lambda kind, rest: bytes([kind]) + rest, st.integers(0, 5), st.binary(max_size=60))
    ),
    stream=st.integers(0, 2**64 - 1),
)
def test_any_packets_are_counted_once_and_leave_nothing_pending(database, packets, stream, caplog):
    machine = Machine(database, f"pump {len(rows(database, schema.sensors))}")
    assert sum(counts(machine, batch(packets, stream=stream))) == len(packets)
    machine.scorer.drain()
    assert all(clip.verdict and not clip.pending for clip in machine.clips)
    assert not caplog.records


def test_undated_recordings_posted_in_a_row_keep_their_order_and_follow_their_sensor(each_database):
    added, machine = time.time(), Machine(each_database)
    packet = healthy(0, 1)[0]

    def recording(stream, count):
        return [Record(packet, stream, index, None, index * SECONDS, SECONDS) for index in range(count)]

    for records in (recording(1, 30), recording(2, 1), recording(3, 50) + recording(4, 5)):
        counts(machine, to_bytes(records))
    times = [added, *(clip.time for clip in sorted(machine.clips, key=lambda clip: clip.id)), time.time()]
    assert len(times) == 88 and times == sorted(set(times))
