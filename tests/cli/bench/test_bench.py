import os
import subprocess
import sys

import pytest
from support.bench_data import install_plugin, read_csv, write_machine

from stapes.cli.main import run


@pytest.mark.slow
def test_a_bad_recording_is_named_and_left_out_for_every_codec(tmp_path, capsys):
    machine, out = write_machine(tmp_path / "pump"), tmp_path / "out"
    (machine / "test" / "anomaly_9.wav").write_text("not sound")
    codecs = ["--codec", "opus:6000", "--codec", "Digest"]
    assert run(["bench", "detect", str(machine), *codecs, "--jobs", "1", "-o", str(out)]) == 1
    printed = capsys.readouterr()
    assert printed.err.count("anomaly_9.wav") == 1
    assert [line.split()[2] for line in printed.out.splitlines()] == ["codec", "opus:6000", "Digest"]
    assert [row["faulty_clips"] for row in read_csv(out / "results.csv")] == ["4", "4"]


@pytest.mark.parametrize(
    "wrong",
    [
        ["--codec", "nothing"],
        ["--codec", "digest:5"],
        ["--codec", "fcm"],
        ["--detector", "nothing"],
        ["--reference", "opus"],
        ["--preset", "slow"],
        ["--jobs", "0"],
        pytest.param(["--detector", "dcase", "--device", "cuda:99", "--jobs", "1"], marks=pytest.mark.torch),
        ["no-such-folder"],
    ],
)
def test_a_wrong_call_ends_before_any_work(tmp_path, wrong):
    machine, out = write_machine(tmp_path / "pump", 1, 1), tmp_path / "out"
    assert run(["bench", "detect", str(machine), "--codec", "raw", *wrong, "-o", str(out)]) == 2
    assert not out.exists()


@pytest.mark.slow
def test_a_researchers_codec_is_run_again_after_an_edit_and_fails_alone(tmp_path):
    machine, out = write_machine(tmp_path / "pump"), tmp_path / "out"

    def bench(step, *codecs):
        install_plugin(tmp_path / "site", step)
        command = [sys.executable, "-B", "-c", "from stapes.cli.main import main; main()", "bench", "detect"]
        command += [machine, *(f"--codec={codec}" for codec in codecs), "--jobs=1", "-o", out]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = bench(2, "picky", "tiny")
    assert done.returncode == 1
    assert "picky: cannot code 4 of 20 clips" in done.stderr
    assert "Traceback" not in done.stderr
    assert [(row["codec"], row["bytes"]) for row in read_csv(out / "results.csv")] == [("tiny", "8007.0")]
    assert bench(4, "tiny").returncode == 0
    assert read_csv(out / "results.csv")[0]["bytes"] == "4007.0"
