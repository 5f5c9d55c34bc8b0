import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from stapes.lab.detect.metrics import areas
from stapes.lab.reporting.bootstrap import resample_weights, with_interval

tied_scores = st.lists(st.integers(0, 8), min_size=1, max_size=30)


@given(tied_scores, tied_scores)
def test_each_resample_has_the_areas_that_scikit_learn_finds(healthy, faulty):
    scores = np.array(healthy + faulty, float)
    labels = np.arange(len(scores)) >= len(healthy)
    weights = resample_weights(labels.tolist(), np.random.default_rng(0))[:2]
    for row, *found in zip(weights, *areas(scores, weights * ~labels, weights * labels), strict=True):
        drawn = np.repeat(np.arange(len(scores)), row.astype(int))
        expected = [roc_auc_score(labels[drawn], scores[drawn], max_fpr=limit) for limit in (None, 0.1)]
        assert found == pytest.approx(expected)


def test_the_interval_of_a_mean_has_its_textbook_width():
    values = np.random.default_rng(1).normal(size=400)
    weights = resample_weights([0] * 400, np.random.default_rng(0))
    found = with_interval("mean", weights @ values / 400)
    assert found["mean"] == pytest.approx(values.mean())
    assert found["mean_high"] - found["mean_low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)
