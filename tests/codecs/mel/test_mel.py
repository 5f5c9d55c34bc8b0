import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from stapes.codecs.mel import GRID, MelCodec, analyse, clamped
from stapes.codecs.mel.analysis import level_of
from stapes.errors import PacketError, SettingError
from stapes.signal.rungs import FLOOR_DB, Waveform
from stapes.signal.spectrum import log_mel


def bursts(seconds, rate=16_000, seed=0):
    """Simulated sound that no bitrate holds in full: noise whose level jumps every 30 ms."""
    random = np.random.default_rng(seed)
    count, run = round(seconds * rate), rate * 3 // 100
    gains = 10 ** random.uniform(-2.5, -0.7, count // run + 1).astype(np.float32)
    return Waveform(random.standard_normal(count, np.float32) * gains.repeat(run)[:count], rate)


def through(sound, bitrate=400):
    return MelCodec().decode(MelCodec(bitrate).encode(sound))


def error(heard, sound):
    return float(np.sqrt(np.mean((heard.db - clamped(sound).db) ** 2)))


@given(
    st.floats(0.1, 3),
    st.integers(100, 3000),
    st.sampled_from([2000, 8000, 11_025, 16_000, 22_050, 48_000]),
    st.integers(0, 9),
)
def test_a_packet_stays_under_its_ceiling_and_keeps_duration_level_and_bandwidth(
    seconds, bitrate, rate, seed
):
    sound = bursts(seconds, rate, seed)
    packet = MelCodec(bitrate).encode(sound)
    heard = MelCodec().decode(packet)
    assert len(packet) <= max(bitrate * sound.seconds / 8, 10)
    assert heard.seconds == MelCodec.seconds(packet[1:]) == pytest.approx(sound.seconds, abs=0.000501)
    assert heard.grid == GRID
    assert heard.db.shape == (64, GRID.frames(heard.seconds))
    assert heard.bandwidth == min(rate // 2, 11_025)
    assert level_of(heard.db) == pytest.approx(level_of(clamped(sound).db), abs=0.3)


@pytest.mark.parametrize("bitrate", [100, 400, 3000])
def test_rich_sound_fills_its_ceiling(bitrate):
    assert 0.95 <= len(MelCodec(bitrate).encode(bursts(5))) * 8 / (5 * bitrate) <= 1


def test_the_longest_clip_fits_the_lowest_bitrate():
    packet = MelCodec(100).encode(bursts(600, 2000))
    assert 7000 < len(packet) <= 7500
    assert MelCodec().decode(packet).seconds == 600


def test_a_ceiling_too_low_for_any_packet_gives_a_tiny_one():
    assert len(MelCodec(100).encode(bursts(0.1, 22_050))) == 6


@pytest.mark.parametrize("samples", [47_999, 48_959, 48_000 + 960 * 2])
def test_the_exact_picture_has_the_grids_frames_whatever_the_length(samples):
    sound = Waveform(bursts(2, 48_000).samples[:samples], 48_000)
    assert analyse(sound).db.shape == log_mel(sound, GRID).db.shape


def test_the_error_falls_as_the_bitrate_rises():
    sound = bursts(4)
    errors = [error(through(sound, bitrate), sound) for bitrate in (100, 400, 1000, 3000)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 2


def test_silence_is_nearly_free_and_stays_silent():
    packet = MelCodec(3000).encode(Waveform(np.zeros(160_000, np.float32), 16_000))
    assert len(packet) == 7
    assert np.all(MelCodec().decode(packet).db == FLOOR_DB)


def test_a_steady_hum_is_cheap():
    time = np.arange(160_000) / 16_000
    hum = sum(0.1 / k * np.sin(2 * np.pi * 60 * k * time) for k in (1, 2, 3, 5))
    assert len(MelCodec(400).encode(Waveform.from_samples(hum, 16_000))) < 100


def test_padding_with_silence_leaves_the_bytes_to_the_sound():
    sound = bursts(1)
    padded = Waveform(np.pad(sound.samples, (0, 64_000)), 16_000)
    assert error(through(padded, 200), padded) < error(through(sound, 200), sound) / 3


def test_low_gain_costs_no_detail():
    loud = bursts(3)
    quiet = Waveform(loud.samples / 300, loud.rate)
    assert error(through(quiet), quiet) == pytest.approx(error(through(loud), loud), rel=0.05)


@pytest.mark.parametrize("rate", [44_100, 48_000, 250_000])
def test_the_sample_rate_hardly_matters(rate):
    sound = bursts(2)
    original, saved = through(sound, 1000), through(sound.resampled(rate), 1000)
    assert np.abs(analyse(sound).db - analyse(sound.resampled(rate)).db)[:55].mean() < 0.05
    assert np.abs(original.db - saved.db)[:55].mean() < 1.5
    assert level_of(saved.db) == pytest.approx(level_of(original.db), abs=0.6)


@pytest.mark.parametrize("bitrate", [99, 3001, 400.5])
def test_a_bitrate_out_of_range_is_refused(bitrate):
    with pytest.raises(SettingError, match="100 to 3000"):
        MelCodec(bitrate)


def test_every_cut_of_a_packet_is_refused_as_cut():
    packet = MelCodec().encode(bursts(2))
    for length in range(1, len(packet)):
        with pytest.raises(PacketError, match="cut short"):
            MelCodec().decode(packet[:length])


def test_two_packets_run_together_are_refused():
    with pytest.raises(PacketError, match="bytes follow its end"):
        MelCodec().decode(MelCodec().encode(bursts(1)) * 2)


@given(st.binary(max_size=80), st.integers(0, 40))
def test_any_bytes_give_a_finite_picture_or_a_packet_error(noise, kept):
    body = MelCodec().encode(bursts(0.7))[1 : 1 + kept] + noise
    for length in range(len(body) + 1):  # Some length is often a whole stream.
        try:
            heard = MelCodec().decode_body(body[:length])
        except PacketError:
            continue
        assert np.isfinite(heard.db).all()
        assert heard.db.shape == (64, GRID.frames(heard.seconds))


def test_a_valves_clicks_survive(recordings):
    for path in sorted((recordings / "machines/valve/train").glob("*.flac"))[:5]:
        sound = Waveform.from_samples(*soundfile.read(path))
        exact, heard = (picture.db[30:57].mean(axis=0) for picture in (clamped(sound), through(sound)))
        clicks = np.argsort(exact)[-8:]
        assert np.abs(heard - exact)[clicks].mean() < 2 < (exact[clicks] - np.median(exact)).mean() / 3


def test_environmental_sounds_keep_their_picture_at_400_bits_a_second(recordings):
    paths = sorted((recordings / "esc50/audio").glob("1-*"))[::20]
    sounds = [Waveform.from_samples(*soundfile.read(path)) for path in paths]
    assert np.mean([error(through(sound), sound) for sound in sounds]) < 3.3
