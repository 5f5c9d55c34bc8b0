import numpy as np
import pytest

from stapes.signal.grid import PAPER_GRID, Grid, mel_edges
from stapes.signal.rungs import Spectrogram, Waveform
from stapes.signal.spectrum import log_mel
from stapes.signal.synthesis import audible

GRIDS = [
    PAPER_GRID,
    Grid(24_000, 960, 480, mel_edges(64, 20, 11_025)),
    Grid(11_025, 441, 600, mel_edges(20, 0, 5000)),
]


def swelling_noise(seconds):
    time = np.arange(round(seconds * 16_000)) / 16_000
    noise = np.random.default_rng(1).standard_normal(len(time))
    return Waveform.from_samples(0.01 * noise * (1.2 + np.sin(9 * time)), 16_000)


def level(samples):
    return 10 * np.log10(np.mean(np.square(samples)))


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("seconds", [0.1, 6.283])
def test_the_sound_has_the_spectrogram_and_duration_that_it_came_from(grid, seconds):
    wanted = log_mel(swelling_noise(seconds), grid)
    sound = audible(wanted)
    assert (sound.rate, len(sound.samples)) == (grid.rate, round(seconds * grid.rate))
    assert sound.samples.dtype == np.float32
    assert np.abs(log_mel(sound, grid).db - wanted.db)[grid.centres < 7500].mean() < 1.5


def test_a_tone_keeps_its_pitch_and_level_without_clicks_where_pieces_meet():
    tone = Waveform.from_samples(0.25 * np.sin(2 * np.pi * 1000 * np.arange(160_000) / 16_000), 16_000)
    sound = audible(log_mel(tone, PAPER_GRID))
    assert np.argmax(np.abs(np.fft.rfft(sound.samples))) / 10 == pytest.approx(1000, abs=20)
    assert level(sound.samples) == pytest.approx(level(tone.samples), abs=0.3)
    assert log_mel(sound, PAPER_GRID).db[PAPER_GRID.centres > 2000, 4:-4].max() < -70


def test_the_same_spectrogram_gives_the_same_sound():
    wanted = log_mel(swelling_noise(0.5), PAPER_GRID)
    assert np.array_equal(audible(wanted).samples, audible(wanted).samples)


def test_silence_stays_silent_and_absurd_levels_stay_finite():
    def flat(db):
        return audible(Spectrogram(np.full((128, 16), db), PAPER_GRID, 0.5, 8000)).samples

    assert not flat(-130.0).any()
    assert np.isfinite(flat(1e6)).all()
