"""A review's arithmetic against plain statements of it, and what a monitor keeps between reviews."""

from itertools import combinations

import numpy as np
import pytest
from support.plant import baseline, packets, timed

import stapes
from stapes.tasks.detect.digests import decode_digests
from stapes.tasks.detect.nearest.explanation import most_changed_run
from stapes.tasks.detect.spectra import grouped, scatter, spectra
from stapes.tasks.monitor import Monitor
from stapes.tasks.monitor.sound.anchor import Anchor, wide


@pytest.mark.parametrize("count", [1, 2, 7, 8, 13, 24])
def test_a_summary_has_the_median_and_the_larger_of_two_estimates_of_scatter(count):
    rows = spectra(decode_digests(packets(count, extra="passing")), 96)
    summary, groups = Anchor(stapes.learn(baseline()), 51).scatters[0].summary(rows, True), grouped(rows)
    apart = np.sort(np.abs(groups - np.median(groups, axis=0)), axis=0)[: count - count // 8]
    assert summary.median == pytest.approx(np.median(rows, axis=0))
    assert summary.deviations == pytest.approx(np.maximum(scatter(groups), 1.55 * apart.mean(axis=0)))


def test_wide_bands_leave_out_the_lowest_of_an_odd_number_of_groups():
    assert wide(np.arange(8.0)).tolist() == [0.5, 2.5, 4.5, 6.5]
    assert wide(np.arange(10.0)).tolist() == [1.5, 3.5, 6.5, 8.5]


@pytest.mark.parametrize("seed", range(20))
def test_the_most_changed_run_is_the_best_of_all_runs(seed):
    change = np.random.default_rng(seed).normal(size=1 + seed)
    slack = np.abs(change).max() / 3
    runs = combinations(range(len(change) + 1), 2)
    best = max(runs, key=lambda run: abs(change[slice(*run)].sum()) - slack * (run[1] - run[0]))
    assert most_changed_run(change) == best


def test_a_restored_monitor_forgets_the_sound_that_it_had_followed():
    monitor = Monitor(stapes.learn(baseline()))
    monitor.feed(timed(packets(30)))
    earlier = monitor.state()
    monitor.feed(timed(packets(50, gain_db=3), start=1e4))
    monitor.restore(earlier)
    fresh, later = Monitor(monitor.model, earlier), timed(packets(20), start=1e4)
    assert monitor.feed(later) == fresh.feed(later)
    assert monitor.state() == fresh.state()
