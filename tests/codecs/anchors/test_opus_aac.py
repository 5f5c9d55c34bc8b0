import numpy as np
import pytest
import soundfile

from stapes.codecs.registry import make_codec
from stapes.errors import PacketError
from stapes.signal.rungs import Waveform


def noise(rate, seconds=0.6):
    samples = np.random.default_rng(0).normal(0, 0.1, round(8_000 * seconds)).astype(np.float32)
    return Waveform(samples, 8_000).resampled(rate)


def through(spec, sound):
    return make_codec(spec).decode(make_codec(spec).encode(sound))


@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 44_100, 48_000, 96_000])
@pytest.mark.parametrize("spec", ["opus:6000", "opus:12000", "opus:64000", "aac:4000", "aac:32000"])
def test_decoded_sound_lines_up_with_its_source_to_the_sample(spec, rate):
    sound = noise(rate)
    decoded = through(spec, sound)
    assert (decoded.rate, len(decoded.samples)) == (rate, len(sound.samples))
    assert np.fft.irfft(np.fft.rfft(decoded.samples) * np.fft.rfft(sound.samples).conj()).argmax() == 0


@pytest.mark.parametrize("spec", ["opus:128000", "aac:64000"])
@pytest.mark.parametrize("length", [1_816, 1_817, 1_920, 2_048, 2_049])
def test_both_ends_of_a_clip_survive_whatever_its_length(spec, length):
    samples = noise(16_000).samples[:length]
    error = through(spec, Waveform(samples, 16_000)).samples - samples
    assert max(error[:64].std(), error[-64:].std()) < 0.3 * samples.std()


@pytest.mark.parametrize("spec", ["opus:16000", "aac:32000"])
def test_sound_above_full_scale_is_not_clipped(spec):
    loud = 80 * noise(16_000).samples
    assert through(spec, Waveform(loud, 16_000)).samples.std() == pytest.approx(loud.std(), rel=0.25)


@pytest.mark.parametrize("spec", ["opus", "aac"])
def test_a_packet_holds_no_library_name_and_nothing_after_its_frames(spec):
    packet = make_codec(spec).encode(noise(16_000))
    assert b"Lavc" not in packet
    with pytest.raises(PacketError, match="after its last frame"):
        make_codec(spec).decode(packet + b"\0")


@pytest.mark.parametrize(
    ("spec", "least", "most"), [("opus:6000", 4_000, 5_200), ("aac:4000", 9_800, 10_700)]
)
def test_a_valve_clip_costs_little_more_than_its_frames(recordings, spec, least, most):
    clip = min((recordings / "machines/valve/train").glob("*.flac"))
    assert least < len(make_codec(spec).encode(Waveform.from_samples(*soundfile.read(clip)))) < most
