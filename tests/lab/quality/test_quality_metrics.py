import numpy as np
import pytest
from support.twostage_weights import rumble

from stapes.lab.quality import metrics
from stapes.lab.quality.metrics import HIGHEST_PSNR, Quality, psnr, ssim, wide_band_pesq
from stapes.signal.rungs import Waveform

RATE = 16_000


def bursts(seconds):
    return rumble(seconds, RATE) * (np.arange(round(seconds * RATE)) % 6_800 < 3_300)


def test_psnr_is_the_squared_range_over_the_squared_error():
    original = np.array([-0.25, 0.25, 0.0, 0.1])
    assert psnr(original, original + 0.005) == pytest.approx(40)


def test_ssim_is_the_textbook_formula_on_the_originals_scale(monkeypatch):
    monkeypatch.setattr(metrics, "_SSIM_PIECE", 50)
    original, decoded = rumble(0.01), rumble(0.01) / 2 + rumble(0.01, seed=1) / 3
    x, y = ((samples - original.min()) / np.ptp(original) for samples in (original, decoded))
    each = []
    for at in range(len(x) - 6):
        a, b = x[at : at + 7], y[at : at + 7]
        spread = np.cov(a, b)
        level = (2 * a.mean() * b.mean() + 1e-4) / (a.mean() ** 2 + b.mean() ** 2 + 1e-4)
        each.append(level * (2 * spread[0, 1] + 9e-4) / (spread.trace() + 9e-4))
    assert ssim(original, decoded) == pytest.approx(np.mean(each), rel=1e-5)


def test_a_copy_is_perfect_and_noise_lowers_every_measure():
    sound = Waveform(bursts(1), RATE)
    perfect = Quality.of(sound, sound)
    assert perfect == pytest.approx((HIGHEST_PSNR, 1, 4.64), abs=0.01)
    noisy = Waveform(sound.samples + rumble(1, RATE, 1) / 5, RATE).resampled(22_050)
    assert all(0 < worse < best for worse, best in zip(Quality.of(sound, noisy), perfect, strict=True))


def test_pesq_refuses_a_short_clip_and_silence():
    assert np.isnan(wide_band_pesq(bursts(0.2), bursts(0.2), RATE))
    assert np.isnan(wide_band_pesq(bursts(1), 0 * bursts(1), RATE))


def test_pesq_copes_with_more_utterances_than_its_table_holds():
    assert wide_band_pesq(bursts(26), bursts(26), RATE) == pytest.approx(4.64, abs=0.01)
