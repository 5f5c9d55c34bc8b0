import json
from pathlib import Path

import numpy as np
import pytest
from conformance.reference_mel_decoder import MelDecoder
from hypothesis import given, settings
from hypothesis import strategies as st

from stapes.codecs import _entropy
from stapes.codecs.mel import MelCodec

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def decoded(packet):
    """The header, the level, each block's size and step, and the values, from the package's C."""
    header = _entropy.mel_header(packet[1:])
    level, table, values = _entropy.mel_decode(packet[1:])
    blocks, start = [], 0
    while start <= header[0] // 20:
        size, silent, step = table[3 * start : 3 * start + 3]
        blocks.append([size, None if silent else step])
        start += 1 << size
    return (
        list(header),
        level / 2 - 130,
        blocks,
        np.frombuffer(values, np.int32).reshape(-1, header[2])[:start],
    )


def assert_decoders_agree(packet):
    header, level, blocks, values = decoded(packet)
    reference = MelDecoder(packet)
    assert header == [reference.milliseconds, reference.bandwidth, reference.bands, reference.bitrate]
    assert level == reference.level
    assert blocks == [[size, step] for size, step, _ in reference.blocks]
    assert values.tolist() == [row for _, _, rows in reference.blocks for row in rows]
    return reference


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_pinned_packets_decode_as_they_always_have(vector):
    packet = bytes.fromhex(vector["packet"])
    header, level, blocks, values = decoded(packet)
    assert (header, level, blocks) == (vector["header"], vector["level"], vector["blocks"])
    assert [[*at, values[*at]] for at in np.argwhere(values).tolist()] == vector["row_column_value"]
    db = MelCodec().decode(packet).db
    for band, frame, expected in vector["band_frame_db"]:
        assert db[band, frame] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_a_decoder_written_from_the_docs_reads_the_pinned_packets(vector):
    packet = bytes.fromhex(vector["packet"])
    assert np.abs(assert_decoders_agree(packet).db() - MelCodec().decode(packet).db).max() < 0.02


@settings(max_examples=25)
@given(st.integers(100, 3000), st.integers(1, 64), st.integers(0, 511), st.integers(0, 1000))
def test_both_decoders_read_wild_streams_alike(milliseconds, bands, level, seed):
    random = np.random.default_rng(seed)
    rows = (milliseconds // 20 // 64 + 1) * 64
    blocks = random.integers([2, -4, 0], [7, 2, 64], (rows, 3)).clip(0).astype(np.uint8)
    values = random.choice([0, 1, -1], (rows, bands), p=[0.9, 0.05, 0.05]) << random.integers(
        8, 24, (rows, bands)
    )
    values, output = values.astype(np.int32), bytearray(1 << 16)
    length = _entropy.mel_encode((milliseconds, 9000, bands, 450), level, 0, blocks, values, output)
    packet = b"\x02" + bytes(output[:length])
    assert_decoders_agree(packet)
    got = decoded(packet)[3]
    assert np.array_equal(got, values[: len(got)])
    assert np.isfinite(MelCodec().decode(packet).db).all()


def test_the_binding_refuses_buffers_that_do_not_fit():
    blocks, values = np.zeros((64, 3), np.uint8), np.zeros((64, 64), np.int32)
    with pytest.raises(ValueError, match="do not fit"):
        _entropy.mel_encode((5000, 8000, 64, 400), 0, 0, blocks, values, bytearray(9))
    with pytest.raises(ValueError, match="out of range"):
        _entropy.mel_encode((1000, 8000, 65, 400), 0, 0, blocks, values, bytearray(9))
