import numpy as np
import pytest
from bench_data import read_csv
from labelled_sounds import RATE, simulated, write_backbone, write_classes

import stapes
from stapes.cli.main import run
from stapes.lab.classify.dataset import make_dataset
from stapes.lab.classify.results import measures
from stapes.tasks.classify.labelled import find_labelled


def test_measures_are_means_over_classes():
    found = measures(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    assert found == pytest.approx({"accuracy": 3 / 4, "precision": 3 / 4, "recall": 5 / 6, "f1": 11 / 15})


def test_data_without_folds_gets_five_and_loses_its_copies(tmp_path):
    sounds, notices = write_classes(tmp_path, (5, 5, 5)), []
    (sounds / "hiss" / "again.wav").write_bytes((sounds / "hiss" / "0.wav").read_bytes())
    dataset = make_dataset(sounds, find_labelled(sounds, pytest.fail), 0, 1, pytest.fail, notices.append)
    assert len(set(zip(dataset.folds, dataset.classes, strict=True))) == len(dataset.recordings) == 15
    assert len(notices) == 1


def test_no_network_hears_its_test_fold_and_a_new_mel_row_trains_nothing(tmp_path):
    """The two folds label hiss and ticks the other way round, so only a leak could name those rightly."""
    sounds, out = write_classes(tmp_path / "sounds", (4, 4, 4)), tmp_path / "out"
    lines, swapped = ["file,label,fold"], {"hiss": "ticks", "ticks": "hiss", "whistle": "whistle"}
    for kind, other in swapped.items():
        lines += [f"{kind}/{n}.wav,{kind},A" if n < 2 else f"{kind}/{n}.wav,{other},B" for n in range(4)]
    (sounds / "labels.csv").write_text("\n".join(lines))
    command = [
        "bench",
        "classify",
        str(sounds / "labels.csv"),
        "-o",
        str(out),
        "--jobs",
        "1",
        "--tuned-on",
        "B",
    ]
    command += ["--network", str(write_backbone(tmp_path / "backbone")), "--codec", "mel:400"]
    assert run(command) == 0
    cells = {path: path.stat().st_mtime_ns for path in (out / "cache" / "cells").iterdir()}
    assert run([*command, "--codec", "mel:700"]) == 0
    assert all(path.stat().st_mtime_ns == written for path, written in cells.items())
    assert (len(cells), len(list((out / "cache" / "cells").iterdir()))) == (4, 6)

    rows = read_csv(out / "results.csv")
    assert [row["codec"] for row in rows] == ["mel:400", "mel:700"]
    for column in ("accuracy", "accuracy_tuned_fold", "accuracy_other_folds"):
        assert [float(row[column]) for row in rows] == pytest.approx([1 / 3, 1 / 3])
    sizes = [len(stapes.encode(simulated(kind, n), RATE, "mel")) for kind in swapped for n in range(4)]
    assert float(rows[0]["bitrate"]) == pytest.approx(8 * np.mean(sizes), rel=0.03)
    assert len(read_csv(out / "predictions.csv")) == 24
    assert "Fold tuned on" in (out / "report.html").read_text()


def test_a_run_without_any_result_keeps_the_earlier_tables(tmp_path, monkeypatch):
    sounds, out = write_classes(tmp_path / "sounds", (5, 5, 5)), tmp_path / "out"
    out.mkdir()
    (out / "results.csv").write_text("earlier")
    monkeypatch.setattr("stapes.lab.classify.bench._trials", lambda *arguments: [])
    network = write_backbone(tmp_path / "backbone")
    options = ["--codec", "raw", "--network", str(network), "--jobs", "1", "-o", str(out)]
    assert run(["bench", "classify", str(sounds), *options]) == 1
    assert (out / "results.csv").read_text() == "earlier"
