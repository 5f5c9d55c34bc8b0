"""Files as field recorders and phones write them. The sound is simulated."""

import io
import tracemalloc

import numpy as np
import pytest
import soundfile
from support.audio_files import motor, write_coded, write_wave

import stapes
from stapes.codecs.container import is_triggered
from stapes.codecs.files.records import recoded
from stapes.codecs.registry import make_codec
from stapes.signal.reading import ReadOptions, feed, read_clips
from stapes.signal.reading.decoding import decoding

RATE = 16_000


def level(samples):
    return 10 * np.log10(np.mean(samples**2))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.aiff", "pcm_s24be"),
        ("a.w64", "pcm_f32le"),
        ("a.caf", "alac"),
        ("a.aac", "aac"),
        ("a.webm", "libopus"),
        ("a.mp4", "aac"),
        ("a.mov", "pcm_s16le"),
        ("a.3gp", "aac"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_containers_of_recorders_and_phones_are_read(tmp_path, name, codec):
    sound = motor(3)
    clips = list(stapes.read_clips(write_coded(tmp_path / name, sound, RATE, codec), 1))
    assert [clip.start for clip in clips] == [0, 1, 2]
    assert clips[-1].sound.seconds == pytest.approx(1, abs=0.1)
    assert level(clips[1].sound.samples) == pytest.approx(level(sound), abs=1)


def test_amr_is_read(tmp_path):
    frame = b"\x3c" + np.random.default_rng(0).bytes(31)  # 20 ms at 12.2 kbit/s.
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 100 * frame)
    assert [(clip.sound.seconds, clip.sound.rate) for clip in stapes.read_clips(tmp_path / "a.amr")] == [
        (2, 8_000)
    ]


def test_bare_aac_is_not_spliced_over_damage(tmp_path):
    data = write_coded(path := tmp_path / "a.aac", motor(8), RATE, "aac").read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(5_000) + data[len(data) // 2 + 5_000 :])
    with pytest.raises(stapes.AudioError, match=r"read only to [34]\.\d+ s"):
        list(stapes.read_clips(path, 1))


def test_one_channel_can_be_chosen_even_where_the_mix_cancels(tmp_path):
    sound = motor(1)
    soundfile.write(path := tmp_path / "a.wav", np.stack([sound, -sound], axis=1), RATE, "FLOAT")
    assert np.array_equal(next(stapes.read_clips(path, channel=2)).sound.samples, -sound)
    assert len({next(stapes.encode_file(path, channel=channel)).stream for channel in (1, 2)}) == 2
    with pytest.raises(stapes.AudioError, match="no channel 3, only 2"):
        next(stapes.read_clips(path, channel=3))
    with pytest.raises(stapes.SettingError, match="from 1 to 64"):
        stapes.read_clips(path, channel=0)


def marker(blocks):
    return np.r_[[1 if bit == "1" else -1 for bit in f"{blocks:032b}"[::-1]], np.zeros(224)] / 32_768


@pytest.mark.parametrize(
    "burst", [16_384, 131_072 - 1_024 - 200, 131_072 - 1_024 - 8_192 - 20, 122_880 - 1_024]
)
def test_no_clip_crosses_what_a_triggered_audiomoth_skipped(tmp_path, burst):
    sound = motor(burst / RATE)
    samples = np.r_[np.zeros(1_024), sound, marker(100_001), sound, marker(3), marker(5), np.zeros(500)]
    clips = list(stapes.read_clips(write_wave(tmp_path / "20240501_060000T.WAV", samples), 20))
    assert [round(clip.start * RATE) for clip in clips] == [1_024, 1_024 + burst + 100_001 * 256]
    assert all(np.allclose(clip.sound.samples, sound, atol=1e-4) for clip in clips)


def test_the_dead_microphone_of_an_audiomoth_without_a_trigger_is_heard(tmp_path):
    path = write_wave(tmp_path / "a.wav", np.zeros(10 * RATE), comment=b"By AudioMoth")
    assert [clip.sound.seconds for clip in stapes.read_clips(path)] == [10]


def test_a_sound_too_short_for_a_clip_is_padded_if_asked(tmp_path):
    path = write_wave(tmp_path / "a.wav", motor(0.05))
    (clip,) = read_clips(path, options=ReadOptions(pad=True))
    assert np.allclose(clip.sound.samples, np.r_[motor(0.05), np.zeros(800)], atol=1e-4)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.flac", "flac"), ("a.aac", "aac")])
def test_ffmpeg_is_not_fed_a_long_tail_of_zeros(tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr(feed, "_MAX_BARREN_BYTES", 1 << 20)
    path = write_coded(tmp_path / name, motor(3), RATE, codec)
    with path.open("ab") as file:
        file.truncate(50 << 20)
    tracemalloc.start()
    try:
        seconds = sum(clip.sound.seconds for clip in stapes.read_clips(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seconds == pytest.approx(3, abs=0.15) and peak < 20e6


def test_a_failing_disk_is_not_taken_for_the_end_of_the_file(tmp_path):
    class Failing(io.BytesIO):
        def read(self, count):
            if 900_000 < self.tell() < 1_500_000:
                raise OSError(5, "Input/output error")
            return super().read(count)

    file = Failing(write_wave(tmp_path / "a.wav", motor(60)).read_bytes())
    with pytest.raises(OSError, match="Input/output"), decoding(file) as recording:
        list(recording.blocks)


def test_records_go_from_a_recording_to_a_file_and_back(tmp_path):
    path = write_wave(tmp_path / "20240501_060000.wav", motor(2))
    records = list(stapes.encode_file(path, max_bytes=30, clip_seconds=1, zone="UTC"))
    assert [record.time for record in records] == [1_714_543_200, 1_714_543_201]
    out = tmp_path / "a.stapes"
    assert stapes.write_records(out, records) == 2
    for target, wrong in [(out, []), (out, [b"packet"]), (path, records)]:
        with pytest.raises(stapes.StapesError):
            stapes.write_records(target, wrong)
    assert list(stapes.read_records(str(out))) == records


@pytest.mark.parametrize(
    ("name", "comment", "triggered"),
    [
        ("20240501_060000T.WAV", b"", True),
        ("renamed.wav", b"By AudioMoth. Amplitude threshold was 512.", True),
        ("20240501_060000.WAV", b"By AudioMoth", False),
        ("a.wav", b"The trigger of a drill", False),
    ],
)
def test_a_triggered_recorders_packets_say_so_even_when_cut(tmp_path, name, comment, triggered):
    (record,) = stapes.encode_file(write_wave(tmp_path / name, motor(1), comment=comment))
    cut = recoded(record, make_codec("digest:20"))
    assert is_triggered(record.stream) == is_triggered(cut.stream) == triggered
