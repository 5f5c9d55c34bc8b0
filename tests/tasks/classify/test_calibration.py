import numpy as np
import pytest

from stapes.tasks.classify.calibration import Calibration, allowing_for, at_setting, calibrate, softmax


def test_overconfident_scores_are_brought_back_to_their_true_odds():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (3000, 6))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)
    right = honest.argmax(axis=1) == labels
    strange = rng.random(3000) + ~right
    calibration = calibrate(400, 3 * honest, strange, labels)
    assert calibration.temperature == pytest.approx(3, rel=0.08)
    assert np.mean(strange[right] > calibration.strangest) == pytest.approx(0.05, abs=0.002)


def test_four_right_answers_do_not_make_a_model_certain():
    logits, labels = np.array([[3.0, 0], [0, 3], [3, 0], [0, 3]]), np.array([0, 1, 0, 1])
    calibration = calibrate(400, logits, np.zeros(4), labels)
    assert softmax(logits / calibration.temperature).max() == pytest.approx(5 / 6, abs=0.01)


def test_a_bitrate_between_two_calibrations_takes_from_both():
    known = [Calibration(400, 1.0, 0.2), Calibration(100, 2.0, 0.4)]
    assert at_setting(known, 200).temperature == pytest.approx(1.5, abs=0.01)
    assert at_setting(known, 3000).strangest == 0.2


def test_a_threshold_rises_until_it_passes_most_rightly_named_scenes_and_never_falls():
    logits, labels = np.tile([1.0, 0], (121, 1)), np.array([0] * 101 + [1] * 20)
    tight, loose = Calibration(100, 1.0, 3.0), Calibration(400, 1.0, 95.0)
    assert allowing_for([tight, loose], logits, np.arange(121.0), labels) == [
        Calibration(100, 1.0, 80.0),
        loose,
    ]
