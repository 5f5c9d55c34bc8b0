"""`stapes watch`. All sound is simulated."""

import json

import numpy as np
import pytest
import soundfile
from support.plant import RATE, baseline, packets, sound

import stapes
from stapes.cli.main import run


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    random = np.random.default_rng(0)
    stages = [(30, {}), (5, {"running": False}), (12, {"wear": 1}), (2, {"wear": 12})]
    path = tmp_path_factory.mktemp("watch") / "pump.wav"
    soundfile.write(path, np.concatenate([sound(random, **c) for n, c in stages for _ in range(n)]), RATE)
    return [str(path), "--clip", "2", "--baseline-clips", "25"]


@pytest.mark.slow
def test_a_life_is_told_in_events_and_drawn(life, tmp_path, capsys):
    machine = ["--rpm", "1470", "--bearing", "9,7.94,39.04"]
    assert run(["watch", *life, "--every", "10m", *machine, "--plot", str(tmp_path / "life.png")]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("0d 04:00:00  clip 24  learned")
    assert "0d 07:00:00  clip 42  warning: outer race: " in out
    assert out.endswith("(since 0d 05:50:00)\n")
    assert "49 clips, 5 of them stopped; 1 alarm. Severity at the end: danger" in err
    assert (tmp_path / "life.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_a_row_for_each_clip(life, capsys):
    assert run(["watch", *life, "--every", "60", "--json"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["time"] for row in rows] == list(range(0, 49 * 60, 60))
    assert [rows[at]["verdict"] for at in (0, 32, 40)] == ["learning", "silent", "anomaly"]
    assert [rows[at]["severity"] for at in (30, 45, 48)] == ["none", "warning", "danger"]
    assert rows[48]["events"] == ["escalated"]
    assert rows[48]["trend"] > rows[45]["trend"] > 1


def test_stored_packets_are_watched_in_the_order_of_their_times_from_a_model(tmp_path, capsys):
    stapes.learn(baseline()).save(tmp_path / "pump.model")
    clips = enumerate(packets(5) + packets(10, wear=1))
    records = [stapes.Record(packet, 1, at, 1.8e9 + 3_600 * at, 0, 2) for at, packet in clips]
    stapes.write_records(tmp_path / "a.stapes", records[8:])
    stapes.write_records(tmp_path / "b.stapes", records[:8])
    assert run(["watch", str(tmp_path), "--model", str(tmp_path / "pump.model")]) == 0
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("2027-01-15 20:00:00Z  clip 12  warning")
    assert last.endswith("(since 2027-01-15 13:00:00Z)")


def test_too_few_clips_are_not_called_healthy(life, capsys):
    assert run(["watch", life[0]]) == 0
    assert "Nothing could be judged" in capsys.readouterr().err


@pytest.mark.parametrize(
    "wrong", [["--every", "0"], ["--every", "soon"], ["--baseline-clips", "3"], ["--plot", "life.txt"]]
)
def test_a_wrong_call_is_refused(life, wrong, capsys):
    assert run(["watch", *life, *wrong]) == 2
    assert capsys.readouterr().out == ""
