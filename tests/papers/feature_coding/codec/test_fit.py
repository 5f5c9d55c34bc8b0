from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from stapes.archive import Archive
from stapes.cli.main import run
from stapes.codecs.fcm import FcmCodec
from stapes.errors import ModelError, SettingError
from stapes.nn.loop import train
from stapes.nn.training import Recipe, Training
from stapes.papers.feature_coding.codec_training.backbone import PartOne, load_backbone
from stapes.papers.feature_coding.codec_training.corpus import crops, training_picture
from stapes.papers.feature_coding.codec_training.loss import FeatureAutoencoder
from stapes.papers.feature_coding.codec_training.networks import FeNet
from stapes.papers.feature_coding.codec_training.presets import PRESETS
from stapes.papers.training_sample import is_held_out, sample_clips


@pytest.fixture
def folder(tmp_path, machine):
    for name in ("train/0.wav", "train/1.wav", "test/2.wav"):
        path = tmp_path / "pump" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, machine(2.0, int(path.stem)).samples, 16_000)
    return tmp_path / "pump"


def test_the_command_passes_over_test_clips_and_a_bad_file_and_is_repeatable(
    folder, backbone_folder, tiny_preset, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(PRESETS, "quick", tiny_preset)
    monkeypatch.setenv("PATH", "")

    def fitted(name):
        output = tmp_path / "out" / name
        return run(["fit", "fcm", str(folder), "-o", str(output), "--backbone", str(backbone_folder)]), output

    status, first = fitted("first")
    said = capsys.readouterr().err
    assert status == 0
    assert "inner codec is HEVC" in said and "Leaving out 1 recording" in said and "2 clips" in said
    assert FcmCodec(25, Archive.load(first)).description == "fcm:25 (HEVC)"

    (folder / "test/2.wav").unlink()
    status, second = fitted("second")
    assert (status, second.read_bytes()) == (0, first.read_bytes())

    (folder / "train/bad.wav").write_bytes(b"not sound")
    assert fitted("third")[0] == 1
    assert "bad.wav" in capsys.readouterr().err
    assert sorted(path.name for path in first.parent.iterdir()) == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--inner", "av1"], 2, "vvc or hevc"),
        (["--inner", "vvc"], 1, "vvencFFapp"),
        (["--preset", "slow"], 2, "quick or paper"),
        (["--device", "cuda:99"], 2, "no device"),
        (["--backbone", "no-such-net"], 2, "neither a folder nor"),
        (["-o", "pump"], 2, "is not a file"),
        (["-o", "pump/train/0.wav"], 2, "is not a Stapes fcm file"),
    ],
)
def test_a_wrong_call_names_its_cause(folder, monkeypatch, capsys, arguments, status, cause):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("PATH", "")
    assert run(["fit", "fcm", "pump", "-o", "weights", *arguments]) == status
    assert cause in capsys.readouterr().err


def test_a_backbone_that_cannot_be_had_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"config\.json"):
        load_backbone(str(tmp_path))
    with pytest.raises(SettingError):
        load_backbone(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("name", "held_out"),
    [
        ("fan/test/a.wav", True),
        ("fan/target_test/a.wav", True),
        ("Test/a.wav", True),
        ("latest/test.wav", False),
    ],
)
def test_test_folders_are_held_out_only_below_the_given_one(name, held_out):
    assert is_held_out(Path("/test/data", name), Path("/test/data")) == held_out


def test_reading_stops_at_its_limit_and_shares_it_between_files(tmp_path, machine):
    paths = [tmp_path / f"{seed}.wav" for seed in range(3)]
    for seed, path in enumerate(paths):
        soundfile.write(path, machine(30, seed).samples, 16_000)
    assert len(sample_clips(training_picture, paths, 20, 0, pytest.fail)) == 2
    pictures = sample_clips(training_picture, paths, 30, 0, pytest.fail)
    assert len({int(picture.mean(1).argmax()) for picture in pictures}) == 3


def test_training_lowers_the_cost_and_the_pyramid_keeps_its_energy(pictures, backbone_folder, tiny_preset):
    batch = torch.from_numpy(crops(pictures, 4, 64, np.random.default_rng(0)))
    part_one = PartOne(load_backbone(str(backbone_folder)), tiny_preset.zoom, 12, [batch])
    assert not any(parameter.requires_grad for parameter in part_one.parameters())
    pyramid = part_one(batch)
    assert [level.shape[1:] for level in pyramid] == [(12, 64, 16), (12, 32, 8), (12, 16, 4), (12, 8, 2)]
    assert min(level.var() for level in pyramid) > 0.01
    costs = []

    def loss(autoencoder, *tensors):
        cost = autoencoder.loss(*tensors)
        costs.append(cost.item())
        return cost

    train(
        lambda: FeatureAutoencoder(tiny_preset.widths, tiny_preset.zoom, [pyramid]),
        Recipe(1, 2e-6),
        Training(),
        batches=lambda rng: [(np.float32([20, 25, 30, 35]), np.arange(4), batch, *pyramid)] * 12,
        steps=12,
        loss=loss,
        depends_on=[],
    )
    assert costs[-1] < costs[0]


def test_fenet_has_the_published_size_at_full_width():
    with torch.device("meta"):
        parameters = FeNet(PRESETS["paper"].widths).parameters()
    assert round(sum(parameter.numel() for parameter in parameters) / 1e6) == 13
