"""From sound to the integers of a `tags` packet, and from those to `Tags`."""

import os
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from stapes.codecs.base import Codec, Setting
from stapes.codecs.tags import packet
from stapes.codecs.tags.audioset import CLASSES
from stapes.codecs.tags.packet import BANDS, LOWEST_SCORE, MAX_BYTES, MIN_BYTES, NO_BAND, TOP_SCORE, Fields
from stapes.signal.levels import THIRD_OCTAVES, Levels, a_weighting, measure_levels, third_octave_levels
from stapes.signal.rungs import FLOOR_DB, Tags, Waveform
from stapes.util.arrays import Floats

if TYPE_CHECKING:
    from stapes.codecs.tags.tagger import Tagger

_LAEQ_STEPS_A_DB = 5
# What each code of `rise` and `drop` stands for, in dB. The first steps are fine, and the rare ones coarse.
_RISES = [code / 2 if code < 48 else code - 24 for code in range(64)]
_DROPS = [(code - 1) / 2 if code < 81 else 2 * code - 122 for code in range(128)]
_BAND_WEIGHTS_DB = 10 * np.log10(a_weighting(THIRD_OCTAVES))
# A score counts halves of a logit, but whole ones among the classes that are too faint to be named.
_FAINT_LOGIT = -2.5
# A class that describes the room or the recording is worth its bits only if it is probable enough to name.
_LOWEST_SCORES = np.array([LOWEST_SCORE if each.source else -4 for each in CLASSES])
_SCORES = np.arange(LOWEST_SCORE, TOP_SCORE + 1)
_PROBABILITIES = 1 / (1 + np.exp(-np.minimum(_SCORES / 2, _SCORES - _FAINT_LOGIT)))


class TagsCodec(Codec):
    name = "tags"
    rung = Tags
    setting = Setting("bytes a clip", MIN_BYTES, MAX_BYTES, default=32)
    shortest_prefix = MIN_BYTES
    tagger_name: str | os.PathLike[str] | None = None
    """Set it before the first clip, to encode with another tagger than `STAPES_TAGGER` or the default."""

    @cached_property
    def tagger(self) -> "Tagger":
        """Only encoding needs it."""
        from stapes.codecs.tags.tagger import open_tagger

        return open_tagger(self.tagger_name)

    @property
    def fingerprint(self) -> str:
        return self.tagger.sha256.hex()

    def encode_body(self, sound: Waveform) -> bytes:
        probabilities = self.tagger.probabilities(sound)
        fields = quantised(sound.seconds, measure_levels(sound), probabilities, self.tagger.sha256[0])
        return packet.write_body(
            fields, self.value - 1, lambda: quantised_bands(third_octave_levels(sound), fields.laeq)
        )

    def decode(self, packet: bytes) -> Tags:
        return self.decode_body(self.body(packet))

    def decode_body(self, body: bytes) -> Tags:
        fields = _fields_of(bytes(body))
        laeq = _laeq(fields.laeq)
        bands = np.full(BANDS, np.nan)
        if fields.bands:
            codes = np.array(fields.bands, float)
            codes[fields.fine_bands :] += 1.5  # The middle of what the missing bits could add.
            bands[: len(codes)] = np.where(codes < NO_BAND, laeq - codes / 2, np.nan)
            bands -= _BAND_WEIGHTS_DB
        return Tags(
            np.array(fields.classes, int),
            _PROBABILITIES[[score - LOWEST_SCORE for score in fields.scores]],
            laeq,
            round(laeq + _RISES[fields.rise], 1),
            max(FLOOR_DB, round(laeq - _DROPS[fields.drop], 1)),
            bands,
            fields.centiseconds / 100,
            fields.tagger,
        )

    @classmethod
    def value_of(cls, body: bytes) -> int:
        """A packet that ended before its budget did is as good as one of the largest size."""
        return MAX_BYTES if _fields_of(bytes(body)).whole else 1 + len(body)

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return packet.read_head(body).centiseconds / 100


@lru_cache(1)
def _fields_of(body: bytes) -> Fields:
    """A classifier asks for a packet's size, twice, and then for its tags. Nobody may change the result."""
    return packet.read_body(body)


def quantised(seconds: float, levels: Levels, probabilities: Floats, tagger: int) -> Fields:
    laeq = min(round((levels.laeq - FLOOR_DB) * _LAEQ_STEPS_A_DB), 1023)
    clipped = probabilities.clip(1e-9, 1 - 1e-9)
    logits = np.log(clipped / (1 - clipped))
    scores = np.rint(np.maximum(2 * logits, logits + _FAINT_LOGIT)).clip(max=TOP_SCORE).astype(int)
    ranked = np.argsort(-probabilities, kind="stable")
    strongest, others = np.split(ranked[(scores >= _LOWEST_SCORES)[ranked]], [packet.RANKED_CLASSES])
    classes = np.append(strongest, others[np.lexsort((others, -scores[others]))])
    return Fields(
        round(seconds * 100),
        laeq,
        _nearest(_RISES, levels.lafmax - _laeq(laeq)),
        _nearest(_DROPS, _laeq(laeq) - levels.la90),
        classes.tolist(),
        scores[classes].tolist(),
        tagger,
    )


def quantised_bands(third_octaves: Floats, laeq: int) -> list[int]:
    below = np.nan_to_num(2 * (_laeq(laeq) - third_octaves - _BAND_WEIGHTS_DB), nan=NO_BAND)
    below[third_octaves <= FLOOR_DB] = NO_BAND
    codes: list[int] = np.rint(below).clip(0, NO_BAND).astype(int).tolist()
    return codes


def _laeq(code: int) -> float:
    return round(FLOOR_DB + code / _LAEQ_STEPS_A_DB, 1)


def _nearest(scale: list[float], value: float) -> int:
    return int(np.abs(np.subtract(scale, value)).argmin())
