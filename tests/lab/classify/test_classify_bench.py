from dataclasses import replace

import numpy as np
import pytest
from support.bench_data import read_csv
from support.labelled_sounds import RATE, simulated, write_backbone, write_classes, write_sound
from support.twostage_weights import TINY_PRESET, tiny_weights

import stapes
from stapes.cli.main import run
from stapes.codecs.anchors.raw import RawCodec
from stapes.codecs.twostage import TwoStageCodec
from stapes.lab.classify.clips import usable_clips
from stapes.lab.classify.dataset import Dataset, for_task, make_dataset
from stapes.lab.classify.results import ClassificationTrial, in_groups, measures, recording_weights
from stapes.papers.two_stage.classifiers import three_mel_training, waveform_training
from stapes.papers.two_stage.codec_training.presets import PRESETS
from stapes.tasks.classify.base import make_network
from stapes.tasks.classify.datasets.discovery import find_labelled
from stapes.tasks.classify.training_clips import gather

pytestmark = pytest.mark.torch


def bench(labelled, out, *options):
    return run([str(part) for part in ("bench", "classify", labelled, "-o", out, "--jobs", 1, *options)])


def cached_jobs_in(out):
    return {path: path.stat().st_mtime_ns for path in (out / "cache" / "cells").iterdir()}


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    """Six clips in two folds, for networks that hardly train."""
    for presets, name in (
        (three_mel_training.PRESETS, "quick"),
        (waveform_training.QUICK, "cnn-waveform"),
        (waveform_training.QUICK, "cnn-compressed"),
    ):
        preset = presets[name]
        monkeypatch.setitem(presets, name, replace(preset, recipe=replace(preset.recipe, epochs=1), batch=2))
    sounds = write_classes(tmp_path / "sounds", (2, 2, 2))
    groups = {"hiss": "noise", "ticks": "noise", "whistle": "tone"}
    lines = [f"{kind}/{n}.wav,{kind},{group},{n + 1}" for kind, group in groups.items() for n in range(2)]
    (sounds / "labels.csv").write_text("\n".join(["file,label,group,fold", *lines]))
    return sounds / "labels.csv"


def test_measures_are_means_over_classes():
    found = measures(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    assert found == pytest.approx({"accuracy": 3 / 4, "precision": 3 / 4, "recall": 5 / 6, "f1": 11 / 15})


def test_data_without_folds_gets_five_and_loses_its_copies(tmp_path):
    sounds, notices = write_classes(tmp_path, (5, 5, 5)), []
    (sounds / "hiss" / "again.wav").write_bytes((sounds / "hiss" / "0.wav").read_bytes())
    clips = usable_clips(find_labelled(sounds, pytest.fail).entries, tmp_path, 1, pytest.fail, notices.append)
    dataset = make_dataset(sounds, clips, {}, 0, notices.append)
    assert len(set(zip(dataset.folds, dataset.classes, strict=True))) == len(dataset.clips) == 15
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
    cached_jobs = {path: path.stat().st_mtime_ns for path in (out / "cache" / "cells").iterdir()}
    assert run([*command, "--codec", "mel:700"]) == 0
    assert all(path.stat().st_mtime_ns == written for path, written in cached_jobs.items())
    assert (len(cached_jobs), len(list((out / "cache" / "cells").iterdir()))) == (4, 6)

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
    monkeypatch.setattr("stapes.lab.classify.bench.run_trials", lambda *arguments: [])
    network = write_backbone(tmp_path / "backbone")
    options = ["--codec", "raw", "--network", str(network), "--jobs", "1", "-o", str(out)]
    assert run(["bench", "classify", str(sounds), *options]) == 1
    assert (out / "results.csv").read_text() == "earlier"


def test_the_bench_keeps_the_clips_that_train_keeps(tmp_path):
    sounds = write_classes(tmp_path / "sounds", (1, 1, 1))
    (sounds / "hiss" / "broken.wav").write_text("not sound")
    write_sound(sounds / "hiss" / "copy.wav", simulated("hiss", 0))
    write_sound(sounds / "whistle" / "mislabelled.wav", simulated("hiss", 0))
    write_sound(sounds / "ticks" / "silent.wav", np.zeros(RATE))
    parts = [simulated("ticks", 5, 10), simulated("ticks", 6, 10) / 200, simulated("ticks", 7, 8)]
    write_sound(sounds / "ticks" / "long.wav", np.concatenate(parts))
    entries, ours, theirs = find_labelled(sounds, pytest.fail).entries, [], []
    kept = usable_clips(entries, tmp_path / "cache", 1, ours.append, lambda notice: None)
    gathered = gather(entries, [RawCodec()], make_network("cnn-waveform"), theirs.append).clips
    assert [(e.recording, clip.seconds) for e, clip in kept] == [(c.recording, c.seconds) for c in gathered]
    assert ours == theirs and len(ours) == 2
    (last,) = (clip for _, clip in kept if clip.start == 20)
    np.testing.assert_allclose(last.read().samples, parts[2], atol=1e-4)


def test_intervals_draw_whole_recordings_and_weigh_folds_alike():
    weights = recording_weights(list("AAAAAABB"), list("xxxyzzxw"), 0)
    assert (weights[:, 0] == weights[:, 2]).all() and (weights[:, 4] == weights[:, 5]).all()
    assert (weights[:, 0] != weights[:, 3]).any()
    np.testing.assert_allclose(weights[:, :6].sum(axis=1), 0.5, rtol=1e-5)
    np.testing.assert_allclose(weights[0], [1 / 12] * 6 + [1 / 4] * 2, rtol=1e-5)


def test_the_pollution_task_has_two_classes_from_22_of_esc50(recordings):
    notices = []
    entries = for_task(find_labelled(recordings / "esc50", pytest.fail), "pollution", notices.append).entries
    assert notices == [f"files left out as their class has no group in the task: {28 * 32}"]
    labels = [entry.label for entry in entries]
    assert (labels.count("related"), labels.count("unrelated"), len(labels)) == (9 * 32, 13 * 32, 22 * 32)


def test_a_derived_group_wins_by_the_sum_of_its_classes():
    dataset = Dataset("", [], [], ["car", "owl", "van"], np.array([2, 1]), [], {})
    trial = ClassificationTrial("", None, [], None, np.log([[0.3, 0.4, 0.3], [0.1, 0.8, 0.1]]))
    grouped, (summed,) = in_groups(dataset, [trial], {"car": "traffic", "owl": "bird", "van": "traffic"})
    assert (grouped.labels, grouped.classes.tolist()) == (["bird", "traffic"], [1, 0])
    np.testing.assert_allclose(np.exp(summed.logits), [[0.4, 0.6], [0.8, 0.2]])


def test_derived_groups_come_from_the_network_that_learned_the_classes(sheet, tmp_path):
    out, options = tmp_path / "out", ["--codec", "raw", "--test-fold", 1, "--network", "cnn-waveform"]
    assert bench(sheet, out, *options) == 0
    cached_jobs = cached_jobs_in(out)
    assert bench(sheet, out, *options, "--task", "group", "--derived") == 0
    assert cached_jobs_in(out) == cached_jobs
    rows = read_csv(out / "predictions.csv")
    assert [row["label"] for row in rows] == ["noise", "noise", "tone"]
    assert {row["named"] for row in rows} <= {"noise", "tone"}
    right = np.mean([row["named"] == row["label"] for row in rows])
    assert float(read_csv(out / "results.csv")[0]["accuracy"]) == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize("options", [[], ["--derived"]])
def test_a_task_with_one_readable_group_is_refused(sheet, tmp_path, capsys, options):
    for path in (sheet.parent / "whistle").iterdir():
        path.write_text("not sound")
    options = ["--codec", "raw", "--network", "cnn-waveform", "--task", "group", *options]
    assert bench(sheet, tmp_path / "out", *options) == 2
    assert "needs readable clips of two" in capsys.readouterr().err


def test_the_benches_tell_when_the_codec_learned_the_scored_files(sheet, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(TINY_PRESET, steps=2))
    assert run(["fit", "twostage", str(sheet), "--fold", "1", "-o", str(tmp_path / "weights")]) == 0
    codec = ["--codec", "twostage", "--weights", str(tmp_path / "weights")]
    told = "its weights learned from 3 of the scored files"
    for fold, leaks in (("2", False), ("1", True)):
        assert bench(sheet, tmp_path / "out", *codec, "--network", "cnn-compressed", "--test-fold", fold) == 0
        assert ("no clean test" in capsys.readouterr().err) == leaks
    assert told in (tmp_path / "out" / "report.html").read_text()
    assert (
        run(["bench", "quality", str(sheet.parent), "-o", str(tmp_path / "out"), "--jobs", "1", *codec]) == 0
    )
    assert told in capsys.readouterr().err


def test_an_ensemble_takes_its_members_jobs_and_one_test_fold_scores_its_own_clips(sheet, tmp_path):
    out, (one, other) = tmp_path / "out", (write_backbone(tmp_path / name) for name in ("one", "other"))
    (other / "README.md").write_text("A folder counts by its content.")
    options = ["--codec", "raw", "--test-fold", 2, "--network", f"three-mel:{one}"]
    assert bench(sheet, out, *options, "--network", f"three-mel:{other}") == 0
    cached_jobs = cached_jobs_in(out)
    assert bench(sheet, out, *options, "--network", f"ensemble:{one},{other}") == 0
    assert cached_jobs_in(out) == cached_jobs
    member, ensemble = read_csv(out / "results.csv")
    assert (ensemble["network"], ensemble["clips"], ensemble["accuracy_sd"]) == (
        f"ensemble:{one},{other}",
        "3",
        "",
    )
    assert ensemble["accuracy"] == member["accuracy"] <= ensemble["accuracy_group"]
    assert {row["fold"] for row in read_csv(out / "predictions.csv")} == {"2"}


def test_pooled_settings_share_a_network_and_networks_share_each_decoded_packet(sheet, tmp_path, monkeypatch):
    out, decoded, decode = tmp_path / "out", [], TwoStageCodec.decode_body
    monkeypatch.setattr(
        TwoStageCodec, "decode_body", lambda self, body: decoded.append(body) or decode(self, body)
    )
    monkeypatch.setattr("stapes.lab.classify.report.after_each_codec", lambda *arguments: [])
    tiny_weights().save(tmp_path / "weights")
    options = ["--task", "group", "--test-fold", 1, "--pooled", "--weights", tmp_path / "weights"]
    options += ["--codec", "raw", "--codec", "twostage:6", "--codec", "twostage:16"]
    assert bench(sheet, out, *options, "--network", "cnn-compressed", "--network", "cnn-waveform") == 0
    rows = read_csv(out / "results.csv")
    both = "twostage:16 twostage:6"
    assert [(row["network"], row["codec"], row["learned_from"], row["reference"]) for row in rows] == [
        ("cnn-compressed", "twostage:6", both, ""),
        ("cnn-compressed", "twostage:16", both, ""),
        ("cnn-waveform", "raw", "raw", "raw"),
        ("cnn-waveform", "twostage:6", both, "raw"),
        ("cnn-waveform", "twostage:16", both, "raw"),
    ]
    assert float(rows[0]["majority"]) == pytest.approx(2 / 3)
    assert {row["label"] for row in read_csv(out / "predictions.csv")} == {"noise", "tone"}
    assert len(cached_jobs_in(out)) == 3 + 5
    assert len(decoded) == len(set(decoded)) == 2 * 6 + 1  # And one on noise, to try the codec.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--test-fold", "3"], "no fold is called '3'; there are 1, 2"),
        (["--derived"], "needs a --task"),
        (["--task", "pollution"], "they have group"),
        (["--network", "cnn-compressed"], "use --codec twostage"),
        (["--codec", "mel:400"], "mel:400 holds none"),
    ],
)
def test_a_wrong_call_names_its_cause_before_any_work(sheet, tmp_path, capsys, options, cause):
    assert bench(sheet, tmp_path / "out", "--codec", "raw", "--network", "acdnet", *options) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_packets_are_refused_as_such(tmp_path, capsys):
    sounds, packets = write_classes(tmp_path / "sounds", (1, 1, 1)), tmp_path / "packets"
    assert run(["encode", str(sounds), "-o", str(packets)]) == 0
    assert bench(packets, tmp_path / "out", "--codec", "raw", "--network", "acdnet") == 2
    assert "0.wav.stapes holds packets" in capsys.readouterr().err
