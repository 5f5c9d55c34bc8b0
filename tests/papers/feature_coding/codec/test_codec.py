import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.codecs.fcm import FcmCodec
from stapes.codecs.fcm import weights as weights_module
from stapes.codecs.fcm.packet import Body
from stapes.codecs.fcm.packing import pack, tile_grid, unpack
from stapes.codecs.video import has_encoder
from stapes.errors import MissingDependencyError, ModelError, PacketError
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import FLOOR_DB, Waveform
from stapes.signal.spectrum import log_mel


@pytest.fixture(scope="module")
def codec(weights):
    return FcmCodec(20, weights)


@pytest.fixture(scope="module")
def packet(codec, machine):
    return codec.encode(machine(1.0))


def with_inner(weights, inner):
    return replace(weights, facts={**weights.facts, "inner": inner})


@pytest.mark.parametrize("inner", ["hevc", "vvc"])
def test_qp_trades_rate_for_quality_on_an_unseen_clip(weights, machine, inner):
    if not has_encoder(inner):
        pytest.skip(f"no {inner} encoder")
    sound = machine()
    source = log_mel(sound, PAPER_GRID).db
    sizes, errors = [], []
    for qp in (20, 30, 45):
        codec = FcmCodec(qp, with_inner(weights, inner))
        packet = codec.encode(sound)
        assert codec.description == f"fcm:{qp} ({inner.upper()})"
        assert FcmCodec.description_of(FcmCodec.body(packet)) == codec.description
        sizes.append(len(packet))
        errors.append(np.sqrt(np.mean((codec.decode(packet).db - source) ** 2)))
    assert sizes[0] > sizes[1] > sizes[2]
    assert errors[0] < errors[1] < errors[2]
    assert errors[0] < 0.6 * source.std()


def test_levels_are_absolute(codec, machine):
    loud = machine()
    quiet = Waveform(loud.samples / 10, loud.rate)
    difference = codec.decode(codec.encode(loud)).db - codec.decode(codec.encode(quiet)).db
    assert difference.mean() == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize(
    ("seconds", "rate"), [(0.1, 8_000), (2.016, 16_000), (2.048, 16_000), (2.75, 44_100)]
)
def test_any_length_and_rate_comes_back_described(codec, machine, seconds, rate):
    packet = codec.encode(machine(seconds, rate=rate))
    heard, features = codec.decode(packet), codec.features(packet)
    frames = PAPER_GRID.frames(seconds)
    assert heard.db.shape == (128, frames)
    assert heard.bandwidth == min(rate / 2, 8000)
    assert heard.seconds == features.seconds == FcmCodec.seconds(FcmCodec.body(packet)) == seconds
    assert features.values.shape == (12, 64, -(-frames // 4))
    assert features.fingerprint == codec.weights.fingerprint


def test_windows_leave_no_seam(weights, pictures, monkeypatch):
    networks = weights_module.Weights(weights)
    picture = np.hstack(pictures[:6])

    def through():
        return networks.picture(networks.latent(picture, 0), 0, picture.shape[1])

    whole = through()
    monkeypatch.setattr(weights_module, "_WINDOW", 5)
    np.testing.assert_allclose(through(), whole, atol=1e-3)


def test_silence_comes_back_as_silence(codec):
    packet = codec.encode(Waveform(np.zeros(16_000, np.float32), 16_000))
    np.testing.assert_allclose(codec.decode(packet).db, FLOOR_DB, atol=0.02)


def test_a_latent_of_one_value_is_coded(weights, machine):
    flat = FcmCodec(20, replace(weights, arrays={**weights.arrays, "gain": weights.arrays["gain"] * 0}))
    assert np.isfinite(flat.decode(flat.encode(machine(1.0))).db).all()


def test_a_decoder_needs_no_qp(weights, codec, packet):
    assert np.array_equal(FcmCodec(40, weights).decode(packet).db, codec.decode(packet).db)


def test_other_weights_are_refused(weights, packet):
    other = FcmCodec(20, replace(weights, arrays={**weights.arrays, "gain": weights.arrays["gain"] * 2}))
    for read in (other.decode, other.features):
        with pytest.raises(PacketError, match=f"other weights \\({weights.fingerprint[:4].hex()}"):
            read(packet)


def test_hevc_never_stands_in_for_a_missing_vvc_encoder(weights, machine, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingDependencyError, match="vvencFFapp"):
        FcmCodec(25, with_inner(weights, "vvc")).encode(machine(1.0))


@pytest.mark.parametrize(
    "change", [{"kind": "detector"}, {"arrays": {}}, {"facts": {"inner": "hevc", "zoom": [0, 1]}}]
)
def test_weights_that_are_not_fcm_weights_are_refused(weights, change):
    with pytest.raises(ModelError):
        FcmCodec(25, replace(weights, **change))


@given(st.data())
def test_damaged_bytes_give_a_spectrogram_or_a_packet_error(codec, packet, data):
    damaged = bytearray(packet)
    for index in data.draw(st.lists(st.integers(1, 40) | st.integers(1, len(packet) - 1), max_size=3)):
        damaged[index] = data.draw(st.integers(0, 255))
    length = data.draw(st.just(len(packet)) | st.integers(1, len(packet)))
    try:
        heard = codec.decode(bytes(damaged[:length]))
    except PacketError:
        return
    assert np.isfinite(heard.db).all()


@pytest.mark.parametrize(
    "change",
    [{"qp": 64}, {"db_range": (5, -5)}, {"latent_range": (0, np.nan)}, {"latent_range": (0, 1e30)}],
)
def test_an_impossible_header_is_refused(codec, packet, change):
    with pytest.raises(PacketError, match="damaged"):
        codec.decode_body(Body.from_bytes(codec.body(packet))._replace(**change).to_bytes())


def test_the_header_has_its_documented_layout():
    body = bytes.fromhex("803e0000 00710200 01 02 aabbccdd c0e0 30f8 000080bf 00000040 ff")
    parts = Body.from_bytes(body)
    assert parts == ((16_000, 160_000), "hevc", 2, b"\xaa\xbb\xcc\xdd", (-8000, -2000), (-1, 2), b"\xff")
    assert parts.to_bytes() == body


def test_channels_are_tiled_row_by_row_on_the_squarest_grid():
    assert [tile_grid(channels) for channels in (320, 64, 7)] == [(16, 20), (8, 8), (1, 7)]
    latent = np.arange(320 * 2 * 5.0).reshape(320, 2, 5)
    assert np.array_equal(pack(latent)[2:4, 5:10], latent[21])
    assert np.array_equal(unpack(pack(latent), latent.shape), latent)


def test_coding_loads_no_pytorch(weights, tmp_path):
    script = """
import sys, numpy
from stapes.archive import Archive
from stapes.codecs.registry import make_codec
from stapes.signal.rungs import Waveform
codec = make_codec("fcm:25", Archive.load(sys.argv[1]))
codec.decode(codec.encode(Waveform(numpy.zeros(8000, "f4"), 8000)))
assert "torch" not in sys.modules
"""
    weights.save(tmp_path / "weights")
    subprocess.run([sys.executable, "-c", script, tmp_path / "weights"], check=True)
