import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.edge.sources.segmenter import AudioBlock, Loudness, Segmenter

RATE = 2_000


def cut(segmenter, samples, start=0.0, after_gap=False):
    blocks = samples.reshape(-1, RATE // 10)
    return [
        clip
        for index, block in enumerate(blocks)
        for clip in segmenter.feed(AudioBlock(block, RATE, start + index / 10, after_gap and not index))
    ]


def street(seconds, bangs, hum=0.001):
    samples = np.random.default_rng(0).normal(0.2, hum, seconds * RATE)  # With a microphone's offset.
    for second in bangs:
        samples[round(second * RATE) :][:100:2] += 0.5
    return samples


@given(st.integers(10, 300), st.integers(0, 300))
def test_scheduled_clips_are_exactly_on_time(clip, pause):
    seconds, every = clip / 100, (clip + pause) / 100
    clips = cut(Segmenter(seconds, every), np.arange(12 * RATE))
    assert len(clips) == (1200 - clip) // (clip + pause) + 1
    for index, each in enumerate(clips):
        assert each.moment == pytest.approx(index * every)
        assert np.array_equal(each.samples, round(index * every * RATE) + np.arange(clip * 20))


def test_no_clip_spans_a_gap_and_a_flapping_source_sends_no_more_clips():
    segmenter = Segmenter(1, 10)
    assert cut(segmenter, np.zeros(RATE // 2)) == []
    clips = [clip for start in range(2, 26, 3) for clip in cut(segmenter, np.ones(2 * RATE), start, True)]
    assert [round(clip.moment, 6) for clip in clips] == [2, 12, 23]
    assert all(clip.samples.all() for clip in clips)


@pytest.mark.parametrize(("level", "rise"), [(-30, None), (None, 10), (-30, 10)])
def test_a_loud_sound_starts_a_clip_that_holds_its_onset(level, rise):
    clips = cut(Segmenter(4, 4, Loudness(level, rise)), street(30, bangs=[7.03, 20.5]))
    assert [round(clip.moment, 6) for clip in clips] == [6, 19.5]
    assert [int(np.argmax(clip.samples > 0.4)) for clip in clips] == [1.03 * RATE, RATE]


def test_whole_clips_are_sought_again_once_the_losses_end():
    segmenter, half = Segmenter(1, 1), np.ones(RATE // 2)
    joined = [clip for start in range(20) for clip in cut(segmenter, half, start, True)]
    assert len(joined) >= 6 and all(np.allclose(clip.samples, 1) for clip in joined)
    cut(segmenter, np.ones(3 * RATE), 19.5)
    cut(segmenter, half, 22.5)
    assert [set(clip.samples) for clip in cut(segmenter, np.zeros(RATE), 23.1, True)] == [{0}]


def test_a_loss_does_not_cost_a_loud_event():
    segmenter, sound = Segmenter(4, 4, Loudness(-30, None)), street(9, bangs=[2])
    (clip,) = cut(segmenter, sound[: 3 * RATE]) + cut(segmenter, sound[4 * RATE :], 4, True)
    assert clip.samples.max() > 0.6


def test_a_steady_din_is_loud_but_no_rise():
    din = street(20, [], hum=0.1)
    assert cut(Segmenter(2, 2, Loudness(None, 10)), din) == []
    starts = [clip.moment for clip in cut(Segmenter(2, 5, Loudness(-30, None)), din)]
    assert starts == pytest.approx([0, 5, 10, 15])
