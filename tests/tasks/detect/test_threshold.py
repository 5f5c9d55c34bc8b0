import numpy as np
import pytest

from stapes.tasks.detect.threshold import default_rate, scores_needed, threshold


@pytest.mark.parametrize(("scores", "rate"), [(9, 0.1), (49, 0.02), (99, 0.01), (5_000, 0.01)])
def test_the_default_is_the_lowest_supported_rate_down_to_one_percent(scores, rate):
    assert default_rate(scores) == pytest.approx(rate)


@pytest.mark.parametrize(("rate", "scores"), [(0.1, 9), (0.05, 19), (0.03, 33), (0.01, 99), (0.001, 999)])
def test_a_rate_needs_a_number_of_scores(rate, scores):
    assert scores_needed(rate) == scores


@pytest.mark.parametrize(("scores", "rate"), [(19, 0.05), (99, 0.05), (49, 0.02)])
def test_a_new_healthy_score_passes_the_threshold_at_the_rate_promised(scores, rate):
    draws = np.random.default_rng(0).uniform(size=(2_000, scores))
    assert np.mean([1 - threshold(held_out, rate) for held_out in draws]) == pytest.approx(rate, rel=0.07)
