"""A simulated pump, for the demo and for tests. It is no model of any real machine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.arrays import Floats

RATE = 16_000


@dataclass(frozen=True)
class Pump:
    shaft_hz: float = 24.5
    vanes: int = 6
    bearing_wear: float = 0.0
    """From 0 (sound) to 1 (far gone): a flaw in the outer race rings each time that a ball passes it."""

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


def _filtered(samples: Floats, response: NDArray[Any]) -> Floats:
    return np.fft.irfft(np.fft.rfft(samples) * response, len(samples))
