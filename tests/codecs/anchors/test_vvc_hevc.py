import numpy as np
import pytest

from stapes.codecs.registry import make_codec
from stapes.codecs.video import has_encoder
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import FLOOR_DB, Waveform
from stapes.signal.spectrum import log_mel

needs_vvenc = pytest.mark.skipif(not has_encoder("vvc"), reason="vvencFFapp is not on PATH")
both = pytest.mark.parametrize("name", [pytest.param("vvc", marks=needs_vvenc), "hevc"])
NOISE = np.random.default_rng(0).normal(0, 1, 16_000).astype(np.float32)


@both
@pytest.mark.parametrize("gain", [1e-3, 8.0])
def test_levels_come_back_absolute_and_a_higher_qp_trades_them_for_bytes(name, gain):
    sound = Waveform(gain * NOISE, 16_000)
    fine, coarse = (make_codec(f"{name}:{qp}").encode(sound) for qp in (10, 35))
    fine_error, coarse_error = (
        np.abs(make_codec(name).decode(packet).db - log_mel(sound, PAPER_GRID).db).mean()
        for packet in (fine, coarse)
    )
    assert fine_error < 0.15 < coarse_error < 3
    assert len(coarse) < len(fine) / 2


@both
@pytest.mark.parametrize(("rate", "bandwidth"), [(8_000, 4_000), (44_100, 8_000)])
def test_the_packet_carries_the_bandwidth(name, rate, bandwidth):
    codec = make_codec(name)
    assert codec.decode(codec.encode(Waveform(NOISE[:8_000], rate))).bandwidth == bandwidth


@both
def test_silence_comes_back_at_the_floor(name):
    codec = make_codec(name)
    np.testing.assert_allclose(
        codec.decode(codec.encode(Waveform(0 * NOISE, 16_000))).db, FLOOR_DB, atol=0.02
    )
