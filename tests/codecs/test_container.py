import io
import zlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.codecs.container import SIGNATURE, Damage, Record, pack_record, read_records, scan, to_bytes
from stapes.errors import PacketError

RECORDS = [Record(bytes([1, n]) * 9, 7, n, None, 10.0 * n, 10.0) for n in range(4)]
FILE = to_bytes(RECORDS)
RECORD_BYTES = 43 + 18

records = st.builds(
    Record,
    st.binary(min_size=1, max_size=80),
    st.integers(0, 2**64 - 1),
    st.integers(0, 2**32 - 1),
    st.none() | st.integers(0, 2**47).map(lambda count: count / 1e3),
    st.integers(0, 2**48 - 1).map(lambda count: count / 1e6),
    st.integers(1, 2**32 - 1).map(lambda count: count / 1e6),
)


def sorted_out(source):
    items = list(scan(source))
    return [i for i in items if isinstance(i, Record)], [i for i in items if isinstance(i, Damage)]


def test_the_bytes_of_the_specification_are_pinned():
    first = Record(b"\xff\x01\x01xA", 0x0123456789ABCDEF, 0, 1_700_000_000.5, 0.0, 10.0)
    second = Record(b"\xff\x01\x01xB", 0x0123456789ABCDEF, 1, None, 10.0, 2.75)
    pinned = bytes.fromhex(
        "89535450 01"
        "d31e 01 00000005 0123456789abcdef 00000000 018bcfe569f4 000000000000 00989680 5305bf3b b61837bb"
        "ff01017841"
        "d31e 00 00000005 0123456789abcdef 00000001 ffffffffffff 000000989680 0029f630 ca0cee81 f4f0e96d"
        "ff01017842"
    )
    assert to_bytes([first, second]) == pinned
    assert list(read_records(pinned)) == [first, second]


@given(st.lists(records, min_size=1, max_size=4), st.lists(records, max_size=4), records)
def test_files_that_are_joined_or_appended_to_read_as_one(first, second, third):
    data = to_bytes(first) + to_bytes(second) + pack_record(third)
    assert list(read_records(data)) == [*first, *second, third]


@given(records)
def test_a_file_of_one_packet_adds_48_bytes(record):
    assert len(to_bytes([record])) == len(record.packet) + 48


def test_a_stream_that_gives_a_few_bytes_at_a_time_reads_the_same():
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(3)

    damaged = FILE[:70] + b"\xd3\x1e\xd3" + FILE[90:]
    assert list(scan(Trickle(damaged))) == list(scan(damaged))


def test_any_changed_byte_is_noticed_and_costs_at_most_its_own_record():
    for place in range(len(FILE)):
        data = bytearray(FILE)
        data[place] ^= 0x10
        intact, (damage,) = sorted_out(data)
        assert intact == [r for r in RECORDS if r.sequence != (place - len(SIGNATURE)) // RECORD_BYTES]
        assert damage.start <= place < damage.end


def test_any_truncation_is_noticed_and_spares_a_file_joined_after_it():
    other = replace(RECORDS[0], stream=8)
    for length in range(len(SIGNATURE) + 1, len(FILE)):
        whole = RECORDS[: (length - len(SIGNATURE)) // RECORD_BYTES]
        for tail, more in [(b"", []), (to_bytes([other]), [other])]:
            intact, damage = sorted_out(FILE[:length] + tail)
            assert intact == whole + more
            assert damage


def test_the_intact_records_come_before_the_error_that_names_the_rest():
    data = bytearray(FILE)
    data[len(SIGNATURE) + 2 * RECORD_BYTES - 1] ^= 1
    read = []
    with pytest.raises(PacketError, match=r"bytes 66 to 126: packet 1 of stream 0+7 fails its checksum"):
        for record in read_records(data):
            read.append(record.sequence)
    assert read == [0, 2, 3]


def test_a_record_that_was_taken_out_is_missed():
    intact, (damage,) = sorted_out(FILE[:66] + FILE[127:])
    assert len(intact) == 3
    assert "after packet 0" in damage.cause


@given(st.lists(st.binary(max_size=60) | st.sampled_from([b"\xd3\x1e", FILE[5:48]]), min_size=5, max_size=5))
def test_no_bytes_between_records_hide_them(junk):
    data = b"".join(piece + pack_record(record) for piece, record in zip(junk, RECORDS, strict=False))
    assert sorted_out(data + junk[-1])[0] == RECORDS


@pytest.mark.parametrize("distance", [65_534, 65_535, 65_536, 65_537, 65_538, 200_000])
def test_a_record_is_found_after_long_damage(distance):
    assert sorted_out(bytes(distance) + FILE[5:])[0] == RECORDS


def test_heads_that_all_claim_long_packets_cost_linear_work(monkeypatch):
    head = pack_record(replace(RECORDS[0], packet=bytes(40_000)))[:43]
    data, summed, crc32 = head * 2_000 + FILE, [], zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda content: summed.append(len(content)) or crc32(content))
    assert sorted_out(data)[0] == RECORDS
    assert sum(summed) < 6 * len(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no packets"),
        (SIGNATURE, "no packets"),
        (b"RIFF" * 30, "not the start"),
        (b"\x89STP\2x", "later"),
    ],
)
def test_a_file_without_packets_is_refused_with_the_cause(data, cause):
    with pytest.raises(PacketError, match=cause):
        list(read_records(data))


@pytest.mark.parametrize(
    "change",
    [{"packet": b""}, {"stream": -1}, {"sequence": 2**32}, {"time": 1e12}, {"start": -1}, {"seconds": 0}],
)
def test_a_record_out_of_range_is_not_written(change):
    with pytest.raises(PacketError):
        pack_record(replace(RECORDS[0], **change))
