import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from matplotlib.image import imread

from stapes import encode, load
from stapes.cli.main import run
from stapes.codecs.container import Record, read_records, to_bytes
from stapes.signal.simulate import RATE, Pump

SECONDS = 2.5


def stapes(line):
    return run(line.split())


def record(path, seed, seconds=SECONDS, **pump):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, Pump(**pump).record(seconds, np.random.default_rng(seed)), RATE)


def rows(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    for number in range(24):
        record(folder / "healthy" / f"clip {number}.wav", number)
    (folder / "healthy" / "notes.txt").write_text("north pump")
    record(folder / "later" / "fine.wav", 100)
    record(folder / "later" / "worn.flac", 101, bearing_wear=1.5)
    sf.write(folder / "later" / "off.wav", np.zeros(2 * RATE), RATE)
    assert run(["learn", str(folder / "healthy"), "-o", str(folder / "model")]) == 0
    return folder


@pytest.fixture(autouse=True)
def inside(plant, tmp_path, monkeypatch, capsys):
    shutil.copytree(plant, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()


def test_learn_prints_the_rate_that_its_clips_support(capsys):
    assert stapes("learn healthy -o new") == 0
    assert "False-alarm rate: 4%" in capsys.readouterr().out
    assert Path("new").read_bytes() == Path("model").read_bytes()


def test_check_tells_healthy_faulty_and_silent_apart(capsys):
    assert stapes("check model later --json") == 0
    fine, off, worn = rows(capsys)
    assert (fine["file"], fine["start"], fine["anomaly"]) == ("later/fine.wav", 0, False)
    assert (off["anomaly"], off["explanation"]) == (False, "machine off or microphone dead")
    assert worn["anomaly"] is True
    assert worn["score"] > worn["threshold"] > fine["score"]


def test_check_names_the_part_of_a_machine_that_is_described(capsys):
    machine = "--rpm 1470 --bearing 9,7.94,39.04 --vanes 6"
    assert stapes(f"check model later {machine} --json") == 0
    found = rows(capsys)
    assert [row["diagnosis"] for row in found] == [None, None, "outer race"]
    assert "this fault gives 87.8 at 1470 rpm" in found[2]["evidence"]
    assert stapes(f"check model later {machine} --csv") == 0
    table = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row["diagnosis"] for row in table] == ["", "", "outer race"]
    assert stapes(f"check model later {machine}") == 0
    assert "Diagnosis: outer race (impacts 87" in capsys.readouterr().out
    assert stapes("check model later --bearing 9,7.94,39.04") == 2
    assert "give the rpm" in capsys.readouterr().err


def test_a_recording_and_its_packet_get_the_same_answer(capsys):
    stapes("encode later -o packets")
    stapes("encode healthy -o healthy-packets")
    assert stapes("learn healthy-packets -o from-packets") == 0
    capsys.readouterr()
    scores = []
    for line in ("model later", "model packets", "from-packets later"):
        assert stapes(f"check {line} --json") == 0
        scores.append([row["score"] for row in rows(capsys)])
    assert scores[0] == scores[1] == scores[2]


def test_packets_are_learned_in_time_order_and_each_once():
    stapes("encode healthy -o packets")
    packets = [
        next(read_records(Path(f"packets/clip {n}.wav.stapes").read_bytes())).packet for n in range(24)
    ]
    records = [Record(packet, 7, n, 1e9 + n, 0, SECONDS) for n, packet in enumerate(packets)]
    Path("sent.stapes").write_bytes(to_bytes(records[12:] + records[:12] + records[:5]))
    assert stapes("learn sent.stapes -o new") == 0
    assert Path("new").read_bytes() == Path("model").read_bytes()


def test_a_long_recording_is_cut_to_the_length_that_the_model_learned(capsys):
    record("long.wav", 100, seconds=4 * SECONDS + 1)
    assert stapes("check model long.wav --json") == 0
    assert [(row["start"], row["anomaly"]) for row in rows(capsys)] == [
        (n * SECONDS, False) for n in range(4)
    ]


def test_a_bad_or_unlike_recording_is_named_and_stops_nothing(capsys):
    Path("later/a-broken.wav").write_text("<html>")
    record("later/b-short.wav", 100, seconds=0.3)
    assert stapes("check model later --json") == 1
    captured = capsys.readouterr()
    assert len(captured.out.splitlines()) == 3
    assert "a-broken.wav" in captured.err
    assert "b-short.wav at 0 s: the clip cannot be scored: its length" in captured.err


def test_learn_goes_on_past_a_bad_recording_and_names_what_it_left_out(capsys):
    Path("healthy/broken.wav").write_bytes(b"")
    shutil.copy("later/off.wav", "healthy")
    assert stapes("learn healthy -o new") == 1
    messages = capsys.readouterr().err
    assert "broken.wav" in messages
    assert "left out healthy/off.wav at 0 s: machine off" in messages
    assert Path("new").read_bytes() == Path("model").read_bytes()


def test_learn_names_a_stray_clip(capsys):
    shutil.copy("later/worn.flac", "healthy")
    assert stapes("learn healthy -o new") == 0
    assert "healthy/worn.flac at 0 s is unlike all other clips" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learn healthy -o new --false-alarms 0.01", "needs at least 99 healthy clips"),
        ("learn healthy -o new --false-alarms 5", "0.05 is 5%"),
        ("learn healthy -o new --detector psychic", "nearest"),
        ("learn healthy -o new --detector paper", "more than a digest packet holds"),
        ("learn healthy -o later", "is not a file"),
        ("learn healthy -o later/fine.wav", "is not a Stapes detector file"),
        ("learn healthy -o healthy/notes.txt", "is not a Stapes detector file"),
        ("encode later/fine.wav -o model", "is not a .stapes file"),
        ("check model later --plot new.doc", ".png"),
        ("check model later --json --csv", "not both"),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(capsys, line, cause):
    assert stapes(line) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("new*"))


@pytest.mark.slow
def test_a_name_stays_text_in_a_spreadsheet_and_a_plot(capsys):
    shutil.copy("later/worn.flac", "=1+$\\x$.flac")
    assert stapes("check model =1+$\\x$.flac --csv --plot worst.png") == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["file"].startswith("'=1+")
    assert imread("worst.png").std() > 0.05


@pytest.mark.slow
def test_the_demo_finds_the_fault_and_saves_its_picture(capsys):
    assert stapes("demo") == 0
    lines = capsys.readouterr().out.splitlines()
    assert "simulated" in lines[0]
    assert all(line.endswith("healthy") for line in lines if " healthy   " in line)
    assert "impacts or beats at 87" in next(line for line in lines if "100% worn" in line)
    assert imread("stapes-demo.png").std() > 0.05


@pytest.mark.parametrize(
    ("inputs", "status"), [("later/fine.wav later/off.wav", 0), ("later", 3), ("later absent.wav", 1)]
)
def test_check_can_tell_a_script_that_it_flagged_a_clip(inputs, status):
    assert stapes(f"check model {inputs} --fail-if-flagged") == status


def test_a_model_hears_the_channel_that_it_learned_from(capsys):
    def stereo(path, seed, left):
        random = np.random.default_rng(seed)
        pump = Pump().record(SECONDS, random)
        sf.write(path, np.stack([random.normal(0, left, len(pump)), pump], 1), RATE)

    Path("stereo").mkdir()
    for number in range(24):
        stereo(f"stereo/{number}.wav", number, 0.2)
    stereo("new.wav", 100, 0.2)
    assert stapes("learn stereo -o right --channel 2") == 0
    for command in ("check right", "watch --model right"):
        scores = []
        for option in ("", "--channel 2", "--channel 1"):
            capsys.readouterr()
            assert stapes(f"{command} new.wav --json {option}") == 0
            scores.append(rows(capsys)[0]["score"])
        assert scores[0] == scores[1] < scores[2]


def test_a_long_file_that_is_cut_short_gives_each_intact_clip_the_verdict_that_it_gets_alone(capsys):
    sounds = [Pump(bearing_wear=wear).record(SECONDS, np.random.default_rng(200)) for wear in (0, 1.5, 3)]
    kinds = [*(encode(sound, RATE) for sound in [*sounds, 0 * sounds[0]]), b"\x0b" * 5]
    packets = [kinds[at % 5] for at in range(301)]
    records = [Record(packet, 1, at, None, at * SECONDS, SECONDS) for at, packet in enumerate(packets)]
    Path("long.stapes").write_bytes(to_bytes(records)[:-10])
    assert stapes("check model long.stapes --json") == 1
    out, errors = capsys.readouterr()
    found, verdicts = [*map(json.loads, out.splitlines())], [*map(load("model").check, kinds[:4])] * 60
    assert [row["start"] for row in found] == [at * SECONDS for at in range(300) if at % 5 < 4]
    assert [(row["state"], row["explanation"]) for row in found] == [
        (v.state, v.explanation) for v in verdicts
    ]
    assert [row["score"] for row in found] == pytest.approx([verdict.score for verdict in verdicts])
    assert errors.count("stapes: long.stapes") == 61
