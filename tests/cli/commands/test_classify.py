import csv
import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.labelled_sounds import CLASSES, RATE, simulated, write_backbone, write_classes, write_sound

import stapes
from stapes.archive import Archive
from stapes.cli.main import run
from stapes.codecs.registry import make_codec
from stapes.errors import ModelError, PacketError
from stapes.tasks.classify.base import make_network
from stapes.tasks.classify.datasets.discovery import Entry
from stapes.tasks.classify.model import Classifier
from stapes.tasks.classify.training_clips import gather


def call(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run([str(argument) for argument in arguments])
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def named(*arguments):
    result = call("classify", *arguments, "--json")
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Unequal classes, with a broken file, a silent one, a copy, and a long recording that has a pause."""
    root = tmp_path_factory.mktemp("classify")
    sounds = write_classes(root / "sounds", (25, 15, 5))
    (sounds / "hiss" / "broken.wav").write_text("not sound")
    write_sound(sounds / "hiss" / "copy.wav", simulated("hiss", 0))
    write_sound(sounds / "ticks" / "silent.wav", np.zeros(RATE))
    write_sound(sounds / "whistle" / "long.wav", np.pad(simulated("whistle", 50, 20), (0, 10 * RATE)))
    paths = sorted(sounds.rglob("*.wav"))
    groups = {"hiss": "noise", "ticks": "noise", "whistle": "=tone"}
    lines = [f"{path.relative_to(root)},{path.parent.name},{groups[path.parent.name]}" for path in paths]
    (root / "labels.csv").write_text("\n".join(["file,label,group", *lines]))
    backbone, model = write_backbone(root / "backbone", 16), root / "model"
    result = call("train", root / "labels.csv", "-o", model, "--network", backbone)
    return SimpleNamespace(model=model, sounds=sounds, backbone=backbone, **vars(result))


@pytest.fixture(scope="module")
def classifier(trained):
    return Classifier.from_archive(Archive.load(trained.model))


def test_training_survives_bad_files_and_ends_with_accuracy_and_a_picture(trained):
    assert trained.status == 1
    assert trained.err.count("broken.wav") == 1
    assert "rest of the file: 2 clips" in trained.err and "copied: 1 clip" in trained.err
    table = [line.split() for line in trained.out.splitlines()[1:4]]
    assert table == [["hiss", "20", "5", "100%"], ["ticks", "12", "3", "100%"], ["whistle", "6", "1", "100%"]]
    assert trained.model.with_name("model.confusion.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("bitrate", [150, 400, 3000])
def test_one_model_names_new_sounds_at_any_bitrate(classifier, bitrate):
    for kind in CLASSES:
        naming = classifier.classify(stapes.encode(simulated(kind, 99), RATE, "mel", bitrate=bitrate))
        assert naming.label == kind
        assert sum(guess.probability for guess in naming.top) == pytest.approx(1)


def test_a_long_recording_gives_a_timeline_equal_to_that_of_its_packets(trained, tmp_path):
    parts = [simulated("ticks", 70, 10), np.zeros(10 * RATE), simulated("whistle", 70, 10)]
    street = write_sound(tmp_path / "street.wav", np.concatenate(parts))
    rows = named(trained.model, street)
    assert [row["start"] for row in rows] == [0, 10, 20]
    assert [(row["label"], row["group"]) for row in rows[::2]] == [("ticks", "noise"), ("whistle", "=tone")]
    assert rows[1]["unknown"] and (rows[1]["doubt"], rows[1]["group"]) == ("silence", None)
    for codec in ("mel:400", "raw"):
        assert call("encode", street, "-o", tmp_path / "coded.stapes", "--codec", codec).status == 0
        assert [row["top"] for row in named(trained.model, tmp_path / "coded.stapes")] == [
            r["top"] for r in rows
        ]


def test_a_sound_unlike_any_class_is_unknown_and_most_known_sounds_are_not(classifier):
    def doubts(kind):
        return [
            classifier.classify(stapes.encode(simulated(kind, n), RATE, "mel")).doubt for n in range(80, 86)
        ]

    assert doubts("sweep") == ["unlike any class"] * 6
    assert sum(doubts(kind).count("") for kind in CLASSES) >= 12


def test_a_low_gain_is_no_silence_and_a_fragment_is_too_short(classifier):
    sound = simulated("whistle", 99)
    faint = classifier.classify(stapes.encode(sound / np.std(sound) * 1e-4, RATE, "mel"))
    assert faint.label == "whistle" and faint.doubt != "silence"
    assert classifier.classify(stapes.encode(sound[: RATE // 8], RATE, "mel")).doubt == "too short"


def test_a_packet_outside_the_bitrates_that_a_model_serves_is_refused(classifier):
    packet = stapes.encode(simulated("hiss", 99), RATE, "mel", bitrate=1000)
    with pytest.raises(PacketError, match="not from mel:1000"):
        replace(classifier, calibrations=classifier.calibrations[:3]).classify(packet)


def test_bad_inputs_fail_alone_and_csv_keeps_text_as_text(trained, tmp_path):
    whistle = write_sound(tmp_path / "whistle.wav", simulated("whistle", 99))
    call("encode", whistle, "-o", tmp_path / "digest.stapes")
    result = call(
        "classify", trained.model, tmp_path / "gone.wav", tmp_path / "digest.stapes", whistle, "--csv"
    )
    assert result.status == 1
    assert "gone.wav" in result.err and "this is a digest packet" in result.err
    (row,) = csv.DictReader(io.StringIO(result.out))
    assert (row["label"], row["group"]) == ("whistle", "'=tone")
    assert {row["label_2"], row["label_3"]} == {"hiss", "ticks"}


def test_classify_runs_where_pytorch_cannot_be_imported(trained):
    script = "import sys; sys.modules.update(torch=None, timm=None); from stapes.cli.main import main; main()"
    arguments = ["classify", trained.model, trained.sounds / "ticks" / "0.wav"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert " dB  ticks " in result.stdout


@pytest.mark.parametrize("fact", ["labels", "calibrations", "groupings", "codec", "shortest"])
def test_a_damaged_model_is_refused(trained, fact):
    archive = Archive.load(trained.model)
    with pytest.raises(ModelError):
        Classifier.from_archive(replace(archive, facts={**archive.facts, fact: None}))


@pytest.mark.parametrize("wrong", [["--codec", "digest"], ["--bitrate", "5"], ["--network", "nothing"]])
def test_a_wrong_call_trains_nothing(trained, tmp_path, wrong):
    assert (
        call("train", trained.sounds, "-o", tmp_path / "m", "--network", trained.backbone, *wrong).status == 2
    )
    assert not list(tmp_path.iterdir())


def test_a_model_never_replaces_a_recording(trained):
    result = call("train", trained.sounds, "-o", trained.sounds / "hiss" / "0.wav")
    assert result.status == 2 and "not a Stapes classifier" in result.err


def test_one_recording_a_class_is_refused_since_nothing_can_be_held_out(trained, tmp_path):
    sounds = write_classes(tmp_path / "sounds", (1, 1, 1))
    result = call("train", sounds, "-o", tmp_path / "m", "--network", trained.backbone)
    assert result.status == 1 and "second recording" in result.err


def test_stored_packets_train_a_model_and_stand_for_no_higher_bitrate(trained, tmp_path):
    sounds, packets = write_classes(tmp_path / "sounds", (5, 5, 5)), tmp_path / "packets"
    assert call("encode", sounds, "-o", packets, "--bitrate", 400).status == 0
    training = ("train", packets, "-o", tmp_path / "model", "--network", trained.backbone)
    refused = call(*training, "--bitrate", 1000)
    assert refused.status == 2 and "stored as mel:400" in refused.err
    result = call(*training)
    assert result.status == 0, result.err
    measured = [line.split(": ")[0] for line in result.out.splitlines() if line.startswith("mel:")]
    assert measured == ["mel:100", "mel:200", "mel:400"]


def test_a_sound_under_a_tenth_of_a_second_is_learned_from_and_named(trained, tmp_path):
    path = tmp_path / "20240501_060000.wav"
    write_sound(path, simulated("hiss", 0)[: RATE // 20])
    network, codecs = make_network(str(trained.backbone)), [make_codec("mel:400")]
    assert len(gather([Entry(path, "hiss", "a")], codecs, network, pytest.fail).clips) == 1
    assert [row["time"] for row in named(trained.model, path, "--zone", "UTC+2")] == [1_714_536_000]
