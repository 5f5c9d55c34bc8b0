"""`stapes bench lives`. All sound is simulated."""

import csv

import numpy as np
import pytest
import soundfile
from support.plant import RATE, sound

import stapes
from stapes.cli.main import run
from stapes.lab.lives.cases import Case, find_sources
from stapes.lab.lives.measures import Outcome, summary
from stapes.lab.lives.stories import Plant, Scene, Story
from stapes.signal.simulate import Pump


@pytest.mark.slow
def test_a_life_and_the_stories_of_a_machine_are_scored(tmp_path, capsys):
    random = np.random.default_rng(0)
    clips = [sound(random, wear=wear) for wear in [0] * 60 + [12] * 2]
    soundfile.write(tmp_path / "worn.wav", np.concatenate(clips), RATE)
    (tmp_path / "lives.csv").write_text("file,clip_seconds,every_seconds,healthy_clips\nworn.wav,2,600,60\n")
    for name, count, wear in (("train/normal", 50, 0), ("test/normal", 20, 0), ("test/anomaly", 20, 2)):
        (tmp_path / "pump" / name).parent.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            clip = Pump(bearing_wear=wear).record(0.6, random)
            soundfile.write(tmp_path / "pump" / f"{name}_{number}.wav", clip, RATE)
    assert run(["bench", "lives", str(tmp_path), "-o", str(tmp_path / "out"), "--jobs", "1"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split() == ["digest:51", "1", "0", "1", "9", "0", "0"]
    assert "give --speech" in err
    with (tmp_path / "out" / "cases.csv").open() as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert (rows["worn"]["first_danger"], rows["worn"]["bytes_a_clip"]) == ("61", "51.0")
    assert rows["pump: fault, then a stop"]["last_severity"] == "warning"


def test_a_story_has_the_levels_that_it_states():
    tone = np.sin(np.arange(RATE, dtype=np.float32))
    plant = Plant({"train": [tone]}, [np.random.default_rng(0).normal(size=3 * RATE)], seed=0)
    scenes = [
        Scene("train", 1),
        Scene("train", 1, gain_db=3),
        Scene("stopped", 1),
        Scene("stopped", 1, has_talk=True),
    ]
    levels = np.array([20 * np.log10(clip.samples.std()) for clip in plant.play(Story("levels", scenes))])
    assert levels - levels[0] == pytest.approx([0, 3, -15.1, -8.9], abs=0.5)


def test_early_and_missing_calls_are_counted():
    def outcome(kind, *severities):
        return Outcome.of(Case("name", kind, [], 10, healthy_clips=2), severities)

    assert summary(
        [
            outcome("life", "none", "notice", "warning", "danger"),
            outcome("life", "none", "danger", "none", "danger"),
            outcome("fault story", "none", "none", "warning", "notice"),
            outcome("harmless story", "warning", "none"),
        ]
    ) == {
        "lives": 2,
        "warned_while_healthy": 1,
        "ended_in_danger": 1,
        "simulated_stories": 2,
        "faults_missed": 1,
        "false_warnings": 1,
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffile,clip_seconds,every_seconds,healthy_clips\r\na.wav,0.5,50,7\r\n\r\n",
        "Healthy_clips ; File;clip_seconds;every_seconds\n7;a.wav;0,5;50\n",
    ],
)
def test_an_index_is_read_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "lives.csv").write_bytes(text.encode())
    (life,) = find_sources([tmp_path])
    assert (life.name, life.clip_seconds, life.every, life.healthy_clips) == ("a", 0.5, 50, 7)


@pytest.mark.parametrize("row", ["a.wav,1", "a.wav,1,nan,3", "a.wav,1,-5,3", "a.wav,1,5,many"])
def test_a_wrong_index_is_refused_by_name(tmp_path, row):
    (tmp_path / "lives.csv").write_text(f"file,clip_seconds,every_seconds,healthy_clips\n{row}\n")
    with pytest.raises(stapes.SettingError, match=r"lives\.csv needs"):
        find_sources([tmp_path])
