import numpy as np
import pytest
from support.air import simulated_pair

from stapes.server.air.association import correlation
from stapes.server.air.forecast import forecast_gain


@pytest.mark.slow
@pytest.mark.parametrize(("days", "memory"), [(16, 0.9), (28, 0.5), (28, 0.97), (120, 0.9)])
def test_with_no_link_the_interval_holds_zero_as_often_as_it_says(days, memory):
    pairs = [simulated_pair(seed, days, memory=memory, missing=0.02) for seed in range(200)]
    found = [correlation(laeq, np.log(no2), of_week) for laeq, no2, of_week in pairs]
    assert 0.91 <= np.mean([each.low < 0 < each.high for each in found]) <= 0.995
    assert np.mean([np.ma.corrcoef(np.ma.masked_invalid(pair[:2]))[0, 1] for pair in pairs[:10]]) > 0.5


def test_a_link_is_found_by_both_measures():
    pairs = [simulated_pair(seed, 60, link=1.5) for seed in range(20)]
    assert all(correlation(*pair).low > 0 for pair in pairs)
    assert sum(forecast_gain(no2, [laeq], week).gain.low > 0 for laeq, no2, week in pairs) >= 14


def test_with_no_link_sound_seldom_seems_to_improve_the_forecast():
    pairs = (simulated_pair(seed, 30) for seed in range(60))
    assert sum(forecast_gain(no2, [laeq], week).gain.low > 0 for laeq, no2, week in pairs) <= 3


def test_a_forecast_learns_nothing_from_the_days_that_it_is_tested_on():
    """In the one held-out day on which sound foretells the air, no model has yet seen that it does."""
    laeq, no2, week = simulated_pair(1, 21, missing=0)
    before = forecast_gain(no2, [laeq], week)
    no2[-20:-1] += 500
    laeq[-22:-3] += 500
    after = forecast_gain(no2, [laeq], week)
    assert before.days == after.days == 7 and after.gain.low < 0


def test_too_little_or_unchanging_data_gives_no_estimate():
    laeq, no2, week = simulated_pair(0, 13)
    assert correlation(laeq, no2, week) is None and forecast_gain(no2, [laeq], week) is None
    laeq, no2, week = simulated_pair(0, 30)
    for flat in (np.full(len(week), 99.9), np.full(len(week), np.nan)):
        assert correlation(laeq, flat, week) is None and forecast_gain(flat, [laeq], week) is None
    assert correlation(laeq, week * 1.0, week) is None
