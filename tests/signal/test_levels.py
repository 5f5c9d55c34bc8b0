"""Levels against the tables of IEC 61672-1 and IEC 61260-1, and against pyfar's filters."""

import numpy as np
import pytest
import scipy.signal

import stapes
from stapes.signal.levels import THIRD_OCTAVES, estimate_laeq, measure_levels, third_octave_levels
from stapes.signal.reading import read_clips
from stapes.signal.rungs import FLOOR_DB, Waveform

# IEC 61672-1, table 3: the A weighting from 10 Hz to 20 kHz in third octaves.
A_TABLE = [-70.4, -63.4, -56.7, -50.5, -44.7, -39.4, -34.6, -30.2, -26.2, -22.5, -19.1, -16.1, -13.4, -10.9]
A_TABLE += [-8.6, -6.6, -4.8, -3.2, -1.9, -0.8, 0, 0.6, 1.0, 1.2, 1.3, 1.2, 1.0, 0.5, -0.1, -1.1, -2.5, -4.3]
A_TABLE += [-6.6, -9.3]
# Table 4: LAFmax for a burst of 4 kHz of so many milliseconds, against the steady tone.
BURSTS = {1000: 0, 500: -0.1, 200: -1, 100: -2.6, 50: -4.8, 20: -8.3, 10: -11.1, 5: -14.1, 2: -18, 1: -21}
# IEC 61260-1, class 1: the least and most attenuation at so many octave-band widths from the centre.
MASK = {0: (-0.4, 0.4), 1 / 4: (-0.4, 0.7), 3 / 8: (-0.4, 1.4), 1: (16.6, 999), 2: (40.5, 999)}
MASK |= {3: (60, 999), 4: (70, 999)}


def sine(hertz, seconds=4, rate=48_000, phase=1.0):
    """At 0 dB."""
    time = np.arange(round(seconds * rate)) / rate
    return Waveform.from_samples(np.sqrt(2) * np.sin(2 * np.pi * hertz * time + phase), rate)


@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 44_100, 96_000])
def test_the_a_weighting_is_the_tabulated_one_at_any_sample_rate(rate):
    for band, gain in enumerate(A_TABLE, -20):
        if (hertz := 1000 * 10 ** (band / 10)) < 0.47 * rate:
            # Class 1 allows 2 dB and more below 25 Hz, and at least 0.7 dB above.
            tolerance = 0.1 if hertz > 24 else 1
            assert measure_levels(sine(hertz, rate=rate)).laeq == pytest.approx(gain, abs=tolerance), hertz


@pytest.mark.parametrize("start", [0, 0.5, 0.7012])
def test_the_response_to_tone_bursts_is_the_tabulated_one(start):
    for milliseconds, response in BURSTS.items():
        burst = sine(4000, rate=48_000, phase=0).samples[: 48 * milliseconds]
        clip = Waveform(np.pad(burst, (round(start * 48_000), 48_000)), 48_000)
        # Class 1 allows 0.5 dB. The table is rounded, and the detector falls 0.17 dB between readings.
        assert measure_levels(clip).lafmax - 1.0 == pytest.approx(response, abs=0.25)


@pytest.mark.parametrize("seconds", [0.1, 1, 10])
@pytest.mark.parametrize("hertz", [50, 1000])
def test_a_steady_sound_has_one_level_however_short_the_clip(hertz, seconds):
    laeq, lafmax, la90 = measure_levels(sine(hertz, seconds))
    assert [lafmax, la90] == pytest.approx([laeq, laeq], abs=0.3 if seconds >= 1 else 1)


def test_la90_is_the_background_between_events():
    samples = sine(1000, 10).samples * np.where(np.arange(480_000) < 100_000, 0.01, 1)
    assert measure_levels(Waveform(samples, 48_000)).la90 == pytest.approx(-40, abs=0.1)


def test_silence_and_an_offset_have_no_level():
    assert measure_levels(Waveform(np.zeros(16_000, np.float32), 16_000)) == (FLOOR_DB,) * 3
    assert measure_levels(Waveform(np.full(16_000, 0.1, np.float32), 16_000)).lafmax < -120


@pytest.mark.parametrize("band", [0, 9, 10, 22])
def test_third_octaves_are_within_the_class_1_mask(band):
    for widths, (least, most) in MASK.items():
        ratio = 1 + (10**0.05 - 1) / (10**0.15 - 1) * (10 ** (0.3 * widths) - 1)
        for hertz in (THIRD_OCTAVES[band] * ratio, THIRD_OCTAVES[band] / ratio):
            if hertz < 24_000:
                assert least <= -third_octave_levels(sine(hertz, 10))[band] <= most, hertz


def test_a_long_clips_bands_add_up_and_those_past_its_bandwidth_are_unknown():
    noise = Waveform.from_samples(np.random.default_rng(0).normal(0, 1, 16_000 * 40), 16_000)
    levels = third_octave_levels(noise)
    expected = 10 * np.log10(THIRD_OCTAVES * (10**0.05 - 10**-0.05) / 8000)
    np.testing.assert_allclose(levels[:24], expected[:24], atol=0.6)
    assert np.isnan(levels[24:]).all()


@pytest.fixture(scope="module")
def streets(recordings):
    """With silence at both ends, in which the reference's filters can ring out."""
    sounds = (next(read_clips(path)).sound for path in sorted(recordings.glob("streets/audio/*"))[::120])
    return [Waveform(np.pad(sound.samples, sound.rate // 2), sound.rate) for sound in sounds]


@pytest.mark.slow
def test_real_streets_measure_as_through_pyfars_filters(streets):
    pyfar = pytest.importorskip("pyfar")
    for sound in streets:
        signal = pyfar.Signal(sound.resampled(48_000).samples.astype(float), 48_000)
        squares = pyfar.dsp.filter.frequency_weighting_filter(signal, "A").time[0] ** 2
        decay = np.exp(-1 / 6000)
        fast = scipy.signal.lfilter([1 - decay], [1, -decay], squares)
        assert measure_levels(sound)[:2] == pytest.approx(
            10 * np.log10([squares.mean(), fast.max()]), abs=0.2
        )
        bands = pyfar.dsp.filter.fractional_octave_bands(signal, 3, frequency_range=(100, 6300))
        expected = 10 * np.log10(np.mean(bands.time**2, axis=-1)).ravel()
        assert np.median(np.abs(third_octave_levels(sound)[5:24] - expected)) < 0.3


@pytest.mark.parametrize("codec", ["digest:51", "mel:400"])
def test_digests_and_mel_packets_give_an_estimate_of_laeq(codec):
    white = np.random.default_rng(0).normal(0, 0.01, 80_000)
    rumble = Waveform.from_samples(scipy.signal.lfilter([1], [1, -0.99], white), 16_000)
    estimate = estimate_laeq(stapes.decode(stapes.encode(rumble.samples, 16_000, codec)))
    assert estimate == pytest.approx(measure_levels(rumble).laeq, abs=1)
