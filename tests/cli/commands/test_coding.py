import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from matplotlib.image import imread
from support.audio_files import motor

from stapes.cli.main import run
from stapes.codecs.container import read_records, to_bytes
from stapes.codecs.files.records import records_of
from stapes.codecs.registry import decoder_for, make_codec
from stapes.signal.rungs import FLOOR_DB


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("a.wav", 3.2)


def record(name, seconds=1, rate=16_000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("wb") as file:
        sf.write(file, motor(seconds, rate), rate, format="WAV")


def stapes(line):
    return run(line.split())


def stored(name):
    return list(read_records(Path(name).read_bytes()))


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.stapes"))


def test_a_folder_is_mirrored_and_a_bad_recording_stops_nothing(capsys):
    record("in/a/b.wav")
    record("in/z.WAV")
    Path("in/bad.wav").write_text("<html>")
    Path("in/notes.txt").write_text("oiled")
    Path("empty").mkdir()
    assert stapes("encode absent.wav empty in -o out") == 1
    assert written("out") == ["a/b.wav.stapes", "z.WAV.stapes"]
    out, errors = capsys.readouterr()
    assert out == ""
    assert [line.split(": ")[1] for line in errors.splitlines()[:3]] == ["empty", "absent.wav", "in/bad.wav"]


@pytest.mark.parametrize(
    ("out", "path"), [("x.stapes", "x.stapes"), ("out", "out/a.wav.stapes"), ("v1.0/", "v1.0/a.wav.stapes")]
)
def test_one_file_goes_to_a_file_or_a_folder(out, path):
    assert stapes(f"encode a.wav -o {out}") == 0
    assert stored(path) == list(records_of(Path("a.wav"), make_codec("digest:51")))


def test_inputs_of_one_name_keep_their_folders():
    record("site/pump1/x.wav")
    record("site/pump2/x.wav")
    assert stapes("encode site/pump1 site/pump2/x.wav site/pump1/x.wav -o out") == 0
    assert written("out") == ["pump1/x.wav.stapes", "pump2/x.wav.stapes"]
    assert len({stored(f"out/{name}")[0].stream for name in written("out")}) == 2


@pytest.mark.parametrize("out", [".", "coded"])
def test_encoding_into_the_input_folder_can_be_repeated(out):
    assert stapes(f"encode . -o {out}") == stapes(f"encode . -o {out}") == 0
    assert len(written(".")) == 1


@pytest.mark.parametrize(
    "line",
    [
        "encode a.wav -o a.wav",
        "encode a.wav -o other.flac",
        "encode a.stapes -o .",
        "encode a.wav a.stapes -o x.stapes",
        "encode a.wav -o x --bytes 10",
        "encode a.wav -o x --bytes 20 --bitrate 400",
        "encode a.wav -o x --bytes 20 --codec mel",
        "encode a.wav -o x --codec nonsense",
        "encode a.wav -o x --clip nan",
        "encode a.wav",
        "decode a.stapes -o x.mp3",
        "decode a.wav -o a.wav",
        "info a.stapes --json --csv",
    ],
)
def test_a_wrong_call_exits_with_2_and_touches_no_file(line, capsys):
    stapes("encode a.wav -o a.stapes")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    capsys.readouterr()
    assert stapes(line) == 2
    assert capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_stream_is_the_same_for_the_same_job_and_differs_for_any_other():
    def stream(arguments):
        assert stapes(f"encode {arguments} -o x.stapes") == 0
        return stored("x.stapes")[0].stream

    record("b.wav", 3.2)
    record("other/a.wav", 3.3)
    jobs = ["a.wav", "b.wav", "other/a.wav", "a.wav --bytes 50", "a.wav --clip 5"]
    assert stream("a.wav") == stream(str(Path("a.wav").absolute()))
    assert len({stream(job) for job in jobs}) == len(jobs)


def test_a_damaged_recording_gives_its_intact_clips_but_replaces_no_earlier_output():
    stapes("encode a.wav -o old.stapes --clip 1")
    sound = motor(3)
    sound[20_000] = np.nan
    sf.write("a.wav", sound, 16_000, subtype="FLOAT")
    assert stapes("encode a.wav -o old.stapes --clip 1") == stapes("encode a.wav -o new.stapes --clip 1") == 1
    assert [record.sequence for record in stored("old.stapes")] == [0, 1, 2]
    assert [record.sequence for record in stored("new.stapes")] == [0, 2]


def test_a_pipe_is_not_replaced_by_an_output():
    os.mkfifo("pipe")
    assert stapes("encode a.wav -o pipe") == 2
    assert Path("pipe").is_fifo()


def test_a_digest_file_is_cut_and_keeps_its_times():
    stapes("encode a.wav -o a.stapes --clip 1")
    assert stapes("encode a.stapes -o b.stapes --bytes 11") == 0
    for whole, cut in zip(stored("a.stapes"), stored("b.stapes"), strict=True):
        assert cut == replace(whole, packet=whole.packet[:11], stream=cut.stream)
        assert cut.stream != whole.stream


@pytest.mark.parametrize(
    ("source", "target"), [("raw", "mel"), ("mel:2000", "mel:200"), ("mel", "digest:11")]
)
def test_packets_are_transcoded_down_the_ladder(source, target):
    stapes(f"encode a.wav -o a.stapes --codec {source}")
    assert stapes(f"encode a.stapes -o b.stapes --codec {target}") == 0
    (before,), (after,) = stored("a.stapes"), stored("b.stapes")
    assert len(after.packet) < len(before.packet)
    assert make_codec(target).decode(after.packet).seconds == pytest.approx(3.2, rel=0.02)


@pytest.mark.parametrize("line", ["encode a.stapes -o x.stapes --codec mel", "decode a.stapes -o x.wav"])
def test_nothing_goes_up_the_ladder(line, capsys):
    stapes("encode a.wav -o a.stapes")
    assert stapes(line) == 1
    assert "digest" in capsys.readouterr().err.splitlines()[-1]
    assert sorted(os.listdir()) == ["a.stapes", "a.wav"]  # noqa: PTH208


def test_raw_comes_back_exactly_as_sound_and_as_an_array():
    stapes("encode a.wav -o a.stapes --codec raw --clip 0.7")
    assert stapes("decode a.stapes -o x.wav") == stapes("decode a.stapes -o x.npy") == 0
    np.testing.assert_array_equal(sf.read("x.wav")[0], sf.read("a.wav")[0])
    np.testing.assert_array_equal(np.load("x.npy"), sf.read("a.wav")[0])


def test_mel_gives_bands_by_frames_and_sound_of_the_true_length_and_level():
    stapes("encode a.wav -o a.stapes --bitrate 1000")
    assert stapes("decode a.stapes -o x.wav") == stapes("decode a.stapes -o x.npy") == 0
    packet = stored("a.stapes")[0].packet
    np.testing.assert_allclose(np.load("x.npy"), decoder_for(packet).decode(packet).db)
    sound, rate = sf.read("x.wav")
    assert len(sound) / rate == pytest.approx(3.2)
    assert sound.std() == pytest.approx(motor(3.2).std(), rel=0.3)


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize(("codec", "filler"), [("raw", 0), ("mel", FLOOR_DB), ("digest", np.nan)])
def test_a_lost_clip_leaves_a_gap_and_moves_no_other(codec, filler, lost, capsys):
    stapes(f"encode a.wav -o a.stapes --codec {codec} --clip 1")
    stapes("decode a.stapes -o whole.npy")
    data = bytearray(Path("a.stapes").read_bytes())
    data[5 + sum(43 + len(r.packet) for r in stored("a.stapes")[: lost + 1]) - 1] ^= 1
    Path("a.stapes").write_bytes(data)
    assert stapes("decode a.stapes -o x.npy") == 1
    assert f"packet {lost} of stream" in capsys.readouterr().err
    whole, damaged = np.load("whole.npy"), np.load("x.npy")
    changed = whole != damaged
    np.testing.assert_array_equal(damaged[changed], filler)
    assert changed.mean() == pytest.approx(1 / 3, abs=0.04)


def test_one_bad_digest_among_many_leaves_the_others_as_each_decodes_alone(capsys):
    stapes("encode a.wav -o a.stapes --clip 1")
    first = stored("a.stapes")[0]
    packets = [first.packet[: 5 if at == 200 else 11 + at % 40] for at in range(300)]
    records = [replace(first, packet=packet, sequence=at, start=at) for at, packet in enumerate(packets)]
    Path("a.stapes").write_bytes(to_bytes(records))
    assert stapes("decode a.stapes -o a.npy") == 1
    assert capsys.readouterr().err.count("the clip at 200 s") == 1
    codec, lost = make_codec("digest"), np.full(96, np.nan)
    expected = [codec.decode(packet).steady if len(packet) > 5 else lost for packet in packets]
    np.testing.assert_array_equal(np.load("a.npy")[:, 0], np.float32(expected))


def test_records_out_of_order_or_stored_twice_decode_as_the_original():
    stapes("encode a.wav -o a.stapes --clip 1")
    Path("b.stapes").write_bytes(to_bytes(stored("a.stapes")[::-1] * 2))
    assert stapes("decode a.stapes -o a.npy") == stapes("decode b.stapes -o b.npy") == 0
    assert np.load("a.npy").shape[:2] == (3, 2)
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))


def test_joined_files_follow_one_another_at_the_highest_rate():
    record("low.wav", 1, 8_000)
    stapes("encode low.wav a.wav -o . --codec raw")
    Path("b.stapes").write_bytes(Path("low.wav.stapes").read_bytes() + Path("a.wav.stapes").read_bytes())
    assert stapes("decode b.stapes -o x.wav") == 0
    np.testing.assert_array_equal(sf.read("x.wav")[0][16_000:], sf.read("a.wav")[0])


def test_a_gap_of_years_is_refused_and_not_filled(capsys):
    stapes("encode a.wav -o a.stapes --codec raw --clip 2")
    first, second = stored("a.stapes")
    Path("a.stapes").write_bytes(to_bytes([first, replace(second, start=1e8)]))
    assert stapes("decode a.stapes -o x.wav") == 1
    assert "gaps" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--codec raw", "--codec mel --clip 1", "--bytes 222", "--clip 1"])
def test_every_rung_can_be_drawn(options):
    stapes(f"encode a.wav -o a.stapes {options}")
    assert stapes("decode a.stapes -o x.png") == 0
    assert imread("x.png")[..., :3].std() > 0.05


def test_info_gives_each_clips_exact_duration_and_time(capsys):
    stapes("encode a.wav -o a.stapes --clip 2")
    first, second = stored("a.stapes")
    Path("a.stapes").write_bytes(to_bytes([first, replace(second, time=86_400.25)]))
    assert stapes("info a.stapes --json") == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["codec"], row["bytes"], row["start"], row["seconds"], row["time"]) for row in rows] == [
        ("digest", len(first.packet), 0, 2, None),
        ("digest", len(second.packet), 2, 1.2, "1970-01-02T00:00:00.250+00:00"),
    ]


def test_a_file_name_stays_text_in_every_output(capsys):
    name = os.fsdecode(b"=[red]\x1b[2J\xe9.wav")
    record(name)
    assert run(["encode", name, "-o", "."]) == 0
    for style in ([], ["--json"], ["--csv"]):
        assert run(["info", f"{name}.stapes", f"{name}.absent", *style]) == 1
    out, errors = capsys.readouterr()
    assert "\x1b" not in out + errors
    text, as_json, _, as_csv = out.splitlines()
    assert text.startswith("=[red]")
    assert json.loads(as_json)["file"] == f"{name}.stapes"
    assert as_csv.startswith("'=[red]")


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "stapes", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "encode" in result.stdout
    assert not loaded & {"av", "matplotlib", "torch", "onnxruntime", "sklearn"}


def test_a_closed_pipe_ends_the_program_quietly():
    stapes("encode a.wav -o a.stapes")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "stapes", "info", "a.stapes"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_decode_replaces_its_own_sound_but_never_a_recording(capsys):
    original = Path("a.wav").read_bytes()
    assert stapes("encode a.wav -o a.stapes --codec opus") == 0
    assert stapes("decode a.stapes -o a.wav") == 2
    assert "is not sound that Stapes decoded" in capsys.readouterr().err
    assert Path("a.wav").read_bytes() == original
    assert stapes("decode a.stapes -o b.wav") == stapes("decode a.stapes -o b.wav") == 0
