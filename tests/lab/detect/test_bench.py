import re
import shutil

import numpy as np
import pytest
from scipy.stats import hmean
from sklearn.metrics import f1_score, roc_auc_score
from support.bench_data import read_csv, write_clip, write_machine

from stapes.errors import SettingError
from stapes.lab.detect.bench import bench_detect


def cached(out):
    return {path: path.stat().st_mtime_ns for path in (out / "cache").rglob("[!.]*") if path.is_file()}


@pytest.mark.slow
def test_a_second_call_with_more_codecs_reuses_all_that_is_finished(tmp_path):
    machine, out = write_machine(tmp_path / "pump"), tmp_path / "out"
    (first,) = bench_detect([machine], ["digest:51"], out, jobs=1).rows
    before = cached(out)
    raw, again = bench_detect([machine], ["raw", "digest:51"], out, jobs=1).rows
    assert again == first
    assert before.items() < cached(out).items()
    assert first["auc"] == first["faulty_flagged"] == 1
    assert first["bytes"] <= 51 < 32_000 < raw["bytes"] == raw["bitrate"] / 8
    assert raw["reference"] == "digest:51"
    assert first["threshold"] == "held-out healthy clips, 7.7%"
    controls = {row["control"]: row for row in read_csv(out / "controls.csv")}
    assert float(controls["always faulty"]["f1"]) == pytest.approx(2 / 3)
    assert any(name.startswith("loudness, louder is faulty") for name in controls)


@pytest.mark.slow
@pytest.mark.parametrize("year", [2021, 2023])
def test_measures_agree_with_the_challenges_formulas_on_the_scores_written(tmp_path, year):
    for section in ("section_00", "section_01"):
        for domain in ("source", "target"):
            test = tmp_path / "fan" / (f"{domain}_test" if year == 2021 else "test")
            for n in range(6):
                write_clip(tmp_path / "fan" / "train" / f"{section}_{domain}_train_normal_{n:04}_a.wav")
                write_clip(test / f"{section}_{domain}_test_normal_{n:04}.wav")
                write_clip(test / f"{section}_{domain}_test_anomaly_{n:04}.wav", faulty=n < 3)
    out = tmp_path / "out"
    codecs = ["digest:51", "digest:11"] if year == 2023 else ["digest:51"]
    row, *others = bench_detect([tmp_path / "fan"], codecs, out, jobs=1).rows
    clips = [clip for clip in read_csv(out / "scores.csv") if clip["codec"] == "digest:51"]
    sections, domains = (np.array([clip[name] for clip in clips]) for name in ("section", "domain"))
    scores = np.array([float(clip["score"]) for clip in clips])
    faulty = np.array([clip["label"] == "anomaly" for clip in clips])

    def area(chosen, limit=None):
        return roc_auc_score(faulty[chosen], scores[chosen], max_fpr=limit)

    parts = [sections == name for name in ("section_00", "section_01")]
    sides = [domains == name for name in ("source", "target")]
    if year == 2021:
        terms = [area(part & side, limit) for part in parts for side in sides for limit in (None, 0.1)]
    else:
        terms = [area(part & (side | faulty)) for part in parts for side in sides]
        terms += [area(part, 0.1) for part in parts]
    assert row["dcase_score"] == row["dcase_score_overall"] == pytest.approx(hmean(terms))
    assert row["auc_low"] < row["auc"] == pytest.approx(np.mean([area(part) for part in parts]))
    assert row["f1"] == pytest.approx(f1_score(faulty, [clip["anomaly"] == "1" for clip in clips]))
    assert row["auc_difference_low"] == row["auc_difference_high"] == 0
    for other in others:
        assert other["auc_difference"] == pytest.approx(other["auc"] - row["auc"])
    part = "section_01_target_test" if year == 2021 else "section_01_test"
    lines = (out / f"submission/digest-51/nearest/decision_result_fan_{part}.csv").read_text().splitlines()
    assert len(lines) == (12 if year == 2021 else 24)
    assert all(re.fullmatch(r"section_01_\w+\.wav,[01]", line) for line in lines)


def test_an_evaluation_set_gets_submission_files_and_empty_measures(tmp_path):
    for n in range(12):
        write_clip(tmp_path / "fan" / "train" / f"normal_id_05_{n:08}.wav")
    write_clip(tmp_path / "fan" / "test" / "id_05_00000000.wav", faulty=True)
    out = tmp_path / "out"
    assert not bench_detect([tmp_path / "fan"], ["digest"], out, jobs=1).problems
    (row,) = read_csv(out / "results.csv")
    assert row["auc"] == row["f1"] == row["dcase_score"] == ""
    decisions = out / "submission/digest-51/nearest/decision_result_fan_id_05.csv"
    assert decisions.read_text() == "id_05_00000000.wav,1\n"


@pytest.mark.slow
def test_a_copy_of_a_test_clip_is_not_trained_on(tmp_path):
    machine = write_machine(tmp_path / "pump")
    shutil.copy(machine / "test" / "anomaly_0.wav", machine / "train" / "normal_99.wav")
    outcome = bench_detect([machine], ["digest"], tmp_path / "out", jobs=1)
    assert outcome.rows[0]["train_clips"] == 12
    assert "normal_99.wav" in outcome.problems[0]


@pytest.mark.slow
def test_names_stay_text_in_the_report_the_plots_and_the_tables(tmp_path):
    name = r"=<img src=x>$\frac{$ 泵"
    out = tmp_path / "out"
    bench_detect([write_machine(tmp_path / name)], ["digest"], out, jobs=1)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<img src=x>" not in page
    assert "&lt;img src=x&gt;" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert read_csv(out / "results.csv")[0]["dataset"] == f"'{name}"
    assert len(list((out / "plots").glob("*.png"))) == 2


def test_a_detector_that_reaches_no_codec_is_a_wrong_call(tmp_path):
    with pytest.raises(SettingError, match="nothing to run"):
        bench_detect([tmp_path], ["digest"], tmp_path / "out", detectors=["paper"])
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_rows(tmp_path):
    distributed = pytest.importorskip("distributed")
    from stapes.lab.harness.runner import on_cluster

    machine = write_machine(tmp_path / "pump")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=False, protocol="tcp", **options) as cluster:
        with on_cluster(cluster.scheduler_address):
            bench_detect([machine], ["digest"], tmp_path / "far")
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 4
    bench_detect([machine], ["digest"], tmp_path / "near", jobs=1)
    assert read_csv(tmp_path / "far" / "scores.csv") == read_csv(tmp_path / "near" / "scores.csv")


@pytest.mark.slow
def test_a_later_call_leaves_no_stale_output_and_a_failed_one_destroys_none(tmp_path):
    machine, out = write_machine(tmp_path / "pump"), tmp_path / "out"
    bench_detect([machine], ["digest:11"], out, jobs=1)
    (out / "plots" / "mine.png").write_text("a user's file")
    bench_detect([machine.rename(tmp_path / "fan")], ["digest:12"], out, jobs=1)
    assert [path.name for path in (out / "submission").iterdir()] == ["digest-12"]
    assert {path.name.split("-")[0] for path in (out / "plots").iterdir()} == {"fan", "mine.png"}

    results = (out / "results.csv").read_bytes()
    for path in sorted((tmp_path / "fan" / "train").iterdir())[2:]:
        path.unlink()
    assert bench_detect([tmp_path / "fan"], ["digest:12"], out, jobs=1).problems
    assert (out / "results.csv").read_bytes() == results


@pytest.mark.slow
@pytest.mark.parametrize("given", [["data"], ["data/a_train/pump", "data/a_test/pump"]])
def test_train_and_test_folders_from_separate_archives_make_one_machine(tmp_path, given):
    machine = write_machine(tmp_path / "data" / "a_train" / "pump")
    (tmp_path / "data" / "a_test" / "pump").mkdir(parents=True)
    (machine / "test").rename(tmp_path / "data" / "a_test" / "pump" / "test")
    outcome = bench_detect([tmp_path / name for name in given], ["digest:51"], tmp_path / "out", jobs=1)
    assert [(row["dataset"], row["auc"]) for row in outcome.rows] == [("pump", 1)]
    assert not outcome.problems
