"""pinned.weights is made by hand: its encoder takes means of 8 samples, and its decoder repeats them."""

import json
import struct
import tracemalloc
from pathlib import Path

import brotli
import numpy as np
import pytest
import zstandard
from conformance.reference_twostage_decoder import latent_of, range_values
from hypothesis import given
from hypothesis import strategies as st

from stapes.archive import Archive
from stapes.codecs.registry import make_codec
from stapes.codecs.twostage.brotli_zstd import Dictionary
from stapes.codecs.twostage.lossless import MAX_VALUE, compress, decompress
from stapes.errors import ModelError, PacketError
from stapes.signal.rungs import Waveform

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
WEIGHTS = Archive.load(Path(__file__).with_name("pinned.weights"))
PACKETS = {spec: bytes.fromhex(packet) for spec, packet in VECTORS["packets"].items()}
SHARED = Dictionary.of(bytes(range(40)) * 3)
BACKENDS = [("range", None), ("brotli", None), ("brotli", SHARED), ("zstd", None), ("zstd", SHARED)]

blocks = st.lists(
    st.integers(-3, 3) | st.integers(-300, 300) | st.integers(-MAX_VALUE, MAX_VALUE), min_size=1
)


@pytest.fixture(scope="module")
def codec():
    return make_codec("twostage", WEIGHTS)


def test_the_range_coder_writes_the_pinned_stream():
    assert compress(np.array(VECTORS["values"]), "range").hex() == VECTORS["stream"]


@pytest.mark.parametrize("spec", PACKETS)
def test_a_pinned_packet_decodes_as_the_docs_say(codec, spec):
    packet = PACKETS[spec]
    latent = latent_of(packet, *(WEIGHTS.arrays[name].tobytes() for name in ("dictionary", "primer")))
    assert codec.description_of(codec.body(packet)) == spec
    np.testing.assert_allclose(codec.features(packet).values, latent, atol=1e-6)
    sound = codec.decode(packet).samples
    expected = np.repeat(latent, 8)[40 : 40 + len(sound)] * 2 ** (
        int.from_bytes(packet[11:12], signed=True) / 4
    )
    np.testing.assert_allclose(sound, expected, atol=1e-3)
    assert sound.std() == pytest.approx(0.1 / 2**0.5, rel=0.2)


def test_weights_of_this_version_hear_a_clip_at_an_rms_of_a_32nd():
    """Stored weights learned at this level, and their steps are set against it."""
    packet = make_codec("twostage:16", WEIGHTS).encode(
        Waveform(np.tile(np.float32([0.25, -0.25]), 2205), 22_050)
    )
    assert struct.unpack_from("<b", packet, 11) == (4 * 3,)


def test_a_pinned_packet_with_an_offset_decodes_as_the_docs_say(codec):
    packet = bytes.fromhex(VECTORS["with_offset"])
    gain, offset = struct.unpack_from("<b4xf", packet, 11)
    expected = np.repeat(latent_of(packet, b"", b""), 8)[40:][:2205] * 2 ** (gain / 4) + offset
    np.testing.assert_allclose(codec.decode(packet).samples, expected, atol=1e-6)
    assert (expected.mean(), expected.std()) == pytest.approx((-0.25, 0.001 / 2**0.5), rel=0.1)
    for wrong in (np.nan, np.inf, 1001):
        with pytest.raises(PacketError, match="header"):
            codec.decode(packet[:16] + struct.pack("<f", wrong) + packet[20:])
    for length in range(1, 22):
        with pytest.raises(PacketError):
            codec.decode(packet[:length])


@given(blocks)
def test_a_decoder_written_from_the_docs_reads_the_range_coder(block):
    assert range_values(compress(np.array([block, block]), "range"), 2, len(block)) == 2 * block


@given(blocks, st.sampled_from(BACKENDS))
def test_every_back_end_is_lossless_and_notices_a_cut_or_an_addition(block, backend):
    values = np.array([block, block[::-1]])
    stream = compress(values, *backend)
    np.testing.assert_array_equal(decompress(stream, values.shape, *backend), values)
    for wrong in (stream[:-1], stream + b"\0\0"):
        with pytest.raises(PacketError):
            decompress(wrong, values.shape, *backend)


@pytest.mark.parametrize("backend", ["brotli", "zstd"])
def test_a_dictionary_shortens_what_resembles_it(backend):
    values = np.random.default_rng(0).integers(0, 100, (1, 500))
    shared = Dictionary.of((2 * values).astype(np.uint8).tobytes())
    assert len(compress(values, backend, shared)) < 30 < 400 < len(compress(values, backend))


def test_a_brotli_that_would_disagree_with_the_primer_writes_nothing():
    with pytest.raises(ModelError, match="leave out"):
        compress(np.zeros((1, 9), int), "brotli", SHARED._replace(primer=b"other"))


@pytest.mark.parametrize(
    ("backend", "pack"),
    [
        ("brotli", lambda data: brotli.compress(data, quality=1)),
        ("zstd", zstandard.ZstdCompressor(write_content_size=True).compress),
        ("zstd", zstandard.ZstdCompressor(write_content_size=False).compress),
    ],
)
def test_a_decompression_bomb_is_refused_without_being_unpacked(backend, pack):
    bomb = pack(bytes(30_000_000))
    tracemalloc.start()
    with pytest.raises(PacketError):
        decompress(bomb, (1, 2751), backend, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize("spec", PACKETS)
def test_a_damaged_packet_gives_finite_sound_or_a_packet_error(codec, spec):
    rng, refused = np.random.default_rng(0), 0
    for place in [*range(9, 16), *rng.integers(16, len(PACKETS[spec]), 30), 1, 2, 3, 4, 5, 8]:
        damaged = bytearray(PACKETS[spec])
        damaged[place] ^= rng.integers(1, 256)
        try:
            assert np.isfinite(codec.decode(bytes(damaged)).samples).all()
        except PacketError:
            refused += 1
    assert refused
    for length in range(1, 20):
        with pytest.raises(PacketError):
            codec.decode(PACKETS[spec][:length])
