import subprocess
import sys

import numpy as np
import pytest

import stapes

RATE = 16_000
SOUND = np.random.default_rng(0).normal(0, 0.1, RATE)


def test_the_default_is_a_digest_of_51_bytes():
    packet = stapes.encode(SOUND, RATE)
    assert packet == stapes.encode(SOUND, RATE, codec="digest", max_bytes=51)
    assert len(packet) == 51
    assert isinstance(stapes.decode(packet), stapes.Digest)


def test_a_bitrate_means_the_mel_codec():
    packet = stapes.encode(SOUND, RATE, bitrate=400)
    assert (
        packet
        == stapes.encode(SOUND, RATE, codec="mel", bitrate=400)
        == stapes.encode(SOUND, RATE, "mel:400")
    )
    assert isinstance(stapes.decode(packet), stapes.Spectrogram)


@pytest.mark.parametrize(
    "samples",
    [
        SOUND.tolist(),
        np.stack([SOUND, SOUND]),
        np.stack([SOUND, SOUND], axis=1),
        SOUND[:, None],
        (SOUND * 2**15).astype(np.int16),
        (SOUND * 2**31).astype(np.int32),
        (SOUND * 2**7 + 128).astype(np.uint8),
    ],
)
def test_samples_in_any_usual_form_have_the_same_level(samples):
    assert stapes.decode(stapes.encode(samples, RATE)).level == -20


def test_encoding_leaves_the_samples_as_they_were():
    samples = SOUND.astype(np.float32)
    stapes.encode(samples, RATE)
    assert np.array_equal(samples, SOUND.astype(np.float32))


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        ([], RATE, "shape"),
        (None, RATE, "shape"),
        ([[1.0], [1.0, 2.0]], RATE, "array"),
        (SOUND[:10], RATE, "must last"),
        (np.append(SOUND, np.nan), RATE, "not finite"),
        (np.append(SOUND, -np.inf), RATE, "not finite"),
        (SOUND * 2**15, RATE, "full scale"),
        (np.stack([SOUND, -SOUND]), RATE, "opposite polarity"),
        (SOUND.astype(complex), RATE, "complex"),
        (SOUND, 0, "sample rate"),
        (SOUND, 16_000.5, "sample rate"),
        (SOUND, "16000", "sample rate"),
    ],
)
def test_bad_sound_is_refused_with_its_cause(samples, rate, cause):
    with pytest.raises(stapes.AudioError, match=cause):
        stapes.encode(samples, rate)


@pytest.mark.parametrize(
    "options",
    [
        {"max_bytes": 10},
        {"max_bytes": 223},
        {"max_bytes": 51.5},
        {"bitrate": 99},
        {"codec": "mel", "max_bytes": 51},
        {"codec": "digest:11", "max_bytes": 51},
        {"max_bytes": 51, "bitrate": 400},
        {"codec": "mp9"},
        {"codec": 51},
        {"codec": "fcm"},
    ],
)
def test_a_wrong_setting_is_refused(options):
    with pytest.raises(stapes.SettingError):
        stapes.encode(SOUND, RATE, **options)


@pytest.mark.parametrize(
    "packet", [b"", b"\x00" * 20, b"\x01abc", b"\xff\x01\x09short", b"\xff\x01\x01x", "text", None]
)
def test_what_is_no_packet_is_refused(packet):
    with pytest.raises(stapes.PacketError):
        stapes.decode(packet)


def test_import_loads_no_library_and_a_digest_needs_only_numpy():
    script = """
import sys, stapes
assert "numpy" not in sys.modules
stapes.decode(stapes.encode([0.0] * 16000, 16000))
assert not {"av", "matplotlib", "rich", "torch", "typer"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
