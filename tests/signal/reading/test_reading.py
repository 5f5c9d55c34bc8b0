import os
import struct
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from support.audio_files import motor, write_coded

from stapes.errors import AudioError, SettingError
from stapes.signal.reading import read_clips, read_whole
from stapes.signal.rungs import Waveform

RATE = 16_000


def write(path, samples, rate=RATE, **options):
    if path.suffix == ".m4a":
        return write_coded(path, samples, rate, "aac", **options)
    if path.suffix == ".opus":
        options = {"format": "OGG", "subtype": "OPUS"}
    sf.write(path, samples, rate, **options)
    return path


def salvaged(path, clip_seconds):
    clips = []
    with pytest.raises(AudioError, match=path.name) as caught:
        for clip in read_clips(path, clip_seconds):
            clips.append(clip)
    return clips, str(caught.value)


@pytest.mark.parametrize("layout", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
def test_every_kind_of_wav_gives_the_samples_that_libsndfile_reads(tmp_path, layout, subtype):
    path = write(tmp_path / "A.WAV", motor(0.5)[:-1], format=layout, subtype=subtype)
    np.testing.assert_allclose(read_whole(path).samples, sf.read(path)[0], atol=1e-6)


@pytest.mark.parametrize("suffix", [".flac", ".ogg", ".opus", ".mp3", ".m4a"])
def test_a_coders_delay_and_padding_change_neither_duration_nor_timing(tmp_path, suffix):
    sound = motor(2.003)
    heard = read_whole(write(tmp_path / f"a{suffix}", sound))
    assert heard.seconds == 2.003
    assert np.corrcoef(heard.resampled(RATE).samples, sound)[0, 1] > 0.95


def test_apples_gapless_tag_gives_an_m4a_file_its_true_length(tmp_path):
    def atom(name, content):
        return struct.pack(">I4s", 8 + len(content), name) + content

    sound = motor(2.003)
    data = bytearray(write(tmp_path / "a.m4a", np.pad(sound, (0, 0x2D0)), use_editlist="0").read_bytes())
    fields = {
        b"mean": bytes(4) + b"com.apple.iTunes",
        b"name": bytes(4) + b"iTunSMPB",
        b"data": struct.pack(">II", 1, 0) + b" 00000000 00000400 000002D0 %016X" % len(sound),
    }
    tag = atom(b"----", b"".join(atom(*field) for field in fields.items()))
    for name in (b"moov", b"udta", b"meta", b"ilst"):  # Each of these ends with the file.
        at = data.rindex(name) - 4
        struct.pack_into(">I", data, at, len(data) - at + len(tag))
    (tmp_path / "a.m4a").write_bytes(data + tag)
    assert np.corrcoef(read_whole(tmp_path / "a.m4a").samples, sound)[0, 1] > 0.95


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.flac", "flac"), ("a.m4a", "aac")])
def test_cover_art_is_ignored(tmp_path, name, codec):
    plain, covered = (
        read_whole(write_coded(tmp_path / name, motor(1), RATE, codec, cover=cover))
        for cover in (False, True)
    )
    assert len(plain.samples) >= RATE and np.array_equal(covered.samples, plain.samples)


@pytest.mark.parametrize("layout", ["WAV", "RF64"])
@pytest.mark.parametrize("stated", [0, 2_000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_with_an_unfinished_header_gives_all_its_sound(tmp_path, layout, stated):
    path = write(tmp_path / "a.wav", motor(1), format=layout)
    data = bytearray(path.read_bytes())
    if layout == "WAV":
        data[4:8] = data[40:44] = struct.pack("<I", stated)
    else:
        data[20:44] = struct.pack("<3Q", stated, stated, stated // 2)
    path.write_bytes(data)
    assert read_whole(path).seconds == 1


@pytest.mark.parametrize("trailer", [b"guan\x10\0\0\0GUANO|Version: 1", b"TAG" + bytes(125)])
def test_notes_after_the_samples_are_not_taken_for_sound(tmp_path, trailer):
    path = write(tmp_path / "a.wav", motor(1))
    path.write_bytes(path.read_bytes() + trailer)
    assert read_whole(path).seconds == 1


def test_a_wav_that_stops_inside_a_sample_is_read_as_far_as_it_goes(tmp_path):
    path = write(tmp_path / "a.wav", motor(1))
    path.write_bytes(path.read_bytes()[: 44 + RATE + 1])
    assert read_whole(path).seconds == 0.5


@pytest.mark.parametrize(("name", "channels"), [("a.wav", 2), ("a.wav", 64), ("a.flac", 6), ("a.ogg", 8)])
def test_channels_are_mixed_as_an_array_would_be(tmp_path, name, channels):
    samples = np.random.default_rng(0).normal(0, 0.1, (4_000, channels))
    samples[:, 1] = 0
    path = write(tmp_path / name, samples)
    expected = Waveform.from_samples(*sf.read(path))
    np.testing.assert_allclose(read_whole(path).samples, expected.samples, atol=1e-6)


def test_channels_that_cancel_are_refused_and_not_taken_for_silence(tmp_path):
    sound = motor(1)
    with pytest.raises(AudioError, match="opposite polarity"):
        read_whole(write(tmp_path / "a.wav", np.stack([sound, 0.1 - 0.95 * sound], axis=1)))
    assert not read_whole(write(tmp_path / "b.wav", np.zeros((RATE, 2)))).samples.any()


@pytest.mark.parametrize(
    ("seconds", "lengths"), [(0.25, [0.25]), (10.002, [10.002]), (24.9, [10, 14.9]), (25, [10, 10, 5])]
)
def test_a_remainder_under_half_a_clip_joins_the_last(tmp_path, seconds, lengths):
    clips = list(read_clips(write(tmp_path / "a.wav", motor(seconds, 2_000), 2_000)))
    assert [(clip.start, clip.sound.seconds) for clip in clips] == [
        (10 * i, s) for i, s in enumerate(lengths)
    ]


@pytest.mark.slow
@given(st.sampled_from([2_000, 11_025, 44_100]), st.floats(0.11, 3), st.floats(0.1, 2))
def test_the_clips_hold_every_sample_once(tmp_path_factory, rate, seconds, clip_seconds):
    sound = motor(seconds, rate)
    path = write(tmp_path_factory.getbasetemp() / "whole.wav", sound, rate, subtype="FLOAT")
    clips = list(read_clips(path, clip_seconds))
    np.testing.assert_array_equal(np.concatenate([clip.sound.samples for clip in clips]), sound)
    assert clips[-1].start + clips[-1].sound.seconds == pytest.approx(len(sound) / rate)


@pytest.mark.parametrize("seconds", [0, -1, 0.05, 401, float("nan"), float("inf"), "10"])
def test_a_clip_length_out_of_range_is_refused_at_once(seconds):
    with pytest.raises(SettingError, match=r"0\.1 to 400"):
        read_clips(Path("never opened.wav"), seconds)


@pytest.mark.parametrize("suffix", [".flac", ".ogg", ".opus", ".m4a", ".mp3"])
def test_damage_is_named_and_moves_no_clip(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", motor(12))
    whole, data = read_whole(path), bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 1_500] = bytes(1_500)
    path.write_bytes(data)
    clips, message = salvaged(path, 1)
    assert "damaged" in message
    assert 5 <= len(clips) < 12
    assert suffix == ".mp3" or clips[-1].start == clips[-1].index == 11
    for clip in clips:
        true = whole.samples[round(clip.start * whole.rate) :][: len(clip.sound.samples)]
        assert np.corrcoef(true, clip.sound.samples[: len(true)])[0, 1] > 0.99


@pytest.mark.parametrize("suffix", [".ogg", ".opus"])
def test_no_clip_is_spliced_wherever_an_ogg_page_is_lost(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", motor(8))
    whole, data = read_whole(path), path.read_bytes()
    for at in range(len(data) // 3, len(data) - 100, len(data) // 17):
        path.write_bytes(data[:at] + bytes(50) + data[at + 50 :])
        with suppress(AudioError):
            for clip in read_clips(path, 0.5):
                true = whole.samples[round(clip.start * whole.rate) :][: len(clip.sound.samples)]
                assert np.corrcoef(true, clip.sound.samples[: len(true)])[0, 1] > 0.9, (at, clip.start)


def test_a_flac_file_shorter_than_its_header_promises_gives_its_sound_and_says_so(tmp_path):
    path = write(tmp_path / "a.flac", motor(4))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    clips, message = salvaged(path, 1)
    assert len(clips) == 2
    assert "promises 4.000 s" in message


def test_a_sample_that_is_no_number_costs_only_its_clip(tmp_path):
    sound = motor(3)
    sound[RATE + 5] = np.nan
    clips, message = salvaged(write(tmp_path / "a.wav", sound, subtype="FLOAT"), 1)
    assert [clip.start for clip in clips] == [0, 2]
    assert "left out 1 to 2 s" in message


def test_a_change_of_rate_starts_a_new_clip(tmp_path):
    parts = [
        write(tmp_path / "a.mp3", np.tile(motor(2, rate)[:, None], channels), rate).read_bytes()
        for rate, channels in [(16_000, 1), (44_100, 2)]
    ]
    (tmp_path / "a.mp3").write_bytes(b"".join(parts))
    first, second = read_clips(tmp_path / "a.mp3")
    assert (first.sound.rate, second.sound.rate) == (16_000, 44_100)
    assert second.start == first.sound.seconds == pytest.approx(2, abs=0.1)
    assert second.sound.seconds == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8", "list.ffconcat", "list.m4a"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_never_followed(tmp_path, name, text):
    write(tmp_path / "real.mp3", motor(1))
    (tmp_path / name).write_text(text)
    with pytest.raises(AudioError, match="not a WAV"):
        read_whole(tmp_path / name)


@pytest.mark.parametrize("name", ["concat:a.wav", "file:a.wav", "%d.wav", os.fsdecode(b"caf\xe9.wav")])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(Path("a.wav"), motor(2))
    write(Path("b.wav"), motor(1)).rename(name)
    assert read_whole(Path(name)).seconds == 1
    Path(name).write_text("no sound")
    with pytest.raises(AudioError, match="not a WAV"):
        read_whole(Path(name))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (Path.touch, "is empty"),
        (Path.mkdir, "a folder"),
        (os.mkfifo, "a pipe"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: write(path, np.zeros(0)), "no sound"),
        (lambda path: write(path, np.zeros(100)), "must last"),
        (lambda path: write(path, np.zeros(1_000), 1_000), "1000 Hz"),
        (lambda path: write(path, np.zeros((2_000, 65))), "65 channels"),
    ],
)
def test_what_is_no_recording_is_refused_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "a.wav")
    for read in (read_whole, lambda path: list(read_clips(path))):
        with pytest.raises(AudioError, match=rf"a\.wav: .*{cause}"):
            read(tmp_path / "a.wav")


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a"])
def test_random_damage_gives_sound_or_an_audio_error(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", motor(0.5))
    data, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(30):
        damaged = data.copy()
        damaged[random.integers(-400 if suffix == ".m4a" else 0, 100, 3)] = random.integers(256, size=3)
        path.write_bytes(damaged)
        try:
            assert all(np.isfinite(clip.sound.samples).all() for clip in read_clips(path))
        except AudioError as error:
            assert str(path) in str(error)


@pytest.mark.slow
def test_a_long_recording_is_streamed_but_not_read_whole(tmp_path):
    path = write(tmp_path / "a.wav", np.zeros(8_000 * 1_000, np.int16), 8_000)
    next(read_clips(path))
    tracemalloc.start()
    count = sum(1 for _ in read_clips(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100
    assert peak < path.stat().st_size / 4
    with pytest.raises(AudioError, match="over 600 s"):
        read_whole(path)
