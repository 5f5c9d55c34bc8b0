"""The demo's simulated sensors: what each hears at each moment of its life."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stapes.codecs.registry import make_codec
from stapes.signal.rungs import Waveform
from stapes.signal.simulate import RATE, Pump, street_sound
from stapes.tasks.monitor import DEFAULT_BASELINE_CLIPS
from stapes.util.units import HOUR

HISTORY_HOURS = 72
CLIP_SECONDS = 2
PAST_EVERY = 900
"""Seconds from clip to clip in a pump's history. A street's come three times as often."""

GEOMETRY: dict[str, Any] = {"rpm": 60 * Pump.shaft_hz, "bearing": "9,7.94,39.04", "vanes": Pump.vanes}

_TAKES = 40  # History draws on this many recordings of each condition, so that it is quick to make.
_STOPPED_GAIN = 0.01


@dataclass(frozen=True)
class DemoMachine:
    name: str
    story: Callable[[float], Pump | None] = lambda _: Pump()
    """The pump at an age in hours, or None while it is switched off."""
    first_hour: float = 0
    last_hour: float = np.inf
    baseline_clips: int = DEFAULT_BASELINE_CLIPS
    is_noisy: Callable[[float], bool] = lambda _: False
    """Whether sirens pass it at an age in hours."""
    group: str = "Process pumps"

    def packet(self, age: int, codec: str = "digest:51") -> bytes:
        """The clip at an age in seconds. A replay asks for it again in another codec."""
        take = int(np.random.default_rng([age, *self.name.encode()]).integers(1 << 32))
        if age < DEFAULT_BASELINE_CLIPS * PAST_EVERY:
            take = _TAKES + age // PAST_EVERY
        elif age < HISTORY_HOURS * HOUR:
            take %= _TAKES
        return _pump_packet(self.story(age / HOUR), self.is_noisy(age / HOUR), take, codec)


MACHINES = (
    DemoMachine("Condensate pump", lambda hour: Pump(bearing_wear=0.8 * (30 < hour < 35))),
    DemoMachine("Cooling pump 2", lambda hour: Pump(bearing_wear=round(min(max(hour - 52, 0), 12)) / 12)),
    DemoMachine("Boiler feed pump", lambda hour: Pump(shaft_hz=24.5 if hour < 66 else 23.2)),
    DemoMachine("Slurry pump", lambda hour: Pump(bearing_wear=0.6 * (hour > 62) + 7 * (hour > 70))),
    DemoMachine("Cooling pump 1"),
    DemoMachine("Booster pump", is_noisy=lambda hour: 67.9 < hour < 69.1),
    DemoMachine("Wash-down pump", lambda hour: Pump() if hour < 67 else None, group="Utilities"),
    DemoMachine("Sump pump", last_hour=63, group="Utilities"),
    DemoMachine("Dosing pump", first_hour=45, baseline_clips=1_000),
)


@lru_cache(1_024)
def _pump_packet(pump: Pump | None, is_noisy: bool, take: int, codec: str) -> bytes:
    random = np.random.default_rng(take)
    samples = (pump or Pump()).record(CLIP_SECONDS, random) * (1 if pump else _STOPPED_GAIN)
    if is_noisy:
        samples += random.uniform(0.01, 0.04) * street_sound("siren", CLIP_SECONDS, random)
    return make_codec(codec).encode(Waveform(samples, RATE))
