import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.signal import stft
from support.twostage_weights import rumble, tiny_weights

import stapes
from stapes.codecs.registry import make_codec
from stapes.codecs.twostage import weights as weights_module
from stapes.codecs.twostage.geometry import RATE
from stapes.codecs.twostage.transform import block_shape, quantised, to_coefficients, to_latent
from stapes.errors import ModelError, PacketError, SettingError
from stapes.signal.rungs import Waveform

SOUND = Waveform(rumble(2, seed=9), RATE)


def coded(spec, sound=SOUND):
    codec = make_codec(spec, tiny_weights())
    packet = codec.encode(sound)
    return packet, codec.decode(packet).samples


def snr(heard, sound=SOUND):
    return 10 * np.log10(np.mean(sound.samples**2) / np.mean((heard - sound.samples) ** 2))


def test_a_higher_level_costs_more_and_comes_nearer_up_to_the_plain_autoencoder():
    packets, sounds = zip(*(coded(f"twostage:{level}") for level in (4, 5, 6, 16)), strict=True)
    rates, ratios = [8 * len(packet) / SOUND.seconds for packet in packets], list(map(snr, sounds))
    assert rates == sorted(rates) and ratios == sorted(ratios)
    assert rates[0] == pytest.approx(2_500, rel=0.25) and rates[-1] == pytest.approx(44_100, rel=0.01)
    assert ratios[0] > 4 and ratios[-1] > 18


@pytest.mark.parametrize("options", ["brotli", "zstd", "brotli+dictionary", "zstd+dictionary"])
def test_the_papers_back_ends_give_the_same_sound_in_more_bytes(options):
    (ours, heard), (theirs, same) = coded("twostage:4"), coded(f"twostage:4+{options}")
    np.testing.assert_array_equal(heard, same)
    assert len(ours) < len(theirs)


def test_rounding_down_costs_bytes_and_quality():
    (nearest, better), (floor, worse) = coded("twostage:4"), coded("twostage:4+floor")
    assert len(nearest) < len(floor) and snr(better) > snr(worse)


@settings(max_examples=15)
@given(st.sampled_from([2_000, 16_000, 22_050, 44_100, 96_001]), st.floats(0.101, 1.7))
def test_a_clip_comes_back_at_its_own_rate_and_length(rate, seconds):
    sound = Waveform(rumble(seconds, rate), rate)
    _, heard = coded("twostage:8", sound)
    assert heard.shape == sound.samples.shape and heard.dtype == np.float32
    assert snr(heard, sound) > 12


@pytest.mark.parametrize("scale", [2**-14, 2**10])
def test_a_faint_or_a_loud_clip_is_coded_as_well_as_any(scale):
    _, heard = coded("twostage:4", Waveform(SOUND.samples * scale, RATE))
    np.testing.assert_allclose(heard / scale, coded("twostage:4")[1], atol=1e-6)


@pytest.mark.parametrize(("spec", "offset"), [("twostage:4", -0.05), ("twostage:16", 0.002)])
def test_a_microphones_offset_comes_back_and_costs_a_faint_sound_nothing(spec, offset):
    faint = Waveform(rumble(0.5, 16_000) / 100, 16_000)
    heard = coded(spec, Waveform(faint.samples + offset, faint.rate))[1]
    assert snr(heard - offset, faint) == pytest.approx(snr(coded(spec, faint)[1], faint), abs=0.5)


def test_silence_stays_silent_even_beside_sound():
    packet, heard = coded("twostage:4", Waveform(np.zeros(RATE, np.float32), RATE))
    assert len(packet) < 30 and np.abs(heard).max() < 1e-12
    _, heard = coded("twostage:4", Waveform(np.pad(SOUND.samples[: RATE // 2], (0, 2 * RATE)), RATE))
    assert np.abs(heard[-RATE // 2 :]).max() < 1e-6


@pytest.mark.parametrize("hertz", [50, 171, 440, 903])
def test_a_steady_tone_has_no_click_between_seconds(hertz):
    """A click spreads far from the tone. Without the cross-fade it reaches -17 dB or more."""
    tone = (0.3 * np.sin(2 * np.pi * hertz * np.arange(3 * RATE) / RATE + 1)).astype(np.float32)
    sound = Waveform(tone, RATE)
    error = (coded("twostage:4", sound)[1] - coded("twostage:16", sound)[1])[RATE // 2 : -RATE // 2]
    bins, _, frames = stft(error, RATE, nperseg=256, noverlap=224, boundary=None, padded=False)
    spread = np.linalg.norm(frames[(abs(bins - hertz) > 400) & (bins < 1400)], axis=0)
    assert 20 * np.log10(spread.max() / 0.15) < -25


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100])
@pytest.mark.parametrize("hertz", [50, 171, 440])
def test_two_clips_of_a_tone_join_without_a_click(rate, hertz):
    tone = (0.3 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate + 1)).astype(np.float32)
    heard = np.concatenate([coded("twostage:5", Waveform(half, rate))[1] for half in tone.reshape(2, -1)])
    assert np.abs(heard - tone)[rate // 2 - 40 : rate // 2 + 40].max() < 0.07


def test_the_networks_pieces_join_without_a_seam(monkeypatch):
    _, pieced = coded("twostage:16")
    monkeypatch.setattr(weights_module, "_PIECE", 10_000)
    np.testing.assert_allclose(pieced, coded("twostage:16")[1], atol=1e-4)


@given(st.integers(281, 12_000))
def test_the_transform_is_an_orthonormal_dct_and_has_an_inverse(length):
    latent = np.random.default_rng(length).normal(size=length)
    coefficients = to_coefficients(latent)
    assert coefficients.shape == block_shape(length)
    np.testing.assert_allclose(coefficients[0], dct(latent[: coefficients.shape[1]], norm="ortho"), atol=1e-9)
    np.testing.assert_allclose(to_latent(coefficients, length), latent, atol=1e-5)


def test_rounding_down_makes_a_click_at_the_start_of_a_block():
    latent = np.random.default_rng(0).normal(size=2751)
    errors = [
        to_latent(quantised(to_coefficients(latent), 0, floor), 2751) - latent for floor in (False, True)
    ]
    assert np.abs(errors[0]).max() < 2 and errors[1][0] < -20


def test_the_features_are_a_value_for_eight_samples():
    features = make_codec("twostage:6", tiny_weights()).features(coded("twostage:4")[0])
    assert (features.values.shape, features.seconds) == ((5518,), 2)
    assert features.fingerprint == tiny_weights().fingerprint


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("twostage", "twostage:4"),
        ("twostage:5+range+nearest", "twostage:5"),
        (" TwoStage + Floor + dictionary+ZSTD ", "twostage:4+zstd+dictionary+floor"),
    ],
)
def test_a_setting_has_one_name_however_it_is_typed(typed, spec):
    assert make_codec(typed, tiny_weights()).spec == spec


@pytest.mark.parametrize(
    "wrong", [":17", "+gzip", "+", "+brotli+zstd", "+floor+nearest", "+dictionary", ":16+zstd"]
)
def test_settings_that_make_no_sense_are_refused(wrong):
    with pytest.raises(SettingError):
        make_codec(f"twostage{wrong}", tiny_weights())


@pytest.mark.parametrize("short_form", [{}, {"bitrate": 400}])
def test_a_codec_without_options_refuses_one(short_form):
    with pytest.raises(SettingError):
        stapes.encode(SOUND.samples, RATE, "mel:400+zstd", **short_form)


def test_other_weights_are_refused_by_name():
    with pytest.raises(PacketError, match="other weights"):
        stapes.decode(coded("twostage:4")[0], replace(tiny_weights(), facts={}))


def test_a_file_of_another_kind_is_blamed_and_not_the_packet():
    with pytest.raises(ModelError, match="needs twostage weights, and those given are of kind 'fcm'"):
        stapes.decode(coded("twostage:4")[0], replace(tiny_weights(), kind="fcm"))


@pytest.mark.parametrize("encoder", [None, "decoder", "dictionary"])
def test_damaged_weights_are_refused(encoder):
    arrays = dict(tiny_weights().arrays)
    del arrays["encoder"]
    if encoder:
        arrays["encoder"] = arrays[encoder]
    with pytest.raises(ModelError):
        stapes.encode(SOUND.samples, RATE, "twostage", weights=replace(tiny_weights(), arrays=arrays))


def test_a_sensor_needs_under_400_kb_and_neither_pytorch_nor_the_decoder(tmp_path):
    assert len(tiny_weights().to_bytes()) < 400_000
    replace(tiny_weights(), arrays={**tiny_weights().arrays, "decoder": np.zeros(1)}).save(
        tmp_path / "weights"
    )
    script = (
        "import sys, stapes; stapes.encode([0.1, -0.1] * 4000, 8000, 'twostage', weights=sys.argv[1]);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "weights"], check=True)
