"""Simulated events of a plant, played with a real machine's clips: stops, talk, new gain, and faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats

RATE = 16_000
EVERY_SECONDS = 10.0

_HALL_DB = -15.0
_TALK_DB = -10.0
_LEVEL = 0.03
_SLOWER = 1.03


@dataclass(frozen=True)
class Scene:
    """Some clips in a row, under one set of conditions."""

    source: str
    """`train`, `healthy`, `faulty` or `stopped`."""
    clips: int
    gain_db: float = 0.0
    is_slower: bool = False
    has_talk: bool = False
    has_new_microphone: bool = False


class Story(NamedTuple):
    name: str
    before: Sequence[Scene]
    """No warning may come in these."""
    faulty: Sequence[Scene] = ()
    """A warning must stand at the end of these."""


def stories(training_clips: int) -> list[Story]:
    learning = Scene("train", min(max(training_clips, 60), 100))
    start, fault = [learning, Scene("healthy", 20)], Scene("faulty", 90)
    changed = Scene("healthy", 120, gain_db=3, is_slower=True)
    shifts = [Scene("train", 10), Scene("stopped", 5)] * (learning.clips // 10)
    shifts += [Scene("healthy", 10), Scene("stopped", 5)] * 2
    return [
        Story("steady", [*start, Scene("healthy", 120)]),
        Story("stops", start + [Scene("stopped", 100), Scene("healthy", 20)] * 3),
        Story("talk", start + [Scene("healthy", 12, has_talk=True), Scene("healthy", 60)] * 3),
        Story("louder", [*start, Scene("healthy", 120, gain_db=3)]),
        Story("slower", [*start, Scene("healthy", 120, is_slower=True)]),
        Story("new microphone", [*start, Scene("healthy", 120, has_new_microphone=True)]),
        Story("fault", start, [fault]),
        Story("fault under talk", start, [replace(fault, has_talk=True)]),
        Story("intermittent fault", start, [Scene("faulty", 1), Scene("healthy", 2)] * 60),
        Story("fault after a change", [*start, changed], [replace(changed, source="faulty", clips=90)]),
        Story("fault, then a stop", shifts, [fault, Scene("stopped", 100)]),
    ]


class Plant:
    """A machine in a hall whose pink noise lies 15 dB below it. All sounds are at `RATE`."""

    def __init__(self, sources: dict[str, list[Floats]], voices: Sequence[Floats], seed: int) -> None:
        self._sources, self._seed = sources, seed
        self._length = int(min(len(clip) for clips in sources.values() for clip in clips) / _SLOWER) - 1
        self._scale = _LEVEL / np.median([clip.std() for clip in sources["train"]])
        self._talk = np.concatenate([voice / voice.std() for voice in voices] or [np.zeros(0)])
        self._hertz = np.fft.rfftfreq(self._length, 1 / RATE)
        # One long noise, of which each clip gets a stretch.
        white = np.fft.rfft(
            np.random.default_rng(seed).standard_normal(size := 1 << (8 * self._length).bit_length())
        )
        hall = np.fft.irfft(white / np.sqrt(np.maximum(np.fft.rfftfreq(size, 1 / RATE), 50)))
        self._hall = (hall / hall.std()).astype(np.float32)

    def can_play(self, story: Story) -> bool:
        return len(self._talk) > 0 or not any(scene.has_talk for scene in (*story.before, *story.faulty))

    def play(self, story: Story) -> Iterator[Waveform]:
        """Each source's clips come in their order, and begin again when they run out."""
        random, taken = np.random.default_rng(self._seed), dict.fromkeys(self._sources, 0)
        for scene in (*story.before, *story.faulty):
            for _ in range(scene.clips):
                sound = self._stretch(self._hall, _HALL_DB, random)
                if clips := self._sources.get(scene.source):
                    sound += self._machine(clips[taken[scene.source] % len(clips)], scene)
                    taken[scene.source] += 1
                if scene.has_talk:
                    sound += self._stretch(self._talk, _TALK_DB, random)
                yield Waveform(self._microphone(sound, scene).astype(np.float32), RATE)

    def _stretch(self, sound: Floats, db: float, random: np.random.Generator) -> Floats:
        first = random.integers(len(sound))
        stretch: Floats = sound.take(np.arange(first, first + self._length), mode="wrap")
        return stretch * np.float32(_LEVEL * 10 ** (db / 20))

    def _machine(self, clip: Floats, scene: Scene) -> Floats:
        if scene.is_slower:
            clip = Waveform(clip, RATE).resampled(round(RATE * _SLOWER)).samples
        return clip[: self._length] * np.float32(self._scale)

    def _microphone(self, sound: Floats, scene: Scene) -> Floats:
        """The new one is 1.5 dB more sensitive, and has a presence peak of 3 dB at 5 kHz."""
        if scene.has_new_microphone:
            response = 1.5 + 3 * np.exp(-np.square((self._hertz - 5_000) / 1_500))
            sound = np.fft.irfft(np.fft.rfft(sound) * 10 ** (response / 20), self._length)
        return sound * np.float32(10 ** (scene.gain_db / 20))
