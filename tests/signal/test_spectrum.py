import numpy as np
import pytest

import stapes
from stapes.signal.grid import PAPER_GRID, Grid, bin_weights, mel_edges
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import as_spectrogram, log_mel

NOISE = Waveform.from_samples(np.random.default_rng(0).normal(0, 0.1, 160_000), 16_000)


def mean_levels(spectrogram):
    return 10 * np.log10(np.mean(10 ** (spectrogram.db / 10), axis=1))


def test_ten_seconds_make_the_picture_of_the_paper_at_their_true_level():
    picture = log_mel(NOISE, PAPER_GRID)
    assert picture.db.shape == (128, 313)
    assert 10 * np.log10(np.sum(10 ** (mean_levels(picture) / 10))) == pytest.approx(-20, abs=0.15)


@pytest.mark.parametrize("hop", [128, 2_048])
def test_another_grid_gives_the_levels_and_frames_that_the_waveform_would(hop):
    grid = Grid(16_000, 2_048, hop, mel_edges(40, 100, 7_000))
    converted, direct = as_spectrogram(log_mel(NOISE, PAPER_GRID), grid), log_mel(NOISE, grid)
    assert converted.db.shape == direct.db.shape
    assert mean_levels(converted) == pytest.approx(mean_levels(direct), abs=0.6)


def test_a_digest_cannot_be_made_a_spectrogram():
    with pytest.raises(stapes.RungError, match="no spectrogram"):
        as_spectrogram(stapes.decode(stapes.encode(NOISE.samples, 16_000)), PAPER_GRID)


@pytest.mark.parametrize("count", [1, 2, 300, 513, 1_025, 40_000])
def test_the_picture_is_that_of_plain_ffts_of_the_centred_and_mirrored_sound(count):
    samples = NOISE.samples[:count].astype(float)
    padded = np.pad(samples - samples.mean(), 512, "reflect")
    window = np.hamming(1_025)[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(padded, 1_024)[::512] * window
    power = np.abs(np.fft.rfft(frames)) ** 2 * 2 / (1_024 * np.sum(window**2))
    expected = (power @ bin_weights(PAPER_GRID.edges, 16_000, 1_024)).T
    picture = log_mel(Waveform(NOISE.samples[:count] + 0.25, 16_000), PAPER_GRID)
    np.testing.assert_allclose(10 ** (picture.db / 10), expected, rtol=1e-3, atol=1e-12)
