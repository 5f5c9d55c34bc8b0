import numpy as np
import pytest
import soundfile
from support.bench_data import read_csv
from support.twostage_weights import rumble, tiny_weights

from stapes.cli.main import run
from stapes.codecs.registry import make_codec
from stapes.lab.quality.bench import bench_quality
from stapes.lab.quality.metrics import Quality, psnr
from stapes.signal.reading import read_whole


@pytest.fixture
def sounds(tmp_path):
    for number, (label, seconds) in enumerate([("engine", 0.6), ("engine", 0.2), ("dog", 0.2)]):
        (tmp_path / "sounds" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(
            tmp_path / "sounds" / label / f"{number}.wav", rumble(seconds, 16_000, number), 16_000
        )
    return tmp_path / "sounds"


def test_each_group_is_measured_from_real_packets(sounds, tmp_path):
    weights, out = tmp_path / "weights", tmp_path / "out"
    tiny_weights().save(weights)
    options = ["--codec", "twostage:4", "--codec", "twostage:4+floor", "--reference", "twostage+floor"]
    options += ["--class", "related", "--class", "dog", "--weights", str(weights), "--jobs", "1"]
    assert run(["bench", "quality", str(sounds), *options, "-o", str(out)]) == 0
    nearest, floor, dog, _ = read_csv(out / "results.csv")
    codec, clips = make_codec("twostage:4", tiny_weights()), list(map(read_whole, sounds.glob("engine/*")))
    packets = list(map(codec.encode, clips))
    ratios = [
        psnr(clip.samples, codec.decode(each).samples) for clip, each in zip(clips, packets, strict=True)
    ]
    assert (nearest["group"], nearest["clips"], nearest["pesq_refused"]) == ("related", "2", "1")
    assert float(nearest["bitrate"]) == pytest.approx(8 * sum(map(len, packets)) / 0.8)
    assert float(nearest["psnr"]) == pytest.approx(np.mean(ratios))
    assert float(nearest["psnr_difference"]) == pytest.approx(float(nearest["psnr"]) - float(floor["psnr"]))
    assert float(read_csv(out / "controls.csv")[0]["psnr"]) < float(nearest["psnr"])
    assert (dog["group"], dog["pesq"], dog["pesq_refused"]) == ("dog", "", "1")
    assert len(read_csv(out / "scores.csv")) == 6
    report = (out / "report.html").read_text()
    assert "Layer 3: 16 of 96 filters" in report and "The original" in report


def test_bad_and_silent_files_are_left_out_and_a_second_call_measures_nothing(sounds, tmp_path, monkeypatch):
    monkeypatch.setattr("stapes.lab.quality.bench.write_quality_report", lambda *_: None)
    (sounds / "bad.wav").write_text("not sound")
    soundfile.write(sounds / "silent.wav", np.zeros(8_000), 8_000)
    first = bench_quality(sounds, ["raw", "mel:400"], tmp_path / "out", jobs=1)
    assert [(row["group"], row["clips"]) for row in first.rows] == [("all", 3)] * 2
    assert (first.rows[0]["psnr"], first.rows[0]["ssim"]) == pytest.approx((120, 1))
    assert ["bad.wav" in problem for problem in first.problems] == [True]
    assert ["no phase" in first.notices[0], "silent: 1" in first.notices[1]] == [True, True]
    monkeypatch.setattr(Quality, "of", None)
    assert bench_quality(sounds, ["raw", "mel:400"], tmp_path / "out", jobs=1).rows == first.rows


@pytest.mark.parametrize(
    "wrong", [["--codec", "digest"], ["--codec", "twostage"], ["--class", "cat"], ["--fold", "1"]]
)
def test_a_wrong_call_ends_before_any_work(sounds, tmp_path, wrong):
    assert run(["bench", "quality", str(sounds), "--codec", "raw", *wrong, "-o", str(tmp_path / "out")]) == 2
    assert not (tmp_path / "out").exists()
