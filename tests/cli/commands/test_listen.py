"""`listen`, and the other commands with the tags codec."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support.taggers import RATE, tone, write_tagger

import stapes
from stapes.cli.main import run

pytestmark = pytest.mark.usefixtures("tagger")


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("street.wav", np.append(tone("Truck", 10), tone("Dog", 10, amplitude=0.01)), RATE)

    def call(line, status=0):
        result, said = run(line.split()), capsys.readouterr()
        assert result == status, said.err
        return said.err if status else said.out

    return call


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_recording_and_its_packets_give_the_same_sounds_and_levels(call, monkeypatch):
    truck, dog = rows(call("listen street.wav --json"))
    assert (truck["start"], truck["tags"][0]["label"], truck["source"]) == (0, "Truck", "road")
    assert (dog["start"], dog["source"], dog["pollution"], dog["calibrated"]) == (10, "animals", False, False)
    assert [truck["laeq"], dog["laeq"], dog["lafmax"]] == pytest.approx([-21.8, -46.2, -46.2], abs=0.3)
    call("encode street.wav --codec tags -o street.stapes")
    monkeypatch.setenv("STAPES_TAGGER", "absent")
    stored = rows(call("listen street.stapes --json"))
    assert [row | {"file": "street.wav"} for row in stored] == [truck, dog]


def test_calibrated_levels_are_shown_as_sound_pressure_and_others_are_not(call):
    assert "LAeq -21.8  LAFmax -21.8  LA90 -21.8 dBFS(A)  [road, pollution-related] Truck 99%" in call(
        "listen street.wav"
    )
    assert "LA90 98.2 dB(A)" in call("listen street.wav --calibration 120")
    table = list(csv.DictReader(io.StringIO(call("listen street.wav --calibration 120 --csv"))))
    assert [table[0][column] for column in ("label", "laeq", "calibrated")] == ["Truck", "98.2", "true"]
    for wrong in ("nan", "-26"):
        assert "0 to 200 dB" in call(f"listen street.wav --calibration {wrong}", 2)


@pytest.mark.parametrize(("codec", "source"), [("digest", None), ("mel", None), ("raw", "road")])
def test_other_packets_give_what_they_can(call, codec, source):
    call(f"encode street.wav --codec {codec} -o street.stapes")
    row = rows(call("listen street.stapes --json"))[0]
    assert (row["source"], row["estimate"]) == (source, source is None)
    assert row["laeq"] == pytest.approx(-21.8, abs=2)


def test_the_option_names_a_tagger_for_one_call_and_a_faulty_one_is_reported_once(call, tmp_path):
    write_tagger(tmp_path / "other", [7000, 7000, 7000, 2000, 7000])
    assert rows(call("listen street.wav --tagger other --json"))[0]["source"] == "rail"
    assert rows(call("listen street.wav --json"))[0]["source"] == "road"
    soundfile.write("second.wav", tone("Dog"), RATE)
    assert call("listen street.wav second.wav --tagger .", 1).count("cannot read the tagger's") == 1


@pytest.mark.parametrize(
    "line",
    [
        "decode street.stapes -o out.wav",
        "decode street.stapes -o out.png",
        "encode street.stapes --codec mel -o out.stapes",
        "encode street.stapes --codec digest -o out.stapes",
    ],
)
def test_nothing_else_can_be_made_from_tags(call, tmp_path, line):
    call("encode street.wav --codec tags -o street.stapes")
    assert "only" in call(line, 1)
    assert not list(tmp_path.glob("out.*"))


def test_a_plan_knows_the_size_of_tags(call):
    assert rows(call("plan --codec tags --allowance 10MB --json"))[0]["bytes"] == 32


@pytest.fixture
def site(tmp_path):
    for name, label in [("deliveries", "Truck"), ("kennel", "Dog"), ("tram", "Train")]:
        (tmp_path / "site" / name).mkdir(parents=True)
        for take in range(5):
            samples = tone(label, amplitude=0.02 * (take + 1), seed=take)
            soundfile.write(tmp_path / "site" / name / f"{'abcde'[take]}{name}.wav", samples, RATE)


@pytest.mark.slow
def test_five_clips_a_class_make_a_head_without_pytorch(call, site):
    without_torch = "import sys; sys.modules['torch'] = None; from stapes.cli.main import main; main()"
    command = [sys.executable, "-c", without_torch, "train", "site", "--codec", "tags", "-o", "site.model"]
    trained = subprocess.run(command, capture_output=True, text=True)
    assert "tags:32: 100.0% of 15 held-out clips" in trained.stdout, trained.stderr
    assert [row["label"] for row in rows(call("classify site.model street.wav --json"))] == [
        "deliveries",
        "kennel",
    ]
    model = stapes.load("site.model")
    for size in (11, 32, 222):
        assert model.classify(stapes.encode(tone("Train", seed=9), RATE, f"tags:{size}")).label == "tram"
    assert model.classify(stapes.encode(tone("Music"), RATE, "tags")).unknown


@pytest.mark.slow
def test_the_bench_takes_the_head_for_tags(call, site):
    table = call("bench classify site --codec tags:11 --codec tags:32 --jobs 1 -o bench")
    assert [line.split()[:2] for line in table.splitlines()[-2:]] == [
        ["head", "tags:11"],
        ["head", "tags:32"],
    ]
    assert table.count("100.0") >= 2
