import numpy as np
import pytest
from support.machines import knocking

from stapes.signal.grid import PAPER_GRID, bin_weights
from stapes.signal.rungs import FLOOR_DB, Waveform
from stapes.signal.spectrum import log_mel
from stapes.signal.statistics.digest import DIGEST_GRID, as_digest
from stapes.signal.statistics.transients import short_frames

RATE = 16_000


def digest_of(samples, rate=RATE):
    return as_digest(Waveform.from_samples(samples, rate))


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE))


def test_the_level_is_absolute_and_the_bands_sum_to_it():
    digest = digest_of(0.5 * np.sin(2 * np.pi * 1_000 * np.arange(RATE) / RATE) + 0.3)
    assert digest.level == pytest.approx(-9.03, abs=0.01)
    assert 10 * np.log10(np.sum(10 ** (digest.steady / 10))) == pytest.approx(-9.03, abs=0.05)


def test_rare_clicks_show_in_the_transient_spectrum_and_hardly_in_the_steady_one():
    clicking = noise(10)
    clicking[8_000::16_000] += 5
    before, after = digest_of(noise(10)), digest_of(clicking)
    assert np.mean(after.transient - before.transient) > 5
    assert np.mean(after.steady - before.steady) < 1.5


def test_the_spectra_do_not_grow_with_the_length_of_the_clip():
    short, long = digest_of(noise(4)), digest_of(noise(40, seed=1))
    assert abs(np.mean(long.transient - short.transient)) < 0.15
    assert abs(np.mean(long.steady - short.steady)) < 0.15


@pytest.mark.parametrize("hertz", [50, 147.3, 1_234, 7_001])
def test_a_tone_is_found_at_its_frequency(hertz):
    digest = digest_of(noise(5) + 0.1 * np.sin(2 * np.pi * hertz * np.arange(5 * RATE) / RATE))
    assert digest.tones.hertz == pytest.approx([hertz], abs=1)


@pytest.mark.parametrize("per_second", [5, 7.5, 23, 87, 160, 310])
def test_impacts_are_found_once_at_their_rate_and_not_at_its_multiples(per_second):
    digest = digest_of(knocking(np.random.default_rng(0), per_second, seconds=10))
    assert digest.impacts.hertz[0] == pytest.approx(per_second, rel=0.02)


@pytest.mark.parametrize("seconds", [0.1, 0.3, 0.5, 1.2, 1.7, 2.2, 3, 10])
def test_noise_of_any_length_has_next_to_no_lines(seconds):
    digests = [digest_of(noise(seconds, seed)) for seed in range(20)]
    assert sum(len(digest.tones.hertz) + len(digest.impacts.hertz) for digest in digests) <= 2


def test_bands_above_the_bandwidth_of_the_source_are_empty():
    digest = digest_of(noise(2), rate=8_000)
    assert digest.bandwidth == 4_000
    assert np.all(digest.steady[digest.grid.centres > 4_000] == FLOOR_DB)
    assert np.all(digest.steady[digest.grid.centres < 3_300] > -50)


def test_a_spectrogram_reduces_to_the_steady_spectrum_of_its_waveform():
    sound = Waveform.from_samples(np.convolve(noise(10), np.ones(3)), RATE)
    direct, reduced = as_digest(sound), as_digest(log_mel(sound, PAPER_GRID))
    assert reduced.level == pytest.approx(direct.level, abs=0.2)
    assert np.median(np.abs(reduced.steady - direct.steady)) < 0.3
    assert reduced.tones.rest_below == np.inf


@pytest.mark.parametrize("per_second", [12, 23, 87, 160, 310])
def test_a_clip_of_one_second_has_the_right_impact_rate(per_second):
    for seed in range(5):
        impacts = digest_of(knocking(np.random.default_rng(seed), per_second, seconds=1)).impacts
        assert impacts.hertz[0] == pytest.approx(per_second, rel=0.005)


def test_a_rate_does_not_fold_onto_faint_lines_at_a_fraction_of_it():
    time = np.arange(5 * RATE) / RATE
    faint = sum(0.04 * np.cos(2 * np.pi * 12 * harmonic * time + harmonic**2) for harmonic in range(1, 9))
    impacts = digest_of(noise(5) * (1 + faint + 0.3 * np.cos(2 * np.pi * 108 * time))).impacts
    assert impacts.hertz[:2] == pytest.approx([108, 12], rel=0.005)


def test_the_transient_spectrum_is_that_of_plain_ffts():
    samples = noise(2.3).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 128)[::64] * np.hanning(129)[:-1]
    bands = np.abs(np.fft.rfft(frames)) ** 2 * 16 / (3 * 128**2) @ bin_weights(DIGEST_GRID.edges, RATE, 128)
    expected = bands.reshape(-1, 24, 4).mean(axis=2).T
    np.testing.assert_allclose(short_frames(samples, RATE, DIGEST_GRID.edges), expected, rtol=1e-3)


@pytest.mark.parametrize("count", [1_600, 33_792, 33_856, 70_001])
def test_every_frame_counts_wherever_a_batch_ends(count):
    samples = noise(count / RATE).astype(np.float32)
    power = short_frames(samples, RATE, DIGEST_GRID.edges)
    assert power.shape == (24, count // 64 - 1)
    np.testing.assert_allclose(
        power[:, -20:], short_frames(samples[64 * (count // 64 - 21) :], RATE, DIGEST_GRID.edges), rtol=1e-3
    )


def test_an_impact_line_is_as_prominent_as_plain_ffts_make_it():
    time = np.arange(5 * RATE) / RATE
    samples = noise(5) * (1 + 0.5 * np.cos(2 * np.pi * 125 * time))  # On bin 128 of the envelope's spectrum.

    def powers(values, window):
        frames = np.lib.stride_tricks.sliding_window_view(values, window)[:: window // 2]
        return np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2

    bands = powers(samples, 32)[:, 2:16:2]
    envelope = (bands / bands.mean(axis=0)).sum(axis=1)
    db = 10 * np.log10(powers(envelope - envelope.mean(), 1024).mean(axis=0))
    expected = db[128] - max(np.sort(db[118:127])[2], np.sort(db[130:139])[2])
    assert digest_of(samples).impacts.prominence[0] == pytest.approx(expected, abs=0.1)


def test_a_stuck_converter_is_silent_and_has_no_lines():
    for offset in np.random.default_rng(0).uniform(-1, 1, 30):
        digest = digest_of(np.full(4 * RATE + 7, offset))
        assert digest.level == pytest.approx(FLOOR_DB)
        assert len(digest.tones.hertz) == len(digest.impacts.hertz) == 0
