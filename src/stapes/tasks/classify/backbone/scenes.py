"""Training scenes: a labelled sound alone or over a background, and outliers, which are of no class.

Sounds are added as powers on the `mel` grid, and their sum then goes through the codec, as at a sensor.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from stapes.codecs.mel import GRID, MelCodec
from stapes.signal.rungs import Spectrogram, decibels
from stapes.tasks.classify.backbone.augment import coloured, excerpt, narrowed, random_crop
from stapes.tasks.classify.backbone.inputs import CROP_FRAMES, STEPS_PER_DB, Picture, picture_of, scaled
from stapes.tasks.classify.backbone.simulation import (
    at_db,
    crowd,
    hum,
    impacts,
    music,
    noise,
    power_of,
    voice,
)
from stapes.util.arrays import Floats, Ints

OUTLIER_SHARES = (0.14, 0.1, 0.08, 0.2, 0.24, 0.14, 0.1)
"""Of ambience, hubbub, noise, music, a voice, a crowd and a warped clip."""

_MIXED_SHARE = 0.5
_BACKGROUND_DB = (-20.0, -3.0)
_CLIP_BACKGROUND_SHARE = 0.3
_WARP_BANDS = (8, 20)
_WARP_SPEED = 3.0
_SECONDS = (CROP_FRAMES - 1) * GRID.hop_seconds
_LEVEL_DB = -20.0


class Scenes:
    def __init__(self, clips: Sequence[Sequence[Picture]], labels: Ints, codecs: Sequence[MelCodec]) -> None:
        """Each clip comes in all the `codecs`. The last is the finest, and stands for the sound itself."""
        self._clips, self._labels, self._codecs = clips, labels, codecs
        self._bands = np.array([len(np.trim_zeros(codings[-1].max(axis=1), "b")) for codings in clips])

    def labelled(self, at: int, rng: Generator) -> Floats:
        """The network's input for one clip."""
        if rng.random() >= _MIXED_SHARE:
            return random_crop(self._clips[at], rng)
        event = at_db(power_of(excerpt(self._clips[at][-1], rng, repeat=False)))
        if rng.random() < _CLIP_BACKGROUND_SHARE:
            others = np.flatnonzero(self._labels != self._labels[at])
            background = at_db(self._together(rng.choice(others, rng.integers(1, 4)), rng))
            # Another class must be the fainter at its loudest too, or its label would be as true.
            background *= min(1, event.sum(axis=0).max() / background.sum(axis=0).max())
        else:
            background = at_db(self._ambience(rng))
        scene = event + background * power_of(rng.uniform(*_BACKGROUND_DB))
        return self._delivered(scene, at, CROP_FRAMES, rng)

    def outlier(self, kind: int, rng: Generator) -> Floats:
        """The network's input for a sound of no class. `kind` is a place in `OUTLIER_SHARES`."""
        backgrounds, sources = (self._ambience, self._hubbub, noise), (music, voice, crowd, self._warped)
        scene = at_db((*backgrounds, *sources)[kind](rng))
        if kind >= len(backgrounds):
            if rng.random() < 0.5:
                background = self._ambience(rng) if rng.random() < 1 / 3 else noise(rng)
                scene += at_db(background, rng.uniform(-20, 3))
            else:
                scene += at_db(noise(rng), rng.uniform(-65, -25))
        like = int(rng.integers(len(self._clips)))  # Or length alone would tell outliers from short clips.
        return self._delivered(scene, like, self._clips[like][-1].shape[1], rng)

    def _ambience(self, rng: Generator) -> Floats:
        """Noise, with up to three sources in it."""
        sources = (hum, impacts, voice, crowd, music, self._warped)
        power = at_db(noise(rng))
        for _ in range(rng.integers(4)):
            power += at_db(sources[rng.integers(len(sources))](rng), rng.uniform(-10, 10))
        return power

    def _hubbub(self, rng: Generator) -> Floats:
        """So many classes at once that none stands out. Without that many, the clips are warped."""
        chosen = rng.integers(len(self._clips), size=rng.integers(3, 6))
        if len(set(self._labels[chosen])) < len(chosen):
            return _sum([self._warped(rng) for _ in chosen])
        return self._together(chosen, rng)

    def _together(self, chosen: Ints, rng: Generator) -> Floats:
        return _sum([power_of(excerpt(self._clips[at][-1], rng)) for at in chosen])

    def _warped(self, rng: Generator) -> Floats:
        """A clip so far from its pitch and speed that it has left its class. Its texture is still real."""
        picture = self._clips[int(rng.integers(len(self._clips)))][-1]
        moments = np.arange(0, picture.shape[1], _WARP_SPEED ** rng.uniform(-1, 1)).astype(int)
        bands = np.arange(GRID.bands) + rng.choice([-1, 1]) * rng.integers(*_WARP_BANDS)
        mirrored = GRID.bands - 1 - np.abs(GRID.bands - 1 - np.abs(bands))
        backwards = rng.random() < 0.5
        return power_of(
            excerpt(picture[mirrored].take(moments[::-1] if backwards else moments, 1, mode="clip"), rng)
        )

    def _delivered(self, scene: Floats, like: int, frames: int, rng: Generator) -> Floats:
        """The network's input, had the microphone of the clip `like` heard the scene's first `frames`."""
        # A dull sound leaves its top bands empty at any sample rate, so a second clip has a say.
        scene[max(self._bands[like], rng.choice(self._bands)) :] = 0
        db = decibels(at_db(narrowed(scene, rng), _LEVEL_DB)).astype(np.float32)
        codec = self._codecs[int(rng.integers(len(self._codecs)))]
        body = codec.encode_picture(Spectrogram(db, GRID, _SECONDS, GRID.edges[-1]))
        picture = picture_of(codec.decode_body(body))[0][:, :frames]
        return scaled(coloured(picture.take(np.arange(CROP_FRAMES), 1, mode="wrap") / STEPS_PER_DB, rng))


def _sum(sounds: Sequence[Floats]) -> Floats:
    """All at one level."""
    power: Floats = np.sum([at_db(sound) for sound in sounds], axis=0)
    return power
