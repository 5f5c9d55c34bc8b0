"""The demo's simulated streets. Their packets are real `tags`, but a script stands in for the tagger."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.codecs.header import header
from stapes.codecs.tags import TagsCodec, packet
from stapes.codecs.tags.audioset import CLASSES
from stapes.codecs.tags.codec import quantised
from stapes.signal.levels import Levels, measure_levels
from stapes.signal.rungs import Waveform
from stapes.signal.simulate import RATE, street_sound

STREET_SECONDS = 10
_BYTES = 32
_INDEX = {each.label: index for index, each in enumerate(CLASSES)}


class _Sound(NamedTuple):
    labels: tuple[str, ...]
    laeq: float
    rush: float
    night: float
    """These two are how likely it is in the rush hour and at night."""


# By the name of its sketch in `street_sound`.
_SOUNDS = {
    "engine": _Sound(("Car", "Vehicle", "Traffic noise, roadway noise"), -55, 12, 1.5),
    "car_horn": _Sound(("Vehicle horn, car horn, honking", "Vehicle"), -48, 1, 0.05),
    "siren": _Sound(("Siren", "Emergency vehicle", "Police car (siren)"), -42, 0.2, 0.03),
    "chirping_birds": _Sound(("Bird", "Animal", "Chirp, tweet"), -70, 3, 1),
    "church_bells": _Sound(("Church bell", "Bell"), -58, 0.6, 0),
    "wind": _Sound(("Wind", "Rustling leaves"), -76, 2, 9),
}


@dataclass(frozen=True)
class Street:
    name: str
    traffic: float
    calibration: float | None = 120
    day_limit: float | None = None
    night_limit: float | None = None
    position: tuple[float, float] = (0, 0)

    def packet(self, age: int, hour_of_day: float) -> bytes:
        random = np.random.default_rng([age, *self.name.encode()])
        busy = min(1, sum(np.exp(-(((hour_of_day - peak) / 3.5) ** 2)) for peak in (9, 17)))
        odds = np.array([busy * each.rush + (1 - busy) * each.night for each in _SOUNDS.values()])
        odds *= [
            self.traffic if CLASSES[_INDEX[each.labels[0]]].pollution else 1 for each in _SOUNDS.values()
        ]
        kind, sound = list(_SOUNDS.items())[random.choice(len(odds), p=odds / odds.sum())]
        levels = _levels(kind)
        gain = sound.laeq - levels.laeq + random.normal(0, 2) + 4 * (busy - 1) + 5 * np.log10(self.traffic)
        probabilities = np.zeros(len(CLASSES))
        for rank, label in enumerate(sound.labels):
            probabilities[_INDEX[label]] = random.uniform(0.7, 0.95) * 0.6**rank
        fields = quantised(STREET_SECONDS, Levels(*(level + gain for level in levels)), probabilities, 0)
        body = packet.write_body(fields, _BYTES - 1, lambda: [packet.NO_BAND] * packet.BANDS)
        return header(TagsCodec.name, TagsCodec.version) + body


STREETS = (
    Street("Ring road", 3, day_limit=70, night_limit=60, position=(48.0040, 7.9980)),
    Street("Market square", 1, position=(48.0012, 8.0050)),
    Street("Riverside park", 0.15, None, position=(47.9985, 7.9985)),
)


@cache
def _levels(kind: str) -> Levels:
    return measure_levels(Waveform(street_sound(kind, STREET_SECONDS, np.random.default_rng(0)), RATE))
