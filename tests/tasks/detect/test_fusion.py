import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from stapes.errors import ModelError
from stapes.tasks.detect.fusion import (
    best_threshold,
    clipped_fusion,
    cross_fit,
    percentile_bounds,
    unclipped_fusion,
)

FAULTY = np.arange(200) >= 100


def test_each_term_is_clipped_before_the_two_are_fused():
    error, distance = np.array([3.0, 0.2]), np.array([-1.0, 0.6])
    assert clipped_fusion(error, distance, 0.25) == pytest.approx([0.25, 0.5])
    assert unclipped_fusion(error, distance, 0.25) == pytest.approx([0.0, 0.5])


def test_the_bounds_are_the_5th_and_95th_percentiles_and_never_equal():
    assert percentile_bounds(np.arange(101.0)) == (5, 95)
    low, high = percentile_bounds(np.zeros(4))
    assert low < high


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=12))
def test_no_threshold_has_a_better_f1_than_the_best(clips):
    scores, faulty = map(np.array, zip((2, True), *clips, strict=True))
    f1, threshold = best_threshold(scores, faulty)
    assert f1 == pytest.approx(f1_score(faulty, scores >= threshold))
    assert f1 == pytest.approx(max(f1_score(faulty, scores >= other) for other in range(5)))


def test_cross_fit_weights_the_term_that_tells():
    rng = np.random.default_rng(0)
    telling, idle = 0.45 + 0.1 * FAULTY, rng.random(200)
    result = cross_fit(telling, idle, FAULTY, 0)
    assert result.alphas == (1, 1)
    np.testing.assert_array_equal(result.decisions, FAULTY)
    assert cross_fit(idle, telling, FAULTY, 0).alphas == (0, 0)


def test_a_clip_has_no_say_in_the_threshold_that_decides_it():
    scores = np.where(FAULTY, 0.9, 0.1)
    scores[-1] = 0.5  # A threshold chosen with this faulty clip in view would catch it.
    decisions = cross_fit(scores, scores, FAULTY, 0).decisions
    np.testing.assert_array_equal(decisions, scores == 0.9)


def test_cross_fit_needs_two_clips_of_each_kind():
    with pytest.raises(ModelError, match="2 healthy and 2 faulty"):
        cross_fit(np.zeros(5), np.zeros(5), np.arange(5) == 0, 0)
