import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.labelled_sounds import RATE, simulated

from stapes.codecs.anchors.raw import RawCodec
from stapes.papers.two_stage.classifiers.three_mel import three_pictures
from stapes.papers.two_stage.classifiers.trimming import sounding_part
from stapes.papers.two_stage.classifiers.waveform_crops import even_crops, mixed, random_crop, samples_of
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.base import make_network, mean_opinion

SHAPES = {"acdnet": (30_225,), "cnn-waveform": (22_050,), "three-mel:any": (3, 128, 250)}


def batch_of(name, samples, rate=RATE):
    network, codec = make_network(name), RawCodec()
    return network.batch(network.hear(codec, codec.encode(Waveform.from_samples(samples, rate))))


def tone(hertz, rate=20_000):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate).astype("f4")


@given(
    st.sampled_from(sorted(SHAPES)),
    st.floats(0.1, 7),
    st.sampled_from([2_000, 11_025, 48_000]),
    st.sampled_from([0, 1e-6, 0.1, 100]),
)
def test_any_clip_gives_finite_inputs_of_the_published_shape(name, seconds, rate, gain):
    batch = batch_of(name, gain * np.random.default_rng(0).normal(size=int(seconds * rate) + 1), rate)
    assert batch.shape[1:] == SHAPES[name] and 1 <= len(batch) <= 10
    assert np.isfinite(batch).all()


@pytest.mark.parametrize("name", SHAPES)
def test_gain_does_not_change_what_a_network_hears(name):
    sound = simulated("ticks", 0)
    np.testing.assert_allclose(batch_of(name, sound / 64), batch_of(name, sound), atol=0.02)


def test_the_loudest_five_seconds_are_heard_without_silent_ends():
    faint, loud = 0.1 * simulated("hiss", 0, 4), simulated("whistle", 0, 5)
    np.testing.assert_allclose(sounding_part(np.concatenate([faint, loud, faint]), RATE), loud, atol=1e-3)
    assert len(sounding_part(np.pad(loud[:RATE], RATE) + 0.5, RATE)) == RATE


def test_crops_leave_out_pauses():
    bursts = samples_of(np.concatenate([tone(500)[:2000], np.zeros(90_000), tone(500)[:2000]]))
    assert len(even_crops(bursts, 10_000)) == 2
    assert len(even_crops(samples_of(tone(500)), 10_000)) == 10
    rng = np.random.default_rng(0)
    assert all(random_crop(bursts, 10_000, rng).max() > 0.4 for _ in range(20))


@given(st.integers(0, 2**32), st.sampled_from([1, 300, 20_000]))
def test_a_random_crop_is_the_clip_at_another_speed_and_gain_with_silence_around_it(seed, length):
    ramp = samples_of(np.linspace(0.5, 1, length))
    crop = random_crop(ramp, 2_000, np.random.default_rng(seed))
    sounding = np.flatnonzero(crop)
    assert crop.shape == (2_000,) and crop.dtype == np.float32 and 0 <= crop.min() <= crop.max() < 2
    assert len(sounding) == sounding[-1] - sounding[0] + 1 <= 1.25 * length + 3
    assert len(sounding) >= min(length / 1.25, 490)
    np.testing.assert_allclose(np.diff(crop[sounding[2:-2]], 2), 0, atol=2e-4)


def test_a_random_crop_finds_a_lone_click():
    click = np.zeros(100_000, np.int16)
    click[77_777] = 32_767
    assert all(random_crop(click, 100, np.random.default_rng(seed)).any() for seed in range(10))


def test_a_mixture_is_shared_out_by_a_weighted_loudness():
    """A-weighting is 19.1 dB lower at 100 Hz than at 1 kHz."""
    spectrum = np.abs(np.fft.rfft(mixed(tone(100), 0.01 * tone(1000), 0.25, 20_000)))
    assert 20 * np.log10(spectrum[100] / spectrum[1000]) == pytest.approx(
        19.1 + 20 * np.log10(1 / 3), abs=0.3
    )


def test_the_three_pictures_trade_time_for_frequency():
    clicks = 0.001 * simulated("hiss", 0, 5) + 0.001 * np.tile(tone(1000, RATE), 5)
    clicks[RATE // 2 :: RATE] = 0.2
    pictures = three_pictures(Waveform(clicks, RATE)).astype(int)
    frames = [(row > np.median(row) + 45).sum() for row in pictures[:, 100]]
    bands = [(column > column.max() - 60).sum() for column in pictures[:, :, 50]]
    assert frames[0] < frames[1] < frames[2] and bands[0] > bands[2]


def test_the_mean_opinion_is_that_of_probabilities_and_not_of_logits():
    logits = np.log([[0.999, 0.001], [0.2, 0.8], [0.2, 0.8]]) + np.array([[5], [-700], [900]])
    np.testing.assert_allclose(np.exp(mean_opinion(logits)), [1.399 / 3, 1.601 / 3])
