import numpy as np
import pytest
from support.labelled_sounds import RATE, simulated

from stapes.signal.rungs import Waveform
from stapes.tasks.classify.backbone.augment import balanced_order, random_crop
from stapes.tasks.classify.backbone.inputs import CROP_FRAMES, loudest_part, picture_of


def test_gain_changes_the_level_and_not_the_picture():
    sound = simulated("ticks", 0)
    (loud, level), (faint, lower) = (picture_of(Waveform(sound * gain, RATE)) for gain in (1, 0.1))
    assert np.abs(loud.astype(int) - faint).max() <= 1
    assert level - lower == pytest.approx(20, abs=0.01)


def test_silent_ends_are_cut_and_a_short_sound_repeats_to_fill_a_crop():
    picture, _ = picture_of(Waveform(np.pad(simulated("hiss", 0, 0.4), 2 * RATE), RATE))
    assert 20 <= picture.shape[1] <= 28
    assert (
        loudest_part(picture).shape
        == random_crop([picture], np.random.default_rng(0)).shape
        == (64, CROP_FRAMES)
    )


def test_a_rare_class_is_trained_on_as_often_as_a_common_one():
    labels = np.array([0] * 50 + [1] * 2)
    order = balanced_order(labels, 100, np.random.default_rng(0))
    assert np.bincount(order).tolist() == [1] * 50 + [25, 25]


def test_a_sound_in_a_long_clip_is_heard_without_most_of_its_background():
    picture = np.full((64, 750), 60, np.uint8)
    picture[:, 600:700] = 150
    heard = loudest_part(picture)
    assert heard.shape == (64, 256)
    assert np.sum(heard[0] == heard.max()) == 100
