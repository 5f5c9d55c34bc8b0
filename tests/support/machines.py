"""Simulated machines whose faults leave the band energies as they are."""

import numpy as np

import stapes
from stapes.signal.simulate import RATE, Pump


def pump_packets(count, seed, seconds=3, size=51, gain=1.0, **pump):
    random = np.random.default_rng(seed)
    return [
        stapes.encode(gain * Pump(**pump).record(seconds, random), RATE, max_bytes=size) for _ in range(count)
    ]


def with_band_energies_of(model, sound, width_hz):
    """`sound`, with its energy in each band of this width made that of `model`."""
    spectrum, wanted = np.fft.rfft(sound), np.abs(np.fft.rfft(model)) ** 2
    band = (np.fft.rfftfreq(len(sound), 1 / RATE) // width_hz).astype(int)
    gains = np.sqrt(np.bincount(band, wanted) / np.bincount(band, np.abs(spectrum) ** 2))
    return np.fft.irfft(spectrum * gains[band], len(sound))


def whistling(random, hertz, seconds=5):
    """Flow noise in which a tone has taken the place of some of the noise around it."""
    noise = random.normal(0, 0.05, seconds * RATE)
    if hertz is None:
        return noise
    tone = 0.012 * np.sin(2 * np.pi * hertz * np.arange(len(noise)) / RATE)
    return with_band_energies_of(noise, noise + tone, width_hz=100)


def knocking(random, per_second, regular=True, seconds=5):
    """Flow noise with equally many, equally strong knocks, whether they come regularly or not."""
    count = round(seconds * per_second)
    moments = (
        (np.arange(count) + random.random()) / per_second if regular else random.uniform(0, seconds, count)
    )
    knocks = np.zeros(seconds * RATE)
    knocks[(moments * RATE).astype(int) % len(knocks)] = random.choice([-1, 1], count)
    time = np.arange(64) / RATE
    ring = np.exp(-time * 1_200) * np.sin(2 * np.pi * 3_000 * time) * np.sqrt(1 / per_second)
    return random.normal(0, 0.03, len(knocks)) + np.convolve(knocks, ring)[: len(knocks)]
