import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stapes
from stapes.edge.sources.losses import LossDetector, join, without_overruns

RATE, FRAME = 16_000, 0.02


def losses(stamps):
    timeline = LossDetector()
    return [at for at, stamp in enumerate(stamps) if timeline.follows_loss(stamp, FRAME)]


def test_each_lost_packet_is_found_and_so_is_a_clock_that_starts_again():
    assert losses(FRAME * np.delete(np.arange(200), [1, 90, 92])) == [1, 89, 90]
    assert losses([*(9 + FRAME * np.arange(5)), 0, None, 2 * FRAME, 4 * FRAME]) == [5, 8]


@pytest.mark.parametrize(
    "stamps",
    [
        FRAME * np.arange(999) + np.random.default_rng(0).uniform(0, 0.05, 999),
        5 * FRAME * (np.arange(999) // 5),
        FRAME * np.arange(999) * 1.01,
        FRAME * np.arange(999) * 2,
        FRAME * np.arange(999) / 2,
        np.zeros(999),
    ],
    ids=["jitter", "bursts", "drift", "fast", "slow", "stuck"],
)
def test_poor_timestamps_are_not_taken_for_losses(stamps):
    assert [at for at in losses(stamps) if at > 10] == []


def test_an_overrun_costs_the_block_that_reports_it_and_the_one_before():
    blocks = without_overruns((at, at in (3, 4)) for at in range(8))
    assert list(blocks) == [(0, False), (1, False), (5, True), (6, False)]


@given(st.integers(1, 2_000), st.integers(1, 2_000), st.sampled_from([0, 1e-6, 1]))
def test_a_join_of_any_lengths_keeps_an_offset_and_adds_no_sound(first, second, level):
    sound = (0.2 + np.random.default_rng(first).uniform(-level, level, first + second)).astype("f4")
    joined = np.concatenate(join(sound[:first], sound[first:], RATE))
    assert joined.dtype == sound.dtype and first <= len(joined) <= len(sound)
    assert np.abs(joined - 0.2).max() <= 3 * level + 1e-6


@pytest.mark.slow
def test_joined_sound_passes_for_healthy_where_a_cut_does_not_and_a_fault_still_shows():
    random, seconds = np.random.default_rng(0), np.arange(2 * RATE + 4_000) / RATE

    def hum(whine=0.0):
        tones = [(49.4, 0.1), (317, 0.1), (1_004, 0.03), (1_500, whine)]
        sound = sum(
            level * np.sin(2 * np.pi * hertz * seconds + random.uniform(0, 7)) for hertz, level in tones
        )
        return sound + random.normal(0, 0.002, len(seconds))

    def packet(*pieces):
        return stapes.encode(np.concatenate(pieces)[: 2 * RATE], RATE)

    def flagged(mend, whine):
        sounds = [hum(whine) for _ in range(20)]
        return sum(
            model.check(packet(*mend(each[:RATE], each[RATE + 1_024 :], RATE))).anomaly for each in sounds
        )

    model = stapes.learn([packet(hum()) for _ in range(100)])
    assert flagged(lambda before, after, _: (before, after), 0) >= 18
    assert flagged(join, 0) <= 2 and flagged(join, 0.01) == 20
