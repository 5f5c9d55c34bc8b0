import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from support.twostage_weights import TINY_PRESET, rumble

from stapes.archive import Archive
from stapes.cli.main import run
from stapes.codecs.twostage.geometry import RATE, RMS, normalised
from stapes.nn.training import Training
from stapes.papers.training_sample import sample_clips
from stapes.papers.two_stage.codec_training.corpus import HOP, Windows, training_sound
from stapes.papers.two_stage.codec_training.fit import fit
from stapes.papers.two_stage.codec_training.loss import Objective
from stapes.papers.two_stage.codec_training.network import Autoencoder
from stapes.papers.two_stage.codec_training.presets import PRESETS
from stapes.signal.rungs import Waveform


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(TINY_PRESET, steps=2))
    lines = ["file,label,fold"]
    for number, (label, fold) in enumerate([("engine", 1), ("siren", 1), ("engine", 2), ("dog", 1)]):
        soundfile.write(tmp_path / f"{number}.wav", rumble(0.3, 16_000, number), 16_000)
        lines.append(f"{number}.wav,{label},{fold}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    return tmp_path


def test_the_network_has_the_papers_sizes():
    network = Autoencoder(0.2)
    latent = network.encode(torch.zeros(1, 22_050))
    assert (latent.shape, network.decode(latent).shape) == ((1, 2_751), (1, 22_050))
    assert sum(p.numel() for name, p in network.named_parameters() if "decoder" not in name) == 57_857


def test_windows_slide_by_20_ms_and_skip_silence():
    clip = np.concatenate([rumble(1), rumble(1) / 1000])
    windows = Windows.of([clip, rumble(0.01)], HOP)
    assert windows.starts.tolist() == [*range(0, RATE, HOP), 2 * RATE]
    np.testing.assert_array_equal(windows[np.array([3])][0], clip[3 * HOP : 4 * HOP])


def test_reading_resamples_levels_and_bounds_the_sound_and_names_bad_files(tmp_path):
    soundfile.write(tmp_path / "long.wav", rumble(40, 8_000) / 10, 8_000)
    soundfile.write(tmp_path / "silent.wav", np.zeros(8_000), 8_000)
    (tmp_path / "bad.wav").write_text("not sound")
    errors = []
    assert len(sample_clips(training_sound, sorted(tmp_path.iterdir()), 1000, 0, errors.append)) == 4
    assert ["bad.wav" in str(error) for error in errors] == [True]
    clips = sample_clips(training_sound, [tmp_path / "long.wav"], 15, 0, errors.append)
    assert [len(clip) for clip in clips] == [10 * RATE] * 2
    assert all(0.84 / 32 < clip.std() <= 1 / 32 for clip in clips)


def test_a_clips_level_sets_its_gain_unless_a_peak_needs_the_room():
    sound = rumble(1)
    gain = normalised(sound)[1]
    sound[100] = 1.0
    assert normalised(sound)[1] == gain
    sound[100] = 4.0
    assert normalised(sound)[0].max() == 0.5


def test_the_papers_loss_is_the_squared_error_alone():
    objective, windows = Objective(PRESETS["paper"]).eval(), torch.from_numpy(rumble(0.1)[None, :554])
    error = objective.autoencoder.decode(objective.autoencoder.encode(windows)) - windows
    torch.testing.assert_close(objective(windows), error[:, 40:-42].square().mean() / RMS**2)


def test_the_band_levels_teach_the_encoder_and_leave_the_decoder_to_the_squared_error():
    def gradients(band_weight):
        torch.manual_seed(0)
        objective = Objective(replace(TINY_PRESET, band_weight=band_weight))
        objective(torch.from_numpy(rumble(0.1)[None, :554])).backward()
        return objective.autoencoder.encoder[0].weight.grad, objective.autoencoder.decoder[0].weight.grad

    (encoder, decoder), (plain_encoder, plain_decoder) = gradients(0.3), gradients(0)
    assert torch.equal(decoder, plain_decoder) and not torch.allclose(encoder, plain_encoder, rtol=0.1)


def test_training_hears_the_sound_and_not_its_offset():
    plain, shifted = (training_sound(Waveform(rumble(0.2) / 100 + offset, RATE)) for offset in (0, 0.05))
    np.testing.assert_allclose(shifted, plain - plain.mean(), atol=1e-4)


def test_the_paper_preset_trains_and_the_same_seed_gives_the_same_weights():
    preset = replace(PRESETS["paper"], recipe=replace(PRESETS["paper"].recipe, epochs=1))
    first, second = (fit([rumble(1)], preset, Training("paper", "cpu")) for _ in range(2))
    assert first.fingerprint == second.fingerprint


def test_the_commands_fit_encode_and_decode(folder, capsys):
    weights, packets, heard = (str(folder / name) for name in ("w.weights", "0.stapes", "heard.wav"))
    assert run(["fit", "twostage", str(folder), "-o", weights]) == 0
    assert "on 4 clips" in capsys.readouterr().err
    codec = ["--codec", "twostage:5+zstd", "--weights", weights]
    assert run(["encode", str(folder / "0.wav"), "-o", packets, *codec]) == 0
    capsys.readouterr()
    assert run(["info", packets, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["description"] == "twostage:5+zstd"
    assert run(["decode", packets, "-o", heard, "--weights", weights]) == 0
    assert (soundfile.info(heard).frames, soundfile.info(heard).samplerate) == (4_800, 16_000)


def test_only_the_chosen_classes_and_folds_are_learned(folder):
    chosen = ["--class", "Related", "--fold", "1"]
    assert run(["fit", "twostage", str(folder / "labels.csv"), *chosen, "-o", str(folder / "chosen")]) == 0
    for name in ("2.wav", "3.wav"):
        (folder / name).unlink()
    assert run(["fit", "twostage", str(folder), "-o", str(folder / "rest")]) == 0
    assert Archive.load(folder / "chosen").fingerprint == Archive.load(folder / "rest").fingerprint


@pytest.mark.parametrize(
    "wrong", [["--class", "cat"], ["--fold", "3"], ["--class", "dog", "--fold", "2"], []]
)
def test_a_wrong_choice_ends_before_training(folder, wrong):
    assert run(["fit", "twostage", str(folder / "labels.csv"), *wrong, "-o", str(folder / "weights")]) == 2
    assert not (folder / "weights").exists()
