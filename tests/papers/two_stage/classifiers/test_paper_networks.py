"""Each network from `stapes train` to `stapes classify`, on short schedules."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.labelled_sounds import CLASSES, RATE, simulated, write_backbone, write_classes, write_sound
from support.twostage_weights import tiny_weights

from stapes.cli.main import run
from stapes.codecs.anchors.raw import RawCodec
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.papers.two_stage.classifiers import three_mel_training, waveform_training
from stapes.papers.two_stage.classifiers.waveform_init import start_as_filter_bank, typical_spectrum, widened
from stapes.papers.two_stage.classifiers.waveform_layers import AcdnetLayers
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.base import make_network, mean_opinion


def shortened(preset, epochs, batch):
    return replace(preset, recipe=replace(preset.recipe, epochs=epochs), batch=batch)


def envelopes_of(hertz, spectrum):
    """Tones by filters."""
    network = AcdnetLayers(2).eval()
    start_as_filter_bank(network, 20_000, spectrum)
    tones = torch.sin(2 * torch.pi * torch.tensor(hertz)[:, None] * torch.arange(1000) / 20_000)
    return network.spectral(tones[:, None, None]).mean(dim=(2, 3))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    tiny_weights().save(root / "weights")
    write_classes(root / "sounds", (3, 3, 3))
    backbones = [write_backbone(root / name) for name in ("one", "other")]
    return SimpleNamespace(root=root, sounds=root / "sounds", weights=root / "weights", backbones=backbones)


def train(files, model, network, *options):
    return run([str(part) for part in ("train", files.sounds, "-o", model, "--network", network, *options)])


def heard_by(network, seed):
    codec = RawCodec()
    return [network.hear(codec, codec.encode(Waveform(simulated(kind, seed), RATE))) for kind in CLASSES]


def test_the_small_networks_and_an_ensemble_name_new_sounds_without_pytorch(files, tmp_path, monkeypatch):
    monkeypatch.setitem(
        three_mel_training.PRESETS, "quick", shortened(three_mel_training.PRESETS["quick"], 4, 6)
    )
    for family in ("cnn-waveform", "cnn-compressed"):
        monkeypatch.setitem(
            waveform_training.QUICK, family, shortened(waveform_training.QUICK[family], 12, 6)
        )
    runs = {
        "cnn-waveform": ["--codec", "raw"],
        "cnn-compressed": ["--codec", "twostage:8", "--weights", files.weights],
        "ensemble:{},{}".format(*files.backbones): ["--codec", "opus:24000"],
    }
    for at, (network, options) in enumerate(runs.items()):
        assert train(files, tmp_path / f"{at}.model", network, *options) == 0
    new = [write_sound(tmp_path / f"{kind}.wav", simulated(kind, 99)) for kind in CLASSES]
    script = (
        "import sys; sys.modules.update(torch=None, timm=None); from stapes.cli.main import run\n"
        "for at in range(3): assert run(['classify', f'{at}.model', '--json', *sys.argv[1:]]) == 0"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *new], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["label"] for row in rows] == 3 * list(CLASSES)
    whistle = 10 * np.log10(simulated("whistle", 99).var())
    assert rows[2]["level"] == pytest.approx(whistle, abs=0.2)


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_acdnet_trains_and_scores_by_either_recipe(monkeypatch, preset):
    monkeypatch.setattr(waveform_training, "_FEWEST_STEPS_AN_EPOCH", 1)
    monkeypatch.setattr(waveform_training, "PAPER", shortened(waveform_training.PAPER, 1, 3))
    quick = shortened(waveform_training.QUICK["acdnet"], 1, 3)
    monkeypatch.setitem(waveform_training.QUICK, "acdnet", replace(quick, widening=quick.recipe))
    network = make_network("acdnet")
    heard = heard_by(network, 0)
    graph = Graph(network.fit([[each] for each in heard], np.arange(3), 3, Training(preset)))
    logits, embedding = network.outputs(graph, heard[0])
    assert np.exp(logits).sum() == pytest.approx(1, abs=1e-5) and embedding.shape == (512,)


def test_a_kill_while_acdnet_widens_resumes_the_narrow_one_near_its_end(monkeypatch, tmp_path):
    quick = shortened(waveform_training.QUICK["acdnet"], 2, 3)
    monkeypatch.setattr(waveform_training, "_FEWEST_STEPS_AN_EPOCH", 1)
    monkeypatch.setitem(
        waveform_training.QUICK, "acdnet", replace(quick, widening=replace(quick.widening, epochs=1))
    )
    network, training = make_network("acdnet"), Training(checkpoint=tmp_path / "checkpoint")
    lesson = [[each] for each in heard_by(network, 0)], np.arange(3), 3, training
    with monkeypatch.context() as killing, pytest.raises(KeyboardInterrupt):
        killing.setattr(waveform_training, "widened", Mock(side_effect=KeyboardInterrupt))
        network.fit(*lesson)
    monkeypatch.setattr(
        waveform_training, "balanced_order", epochs := Mock(wraps=waveform_training.balanced_order)
    )
    network.fit(*lesson)
    assert epochs.call_count == 1 + 1 and not training.checkpoint.exists()


def test_the_fitted_filters_stay_frozen_and_all_else_learns():
    networks = [layers(2) for layers in waveform_training.LAYERS.values()]
    for network in networks:
        start_as_filter_bank(network, 20_000, np.ones(257))
    for network in (*networks, widened(networks[0], 2)):
        for name, weights in network.named_parameters():
            assert weights.requires_grad != name.startswith(("spectral.", "features.0."))


def test_acdnet_starts_as_a_bank_of_filters_from_low_to_high():
    envelopes = envelopes_of([2100, 4100, 7100], np.ones(257))
    assert envelopes.argmax(dim=1).tolist() == pytest.approx([32, 45, 56], abs=2)
    assert envelopes[2, :32].max() < envelopes[2].max() / 30


def test_the_filters_tell_low_tones_apart_where_the_sound_has_no_high_ones():
    def likeness(spectrum):
        return torch.cosine_similarity(*envelopes_of([200, 900], spectrum)[:, :24], dim=0)

    low = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).normal(size=20_000))[:1400], 20_000)
    assert likeness(typical_spectrum([low])) < likeness(np.ones(257)) / 2


def test_silent_and_short_clips_give_usable_filters():
    for clips in ([np.zeros(9_000, "i2")], [np.ones(3, "i2"), np.zeros(9_000, "i2")]):
        assert envelopes_of([500], typical_spectrum(clips)).isfinite().all()


def test_a_widened_acdnet_answers_as_the_narrow_one_and_its_new_channels_can_learn():
    torch.manual_seed(0)
    narrow, crops = AcdnetLayers(5, (4, 4, 8, 8, 16)), torch.randn(3, 7_000)
    narrow(crops)  # Gives its batch norms statistics of their own.
    whole = widened(narrow, 5)
    torch.testing.assert_close(whole.eval()(crops)[0], narrow.eval()(crops)[0])
    whole.train()(crops)[0].square().sum().backward()
    assert whole.votes[1][0].weight.grad[:, 16:].any()


def test_an_ensemble_gives_the_mean_opinion_of_its_members_trained_alone(files, monkeypatch):
    """The bench counts on it. The published recipe runs here too."""
    monkeypatch.setattr(three_mel_training, "_FEWEST_STEPS_AN_EPOCH", 1)
    monkeypatch.setitem(
        three_mel_training.PRESETS, "paper", shortened(three_mel_training.PRESETS["paper"], 1, 3)
    )
    ensemble = make_network(f"ensemble:{files.backbones[0]},{write_backbone(files.root / 'third')}")
    weights = next((files.root / "third").glob("*.safetensors"))
    save_file(
        {name: each.flip(0) if each.ndim else each for name, each in load_file(weights).items()}, weights
    )
    heard = heard_by(ensemble, 0)

    def logits(network):
        exported = network.fit([[each] for each in heard], np.arange(3), 3, Training("paper"))
        return network.outputs(Graph(exported), heard[0])[0]

    members = np.array([logits(member) for member in ensemble.members])
    assert not np.allclose(*members, atol=1e-4)
    np.testing.assert_allclose(logits(ensemble), mean_opinion(members), atol=1e-5)


@pytest.mark.parametrize(
    ("network", "options", "cause"),
    [
        ("acdnet", [], "mel:400 holds none"),
        ("acdnet:big", ["--codec", "raw"], "nothing after its name"),
        ("cnn-compressed", ["--codec", "raw"], "use --codec twostage"),
        ("three-mel", ["--codec", "raw"], "name a timm model"),
        ("ensemble:nothing,less", ["--codec", "raw"], "'nothing' is neither"),
        ("ensemble", ["--codec", "digest"], "holds none"),
    ],
)
def test_a_wrong_call_names_its_cause_and_trains_nothing(files, tmp_path, capsys, network, options, cause):
    assert train(files, tmp_path / "model", network, *options) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())
