"""What a packet says of sounds and their levels, in a noise officer's words."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from stapes.codecs.registry import packet_class
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.audioset import CLASSES, INDEX_OF_LABEL
from stapes.errors import PacketError, SettingError
from stapes.signal.levels import estimate_laeq
from stapes.signal.rungs import DEAD_DB, Tags, Waveform

SOURCES = (
    "road",
    "rail",
    "aircraft",
    "construction",
    "alarms",
    "music",
    "voices",
    "animals",
    "nature",
    "other",
)
HEARD = 0.1
"""A class that is less probable than this is not named, and decides no source."""

# A tagger rates these at least as high as their own kinds, which say more.
_GENERAL = {
    *("Animal", "Domestic animals, pets", "Livestock, farm animals, working animals", "Wild animals"),
    *("Vehicle", "Motor vehicle (road)", "Rail transport", "Emergency vehicle"),
    *("Alarm", "Tools", "Mechanisms", "Explosion", "Water", "Liquid"),
}


class Tag(NamedTuple):
    label: str
    probability: float
    mid: str
    """AudioSet's id."""


@dataclass(frozen=True)
class SoundReport:
    tags: tuple[Tag, ...]
    """The packet's classes, best first. Several can be right at once."""
    main: Tag | None
    """The one class to call the clip by."""
    sources: Mapping[str, float]
    """Those of `SOURCES` that were heard, best first, each with the probability of its best class."""
    pollution: bool | None
    """Whether the main source is related to air pollution. None if no source was heard."""
    laeq: float
    lafmax: float | None
    la90: float | None
    seconds: float

    @property
    def estimate(self) -> bool:
        """Whether the packet held no tags or levels, so that there is only an LAeq from its bands."""
        return self.lafmax is None

    @property
    def source(self) -> str | None:
        return next(iter(self.sources), None)


def report(tags: Tags, calibration: float = 0.0) -> SoundReport:
    """`calibration` is added to the levels: the sound pressure level at which the mean square is 1."""
    # A tagger hears Silence in any pause. That helps a head, but is no name for an audible clip.
    kept = (tags.classes != INDEX_OF_LABEL["Silence"]) | (tags.laeq < DEAD_DB)
    classes = [CLASSES[index] for index in tags.classes[kept].tolist()]
    probabilities = tags.probabilities[kept].tolist()
    named = tuple(map(Tag, (c.label for c in classes), probabilities, (c.mid for c in classes)))
    # "Vehicle" and "Engine" outscore their own kinds, so they count for the likeliest kind.
    kind = next((each.source for each in classes if each.pollution and each.source != "vehicle"), "road")
    sources: dict[str, float] = {}
    related = set()
    telling: dict[str, list[Tag]] = {}
    for each, tag in zip(classes, named, strict=True):
        if tag.probability < HEARD:
            break
        if source := kind if each.source == "vehicle" else each.source:
            best = sources.setdefault(source, tag.probability)
            # The best class is often a general one, such as "Alarm" for a police car's siren.
            if tag.probability >= best / 2:
                telling.setdefault(source, []).append(tag)
                if each.pollution:
                    related.add(source)
    pollution = next(iter(sources)) in related if sources else None
    main = min(next(iter(telling.values()), named[:1]), key=lambda tag: tag.label in _GENERAL, default=None)
    laeq, lafmax, la90 = (round(level + calibration, 2) for level in (tags.laeq, tags.lafmax, tags.la90))
    return SoundReport(named, main, sources, pollution, laeq, lafmax, la90, tags.seconds)


def report_packet(packet: bytes, codec: TagsCodec, calibration: float = 0.0) -> SoundReport:
    """Any codec's packet. One that holds a waveform goes through `codec`, and so needs the tagger."""
    if (kind := packet_class(packet)).learned:
        raise PacketError(f"a {kind.name} packet needs its weights: decode it to a .wav file first")
    heard = kind().decode(packet)
    if isinstance(heard, Waveform):
        heard = codec.decode(codec.encode(heard))
    if isinstance(heard, Tags):
        return report(heard, calibration)
    laeq = round(estimate_laeq(heard) + calibration, 1)
    return SoundReport((), None, {}, None, laeq, None, None, heard.seconds)


def check_calibration(calibration: float) -> None:
    if not (isinstance(calibration, Real) and 0 <= float(calibration) <= 200):
        raise SettingError(
            f"the calibration is the sound pressure level of full scale, 0 to 200 dB, not {calibration!r}"
        )
