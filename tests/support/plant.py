"""A simulated pump in a noisy hall, and what may happen around it."""

from functools import cache
from itertools import cycle, islice

import numpy as np

import stapes
from stapes.signal.simulate import RATE, Pump
from stapes.tasks.monitor import Clip

SECONDS = 2
_HERTZ = np.fft.rfftfreq(SECONDS * RATE, 1 / RATE)
_TIME = np.arange(SECONDS * RATE) / RATE


def _noise(random, response):
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(len(_TIME))) * response)
    return noise / noise.std()


def sound(random, running=True, wear=0.0, speed=1.0, gain_db=0.0, extra=None, peak_db=0.0):
    """`extra` is `hum`, `rain`, `passing`, `siren` or `truck`. The hall is about 15 dB below the pump."""
    clip = 0.005 * _noise(random, 1 / np.sqrt(np.maximum(_HERTZ, 50)))
    if running:
        clip += Pump(shaft_hz=24.5 * speed, bearing_wear=wear).record(SECONDS, random)
    if extra == "hum":
        clip += 0.015 * np.sin(2 * np.pi * 1_230 * _TIME)
    elif extra == "rain":
        clip += 0.008 * 10 ** (random.normal(0, 0.05)) * _noise(random, (_HERTZ / 5_000) ** 4)
    elif extra == "passing":
        clip += 0.01 * 10 ** random.uniform(-0.7, 0.3) * _noise(random, np.exp(-abs(_HERTZ - 2_500) / 900))
    elif extra == "siren":
        clip += 0.08 * np.sin(2 * np.pi * np.cumsum(900 + 300 * np.sin(5 * _TIME)) / RATE)
    elif extra == "truck":
        clip += 0.07 * _noise(random, 1 / np.sqrt(np.maximum(_HERTZ, 1_000)))
    response = gain_db + peak_db * np.exp(-(((_HERTZ - 4_500) / 2_000) ** 2))
    return np.fft.irfft(np.fft.rfft(clip) * 10 ** (response / 20))


@cache
def _pool(seed, codec, conditions):
    random = np.random.default_rng([seed, *repr(conditions).encode()])
    return [stapes.encode(sound(random, **dict(conditions)), RATE, codec) for _ in range(50)]


def packets(count, seed=1, codec="digest:51", **conditions):
    """After 50 they repeat."""
    return list(islice(cycle(_pool(seed, codec, tuple(sorted(conditions.items())))), count))


def baseline(codec="digest:51"):
    return packets(50, seed=0, codec=codec)


def timed(some, every=60.0, start=0.0):
    return [Clip(packet, start + at * every, key=at) for at, packet in enumerate(some)]


def events(readings, *kinds):
    """Those of these kinds, each with its clip."""
    return [(at, event) for at, each in enumerate(readings) for event in each.events if event.kind in kinds]


def first_alarm(readings):
    return next((at for at, each in enumerate(readings) if each.severity.is_alarm), None)
