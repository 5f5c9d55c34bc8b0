import numpy as np
import pytest
from support.labelled_sounds import CLASSES, RATE, simulated

from stapes.codecs.mel import GRID, analyse
from stapes.codecs.registry import make_codec
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.backbone import simulation
from stapes.tasks.classify.backbone.inputs import CROP_FRAMES, SPREAD_DB, picture_of
from stapes.tasks.classify.backbone.scenes import Scenes

CODEC = make_codec("mel:400")


def scenes_of(sounds):
    pictures = [[picture_of(CODEC.decode(CODEC.encode(sound)))[0]] for sound in sounds]
    return Scenes(pictures, np.arange(len(pictures)), [CODEC])


@pytest.mark.parametrize("name", ["noise", "hum", "impacts", "voice", "crowd", "music"])
def test_a_simulated_sound_is_a_picture_of_powers(name):
    for seed in range(30):
        power = getattr(simulation, name)(np.random.default_rng(seed))
        assert power.shape == (GRID.bands, CROP_FRAMES)
        assert np.isfinite(power).all() and power.min() >= 0


def test_adding_pictures_as_powers_is_close_to_adding_the_sounds():
    ticks, hiss = simulated("ticks", 0, 4), simulated("hiss", 0, 4) / 3
    first, second, both = (analyse(Waveform(each, RATE)).db[:55] for each in (ticks, hiss, ticks + hiss))
    added = 10 * np.log10(simulation.power_of(first) + simulation.power_of(second))
    assert abs(np.mean(added - both)) < 0.2 and np.std(added - both) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.1, 1, 10])
def test_clips_of_any_length_give_scenes_that_follow_from_the_seed(seconds):
    scenes = scenes_of(Waveform(simulated(kind, 0, seconds), RATE) for kind in CLASSES[::2])

    def drawn():
        rng = np.random.default_rng(0)
        return np.stack(
            [[scenes.labelled(turn % 2, rng), scenes.outlier(turn % 7, rng)] for turn in range(25)]
        )

    first = drawn()
    assert first.shape == (25, 2, GRID.bands, CROP_FRAMES) and np.isfinite(first).all()
    assert np.array_equal(first, drawn())


def test_outliers_cannot_be_told_from_the_clips_by_their_bandwidth_or_length():
    scenes = scenes_of(Waveform(simulated(kind, 0, 2), 8000) for kind in ("hiss", "ticks"))
    rng = np.random.default_rng(0)
    outliers = np.stack([scenes.outlier(turn % 7, rng) for turn in range(21)]) * SPREAD_DB
    assert np.ptp(outliers[:, GRID.centres > 4500], axis=2).max() < 1
    scenes = scenes_of(Waveform(simulated("hiss", seed), RATE) for seed in range(2))
    outlier, period = scenes.outlier(0, rng), GRID.frames(1)
    assert np.array_equal(outlier[:, :period], outlier[:, period : 2 * period])
