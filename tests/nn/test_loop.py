import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from stapes.archive import Archive
from stapes.errors import ModelError, SettingError
from stapes.nn.loop import batch_count, choose_device, shuffled, train
from stapes.nn.training import Cosine, OneCycle, Recipe, StepDecay, Training

INPUTS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
TARGETS = INPUTS @ np.float32([[1], [-2], [0.5]])
RECIPE = Recipe(8, 0.05, schedule=OneCycle())


def small_network():
    """Its convolution's weights are not in C order, like those of the product's networks."""
    convolution = [nn.Unflatten(1, (4, 2, 2)), nn.Conv2d(4, 16, 2), nn.Flatten()]
    layers = [nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), *convolution, nn.Linear(16, 1)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def fit(training, recipe=RECIPE, targets=TARGETS, held_out=TARGETS, on_epoch=lambda: None):
    def batches(rng):
        on_epoch()
        return ((INPUTS[chosen], targets[chosen]) for chosen in shuffled(40, 16, rng))

    return train(
        small_network,
        recipe,
        training,
        batches=batches,
        steps=batch_count(40, 16),
        loss=lambda network, x, y: nn.functional.mse_loss(network(x), y),
        validation=lambda: [(INPUTS, held_out)],
        depends_on=[[INPUTS, targets]],
    )


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def interrupt(training, recipe=RECIPE):
    with pytest.raises(StopIteration):
        fit(training, recipe, on_epoch=iter(range(3)).__next__)


def test_a_network_learns():
    error = fit(Training())(torch.tensor(INPUTS)).detach().numpy() - TARGETS
    assert np.mean(error**2) < 0.1 * TARGETS.var()


def test_the_seed_alone_decides_the_result_and_the_callers_generator_is_left_alone():
    first = fit(Training())
    before = torch.manual_seed(5).get_state()
    assert same(first, fit(Training()))
    assert torch.equal(before, torch.get_rng_state())
    assert not same(first, fit(Training(seed=1)))


@pytest.mark.parametrize("optimiser", ["adam", "adamw", "nesterov"])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, optimiser):
    recipe = replace(RECIPE, optimiser=optimiser, learning_rate=0.01, weight_decay=0.01)
    training = Training(checkpoint=tmp_path / "run")
    interrupt(training, recipe)
    epochs = []
    resumed = fit(training, recipe, on_epoch=lambda: epochs.append(1))
    assert len(epochs) < recipe.epochs
    assert same(resumed, fit(Training(), recipe))
    assert not list(tmp_path.iterdir())


def test_a_killed_process_resumes_to_the_same_weights(tmp_path):
    script = """
import os, pathlib, runpy, signal, sys
test = runpy.run_path(sys.argv[1])
epochs = iter(range(100))
training = test["Training"](checkpoint=pathlib.Path(sys.argv[2]))
test["fit"](training, on_epoch=lambda: next(epochs) == 4 and os.kill(os.getpid(), signal.SIGKILL))
"""
    path = tmp_path / "run"
    assert subprocess.run([sys.executable, "-c", script, __file__, path]).returncode == -signal.SIGKILL
    assert Archive.load(path).facts["progress"][0] >= 1
    assert same(fit(Training(checkpoint=path)), fit(Training()))


@pytest.mark.parametrize("change", [{"targets": TARGETS * 2}, {"recipe": replace(RECIPE, learning_rate=0.1)}])
def test_a_checkpoint_of_other_data_or_settings_is_not_resumed(tmp_path, change):
    training = Training(checkpoint=tmp_path / "run")
    interrupt(training)
    assert same(fit(training, **change), fit(Training(), **change))


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    (tmp_path / "run").write_bytes(b"PK")
    assert same(fit(Training(checkpoint=tmp_path / "run")), fit(Training()))


def test_training_stops_early_and_returns_the_best_weights():
    epochs = []
    stopped = fit(
        Training(), Recipe(50, 0.01, patience=2), held_out=-TARGETS, on_epoch=lambda: epochs.append(1)
    )
    assert len(epochs) == 3
    assert same(stopped, fit(Training(), Recipe(1, 0.01)))


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(ModelError, match=r"epoch 1.*finite"):
        fit(Training(), targets=TARGETS * np.nan)


def test_an_absent_device_is_named():
    with pytest.raises(SettingError, match="no device 'cuda:99'"):
        choose_device("cuda:99")


@pytest.mark.parametrize("wrong", [{"device": "gpu"}, {"preset": "slow"}, {"seed": -1}])
def test_a_wrong_option_is_refused(wrong):
    with pytest.raises(SettingError, match=next(iter(wrong))):
        Training(**wrong)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (Cosine(20), {0: 1, 10.5: 0.5, 20: 1}),
        (OneCycle(0.3), {0: 0.04, 30: 1, 65: 0.5, 100: 0}),
        (StepDecay((0.3, 0.6), warm_up_epochs=10), {0: 0.1, 10: 1, 30: 0.1, 99: 0.01}),
        (Recipe(1).schedule, {0: 1, 99: 1}),
    ],
)
def test_schedules_have_their_shapes(schedule, factors):
    assert {epoch: schedule.factor(epoch, 100) for epoch in factors} == pytest.approx(factors)
