"""Every bench hears one channel as it would hear a mono file of that channel."""

import shutil

import numpy as np
import pytest
import soundfile
from support.bench_data import write_machine

from stapes.cli.main import run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bench", "codec", "module", "report"),
    [
        ("detect", "digest", "stapes.lab.detect.bench", "write_detection_report"),
        ("quality", "opus", "stapes.lab.quality.bench", "write_quality_report"),
        ("classify", "tags", "stapes.lab.classify.bench", "write_classification_report"),
    ],
)
def test_a_channel_is_coded_as_its_mono_file(bench, codec, module, report, tmp_path, tagger, monkeypatch):
    monkeypatch.setattr(f"{module}.{report}", lambda *_: None)
    folder = tmp_path / "fan"

    def coded(*options):
        out = tmp_path / "out"
        shutil.rmtree(out, ignore_errors=True)
        sounds = folder / "test" if bench == "quality" else folder
        assert (
            run(["bench", bench, str(sounds), "--codec", codec, "--jobs", "1", "-o", str(out), *options]) == 0
        )
        return {path.name for path in out.glob("cache/packets/*/*")}  # Each is named by its clip's samples.

    write_machine(folder, test=1 if bench == "quality" else 3)
    if bench == "classify":
        (folder / "train").rename(folder / "hiss")
        (folder / "test").rename(folder / "mixed")
    mono = coded()
    for path in folder.rglob("*.wav"):
        samples, rate = soundfile.read(path, dtype="int16")
        soundfile.write(path, np.stack([samples[::-1], samples], axis=1), rate)
    assert coded("--channel", "2") == mono != coded()
