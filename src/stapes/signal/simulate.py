"""A simulated pump and street, for the demo and for tests. Neither is a model of anything real."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.util.arrays import Floats

RATE = 16_000


@dataclass(frozen=True)
class Pump:
    shaft_hz: float = 24.5
    vanes: int = 6
    bearing_wear: float = 0.0
    """0 is sound, 1 worn and 8 failing: a flaw in the outer race rings each time that a ball passes it."""

    def record(self, seconds: float, random: np.random.Generator) -> Floats:
        """One clip at `RATE`. Speed, loudness and noise differ a little from clip to clip."""
        time = np.arange(round(seconds * RATE)) / RATE
        shaft_hz = self.shaft_hz * random.normal(1, 0.002)
        hum = sum(
            0.03 / harmonic * np.sin(2 * np.pi * (harmonic * self.vanes * shaft_hz * time + random.random()))
            for harmonic in range(1, 7)
        )
        hertz = np.fft.rfftfreq(len(time), 1 / RATE)
        flow = _filtered(random.normal(0, 0.04, len(time)), (1 + hertz / 400) ** random.normal(-0.8, 0.02))

        knocks = np.zeros(len(time))
        passes = np.arange(random.random(), seconds * shaft_hz * 3.57) / (shaft_hz * 3.57)
        knocks[(passes * RATE).astype(int)] = random.normal(1, 0.2, len(passes))
        ringing = _filtered(knocks, 0.25 * self.bearing_wear / (1 + 1j * (hertz - 3_200) / 250))
        sound: Floats = (hum + flow + ringing) * 10 ** (random.normal(0, 0.5) / 20)
        return sound.astype(np.float32)


def street_sound(kind: str, seconds: float, random: np.random.Generator) -> Floats:
    """A sketch of `engine`, `siren`, `car_horn`, `chirping_birds`, `church_bells` or `wind`, at 0 dB."""
    time = np.arange(round(seconds * RATE)) / RATE
    hertz = np.fft.rfftfreq(len(time), 1 / RATE)
    air = _filtered(random.normal(0, 1, len(time)), 1 / (1 + hertz / 300))
    pitch, cycle = random.uniform(0.9, 1.1), time + random.random()
    # Each has a fundamental in Hz, its partials, and a loudness, over time.
    sketches: dict[str, Any] = {
        "engine": (45 + 8 * np.sin(2 * cycle), range(1, 14), 1),
        "siren": (900 + 300 * np.sin(5 * cycle), (1, 2, 3), 2),
        "car_horn": (420, (1, 1.25, 2, 2.5, 3, 3.75, 5), 2 * (cycle % 1 < 0.6)),
        "chirping_birds": (3_000 + 9_000 * (cycle % 0.17), (1,), (cycle % 0.17 < 0.1) * (cycle % 1 < 0.6)),
        "church_bells": (260, (1, 2, 2.4, 3, 4, 5.3), 3 * np.exp(-3 * (cycle % 1.2))),
        "wind": (0, (1,), 0),
    }
    fundamental, partials, loudness = sketches[kind]
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch * fundamental, time.shape)) / RATE
    sound = air + loudness * sum(np.sin(partial * phase) / partial for partial in partials)
    scaled: Floats = (sound / sound.std()).astype(np.float32)
    return scaled


def _filtered(samples: Floats, response: NDArray[Any]) -> Floats:
    return np.fft.irfft(np.fft.rfft(samples) * response, len(samples))
