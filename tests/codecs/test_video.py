import numpy as np
import pytest

from stapes.codecs.video import MAX_SIDE, PEAK, decode_picture, encode_picture, has_encoder
from stapes.errors import MissingDependencyError, PacketError, SettingError

needs_vvenc = pytest.mark.skipif(not has_encoder("vvc"), reason="vvencFFapp is not on PATH")
both = pytest.mark.parametrize("standard", [pytest.param("vvc", marks=needs_vvenc), "hevc"])


def speckle(shape):
    return np.random.default_rng(0).integers(0, PEAK + 1, shape)


@both
@pytest.mark.parametrize("shape", [(1, 1), (128, 4), (17, 33), (40, 70)])
def test_a_picture_of_any_shape_comes_back_over_the_whole_10_bit_range(standard, shape):
    picture = speckle(shape)
    decoded = decode_picture(encode_picture(picture, standard, 0), standard, shape)
    assert decoded.shape == shape
    assert np.abs(decoded - picture).max() <= 8


@both
def test_the_widest_picture_comes_back(standard):
    picture = np.full((2, MAX_SIDE), 512)
    assert (decode_picture(encode_picture(picture, standard, 30), standard, picture.shape) == 512).all()


@both
def test_a_flat_picture_costs_under_90_bytes(standard):
    assert len(encode_picture(np.full((64, 64), 512), standard, 30)) < 90


@both
def test_a_stream_that_declares_another_size_or_a_second_picture_never_reaches_the_decoder(standard):
    small, large = (encode_picture(speckle(shape), standard, 40) for shape in [(16, 16), (16, 64)])
    for stream in (large, small + large, b"", b"x" + small):
        with pytest.raises(PacketError, match="does not hold one"):
            decode_picture(stream, standard, (16, 16))


def test_an_hevc_stream_is_not_taken_for_vvc():
    with pytest.raises(PacketError):
        decode_picture(encode_picture(speckle((16, 16)), "hevc", 40), "vvc", (16, 16))


def test_a_picture_past_the_limits_is_refused():
    with pytest.raises(SettingError, match="past the limits"):
        encode_picture(np.zeros((1, MAX_SIDE + 1), int), "hevc", 30)


def test_without_the_vvc_encoder_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingDependencyError, match="vvencFFapp on PATH: install VVenC"):
        encode_picture(speckle((16, 16)), "vvc", 30)


def test_a_vvc_stream_decodes_without_the_encoder(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    stream = bytes.fromhex(
        "0000010079000382108000822111a80ffeb182a866087104000001008100011088b840800000010041c40008e0ca3c"
    )
    assert (decode_picture(stream, "vvc", (16, 16)) == 512).all()
