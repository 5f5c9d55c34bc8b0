import json
from dataclasses import replace

import numpy as np
import pytest

from stapes.codecs.fcm.geometry import unit_scaled
from stapes.nn.training import Training
from stapes.papers.feature_coding.codec_training.presets import PRESETS, Widths
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import log_mel


@pytest.fixture(scope="session")
def machine():
    """Makes simulated sound: a hum and a few bursts over noise."""

    def make(seconds=4.0, seed=0, rate=16_000):
        rng = np.random.default_rng(seed)
        time = np.arange(round(seconds * rate)) / rate
        bursts = 1 + 20 * ((time + rng.uniform()) % 0.9 < 0.15)
        hum = np.sin(2 * np.pi * rng.uniform(200, 1500) * time)
        return Waveform.from_samples(0.02 * hum + 0.003 * bursts * rng.normal(size=len(time)), rate)

    return make


@pytest.fixture(scope="session")
def backbone_folder(tmp_path_factory):
    """A tiny ResNet with random weights, saved as the model hub keeps one."""
    import timm
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    network = timm.create_model("test_resnet")
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def tiny_preset():
    return replace(
        PRESETS["quick"],
        widths=Widths(pyramid=12, inner=24, latent=48, blocks=1),
        start_batches=4,
        epochs=2,
        fresh_batches=1,
    )


@pytest.fixture(scope="session")
def pictures(machine):
    levels = [log_mel(machine(seed=seed), PAPER_GRID).db for seed in range(1, 17)]
    return [unit_scaled(db, db.min(), db.max()) for db in levels]


@pytest.fixture(scope="session")
def weights(pictures, backbone_folder, tiny_preset):
    from stapes.papers.feature_coding.codec_training.backbone import load_backbone
    from stapes.papers.feature_coding.codec_training.fit import fit

    preset = replace(tiny_preset, start_batches=12)
    return fit(pictures, load_backbone(str(backbone_folder)), "hevc", preset, Training())
