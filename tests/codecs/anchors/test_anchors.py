"""What raw, opus, aac, vvc and hevc all promise."""

import struct
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.codecs.clip_header import MAX_SAMPLES
from stapes.codecs.registry import decoder_for, make_codec, split_spec
from stapes.codecs.video import has_encoder
from stapes.errors import AudioError, PacketError
from stapes.signal.rungs import Waveform

needs_vvenc = pytest.mark.skipif(not has_encoder("vvc"), reason="vvencFFapp is not on PATH")
every_anchor = pytest.mark.parametrize(
    "spec", ["raw", "opus:16000", "aac:16000", pytest.param("vvc:30", marks=needs_vvenc), "hevc:30"]
)
NOISE = np.random.default_rng(0).normal(0, 0.1, 8_000).astype(np.float32)
AWKWARD = {
    "silence": Waveform(0 * NOISE, 16_000),
    "shortest": Waveform(NOISE[:1_600], 16_000),
    "odd length and rate": Waveform(NOISE[:7_993], 12_345),
    "far above full scale": Waveform(NOISE * (1_000 / np.abs(NOISE).max()), 16_000),
    "offset": Waveform(NOISE + 0.4, 8_000),
    "lowest rate": Waveform(NOISE[:200], 2_000),
    "highest rate": Waveform(np.tile(NOISE, 10), 768_000),
}


@cache
def packet_of(spec):
    return make_codec(spec).encode(Waveform(NOISE, 16_000))


def values(heard):
    return heard.samples if isinstance(heard, Waveform) else heard.db


@every_anchor
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_sound_comes_back_finite_with_its_duration_and_nothing_is_printed(spec, kind, capfd):
    sound = AWKWARD[kind]
    packet = make_codec(spec).encode(sound)
    codec = decoder_for(packet)
    heard = codec.decode(packet)
    assert heard.seconds == codec.seconds(codec.body(packet)) == sound.seconds
    assert codec.value_of(codec.body(packet)) == split_spec(spec)[1]
    assert values(heard).dtype == np.float32
    assert np.isfinite(values(heard)).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@every_anchor
@given(
    changes=st.lists(st.tuples(st.integers(1, 90) | st.integers(1, 9_999), st.integers(0, 255)), min_size=1)
)
def test_a_damaged_packet_is_refused_or_decodes_to_finite_values(spec, changes):
    packet = bytearray(packet_of(spec))
    for place, byte in changes:
        packet[place % len(packet)] = byte
    with suppress(PacketError):
        assert np.isfinite(values(make_codec(spec).decode(bytes(packet)))).all()


@every_anchor
def test_a_packet_cut_inside_its_headers_is_refused(spec):
    for length in range(1, 40):
        with pytest.raises(PacketError):
            make_codec(spec).decode(packet_of(spec)[:length])


@every_anchor
@pytest.mark.parametrize("extent", [(0, 8_000), (768_000, 460_000_000), (16_000, 9_600_000), (16_000, 0)])
def test_a_forged_rate_or_length_is_refused(spec, extent):
    packet = packet_of(spec)
    with pytest.raises(PacketError):
        make_codec(spec).decode(packet[:1] + struct.pack("<II", *extent) + packet[9:])


@every_anchor
def test_a_clip_of_too_many_samples_is_refused(spec):
    with pytest.raises(AudioError, match="at most 60,000,000 samples"):
        make_codec(spec).encode(Waveform(np.broadcast_to(np.float32(0), MAX_SAMPLES + 1), 192_000))
