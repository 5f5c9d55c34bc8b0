"""The demo's simulated sensors: what each hears at each moment of its life."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stapes.codecs.registry import make_codec
from stapes.server.db.clip_rows import Finding
from stapes.server.db.rollups import HOUR
from stapes.server.db.verdicts import ClipVerdict
from stapes.signal.rungs import Waveform
from stapes.signal.simulate import RATE, Pump, street_sound
from stapes.tasks.classify.datasets.groups import esc50_groupings
from stapes.tasks.monitor import DEFAULT_BASELINE_CLIPS

HISTORY_HOURS = 72
CLIP_SECONDS = 2
PAST_EVERY = 900
"""Seconds from clip to clip in a pump's history. A street's come three times as often."""

GEOMETRY: dict[str, Any] = {"rpm": 60 * Pump.shaft_hz, "bearing": "9,7.94,39.04", "vanes": Pump.vanes}

_TAKES = 40  # History draws on this many recordings of each condition, so that it is quick to make.
_STOPPED_GAIN = 0.01
# Each sound's usual level in dBFS, and how likely it is in the rush hour and at night.
_STREET = {
    "engine": (-46, 12, 1.5),
    "car_horn": (-40, 2, 0.1),
    "siren": (-36, 0.5, 0.2),
    "chirping_birds": (-64, 3, 1),
    "church_bells": (-52, 0.6, 0),
    "wind": (-70, 2, 9),
}
_GROUPS = esc50_groupings(_STREET)


@dataclass(frozen=True)
class Machine:
    name: str
    story: Callable[[float], Pump | None] = lambda _: Pump()
    """The pump at an age in hours, or None while it is switched off."""
    first_hour: float = 0
    last_hour: float = np.inf
    baseline_clips: int = DEFAULT_BASELINE_CLIPS
    is_noisy: Callable[[float], bool] = lambda _: False
    """Whether sirens pass it at an age in hours."""

    def packet(self, age: int, codec: str = "digest:51") -> bytes:
        """The clip at an age in seconds. A replay asks for it again in another codec."""
        take = int(np.random.default_rng([age, *self.name.encode()]).integers(1 << 32))
        if age < DEFAULT_BASELINE_CLIPS * PAST_EVERY:
            take = _TAKES + age // PAST_EVERY
        elif age < HISTORY_HOURS * HOUR:
            take %= _TAKES
        return _pump_packet(self.story(age / HOUR), self.is_noisy(age / HOUR), take, codec)


@dataclass(frozen=True)
class Street:
    name: str
    traffic: float
    calibration: float | None = 120

    def clip(self, age: int, hour_of_day: float) -> tuple[bytes, Finding]:
        """A packet, with the label that it was made from: the demo has no classifier."""
        random = np.random.default_rng([age, *self.name.encode()])
        busy = min(1, sum(np.exp(-(((hour_of_day - peak) / 3.5) ** 2)) for peak in (9, 17)))
        odds = np.array([busy * rush + (1 - busy) * night for _, rush, night in _STREET.values()])
        odds *= [self.traffic if _GROUPS["pollution"][kind] == "related" else 1 for kind in _STREET]
        kind = list(_STREET)[random.choice(len(odds), p=odds / odds.sum())]
        level = _STREET[kind][0] + 3 * int(random.integers(-1, 2)) - 6 * (self.traffic < 1)
        found = Finding(ClipVerdict.HEARD, level=level, label=kind, unknown=False)
        found.sound_group, found.pollution = _GROUPS["group"][kind], _GROUPS["pollution"][kind]
        return _street_packet(kind, level), found


MACHINES = (
    Machine("Condensate pump", lambda hour: Pump(bearing_wear=0.8 * (30 < hour < 35))),
    Machine("Cooling pump 2", lambda hour: Pump(bearing_wear=round(min(max(hour - 52, 0), 12)) / 12)),
    Machine("Boiler feed pump", lambda hour: Pump(shaft_hz=24.5 if hour < 66 else 23.2)),
    Machine("Slurry pump", lambda hour: Pump(bearing_wear=0.6 * (hour > 62) + 7 * (hour > 70))),
    Machine("Cooling pump 1"),
    Machine("Booster pump", is_noisy=lambda hour: 67.9 < hour < 69.1),
    Machine("Wash-down pump", lambda hour: Pump() if hour < 67 else None),
    Machine("Sump pump", last_hour=63),
    Machine("Dosing pump", first_hour=45, baseline_clips=1_000),
)
STREETS = (Street("Ring road", 3), Street("Market square", 1), Street("Riverside park", 0.15, None))


@lru_cache(1_024)
def _pump_packet(pump: Pump | None, is_noisy: bool, take: int, codec: str) -> bytes:
    random = np.random.default_rng(take)
    samples = (pump or Pump()).record(CLIP_SECONDS, random) * (1 if pump else _STOPPED_GAIN)
    if is_noisy:
        samples += random.uniform(0.01, 0.04) * street_sound("siren", CLIP_SECONDS, random)
    return make_codec(codec).encode(Waveform(samples, RATE))


@lru_cache
def _street_packet(kind: str, level: int) -> bytes:
    samples = street_sound(kind, CLIP_SECONDS, np.random.default_rng(-level)) * 10 ** (level / 20)
    return make_codec("mel:1000").encode(Waveform(samples, RATE))
