import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stapes.server.db.blocks import encoding
from stapes.server.db.blocks.encoding import decoded, encoded
from stapes.server.db.schema import clips
from stapes.server.errors import ServerError
from stapes.tasks.monitor import Severity

REAL = st.floats(allow_nan=False)
FIELDS = st.fixed_dictionaries(
    {
        "id": st.integers(1, 2**63 - 1),
        "stream": st.integers(-(2**63), 2**63 - 1),
        "sequence": st.integers(0, 2**32 - 1),
        **dict.fromkeys(["time", "start", "received_at"], REAL),
        **dict.fromkeys(["sensor_time", "score", "trend"], st.none() | REAL),
        "reason": st.none() | st.text(),
        "severity": st.none() | st.sampled_from(Severity),
        "packet": st.binary(min_size=1, max_size=222),
    }
)


def clip(**fields):
    whole = dict.fromkeys(clips.c.keys()) | fields | {"bytes": len(fields["packet"]), "pending": False}
    return encoding._as_clip(whole.values())


SAMPLE = [
    clip(
        id=7 + 3 * n, time=1.7e9 + 10.25 * n, level=-30.5 + n, severity=Severity.NOTICE, packet=bytes([n] * 3)
    )
    for n in range(3)
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(FIELDS, min_size=1, max_size=6))
def test_a_block_gives_back_every_value(rows):
    some = [clip(**fields) for fields in rows]
    back = decoded(encoded(some))
    assert back == some
    assert [list(map(type, each)) for each in back] == [list(map(type, each)) for each in some]


def test_a_stored_block_of_version_1_opens():
    stored = bytes.fromhex(
        "9301c46d785e9bcadcbc34a9b224b5987979416a5e4a665efaa115c5a965a945992595cbf2f24b3293531b97e6000572"
        "269f3e60d7c00002a70fd8c218361046d3a2cc94c53699164b4a32735317dba4591c31606766064be1001326383031fd"
        "6160086160b8c9c0e0c8c000000516263dc409000000010101020202"
    )
    assert decoded(stored) == SAMPLE


def test_a_later_version_is_refused_by_name():
    with pytest.raises(ServerError, match="version 2: upgrade"):
        decoded(msgspec.msgpack.encode([2, {"other": "layout"}]))


def test_a_damaged_block_gives_an_error_or_its_columns_unchanged():
    whole, chance, refused = encoded(SAMPLE), random.Random(0), 0
    for _ in range(1_000):
        data = bytearray(whole[: chance.choice([None, None, chance.randrange(1, len(whole))])])
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            assert [each[:-1] for each in decoded(bytes(data))] == [each[:-1] for each in SAMPLE]
        except ServerError:
            refused += 1
    assert refused > 800
