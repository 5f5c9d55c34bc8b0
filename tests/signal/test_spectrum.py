import numpy as np
import pytest

import stapes
from stapes.signal.grid import PAPER_GRID, Grid, mel_edges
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
