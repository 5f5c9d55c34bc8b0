"""Labelled files as clips, each heard through every coding that a model learns from."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from stapes.codecs.adapt import Fit, Policy, fit_of, other_codec, setting_of, sound_in
from stapes.codecs.base import Codec
from stapes.codecs.files.records import holds_packets, recoded, stored_records
from stapes.errors import MissingDependencyError, PacketError, SettingError, StapesError
from stapes.signal.reading import ReadOptions, read_clips
from stapes.tasks.classify.base import Network, NetworkInput
from stapes.tasks.classify.datasets.discovery import Entry, Report
from stapes.util.progress import track

MAX_HOURS = 50
SILENT_DB = -100.0
_PAUSE_DB = 30.0  # A clip this far below its file's loudest is a pause, and not the labelled sound.


@dataclass(frozen=True)
class TrainingClip:
    label: str
    recording: str
    codings: Sequence[NetworkInput]
    seconds: float
    finest: int
    """The setting of its last coding, which for a stored packet is the packet's own."""
    key: bytes
    """The same for copies of one sound."""

    @property
    def level(self) -> float:
        return self.codings[-1].level


class _Siftable(Protocol):
    @property
    def level(self) -> float: ...
    @property
    def key(self) -> Hashable: ...


Kept = TypeVar("Kept", bound=_Siftable)


@dataclass
class Gathered(Generic[Kept]):
    """The clips to learn from: no silence, pauses or copies."""

    clips: list[Kept] = field(default_factory=list)
    entry_of: dict[Hashable, Entry] = field(default_factory=dict)
    """By a clip's key."""
    silent: int = 0
    """How many clips were left out as silence or pauses."""
    copies: int = 0
    """How many were left out as copies, which could otherwise fall on both sides of the split."""

    def add(self, entry: Entry, clips: Sequence[Kept], fail: Report) -> None:
        """Sift one file's clips."""
        quietest = max([SILENT_DB, *(clip.level - _PAUSE_DB for clip in clips)])
        for clip in clips:
            if clip.level < quietest:
                self.silent += 1
            elif first := self.entry_of.get(clip.key):
                self.copies += 1
                if first.label != entry.label:
                    fail(f"{entry.path}: left out: {first.path} has the same sound and another label")
            else:
                self.entry_of[clip.key] = entry
                self.clips.append(clip)


def gather(
    entries: Sequence[Entry], codecs: Sequence[Codec], network: Network, fail: Report
) -> Gathered[TrainingClip]:
    """A file that cannot be read goes to `fail`. Its intact clips are kept."""
    gathered, seconds = Gathered[TrainingClip](), 0.0
    for entry in track(entries, "Coding"):
        clips = []
        try:
            for packets in _packets(entry, codecs):
                clips.append(_clip(entry, codecs, packets, network))
                seconds += clips[-1].seconds
                if seconds > MAX_HOURS * 3600:
                    raise SettingError(
                        f"the recordings last over {MAX_HOURS} hours, the limit of one training"
                    )
        except (SettingError, MissingDependencyError):
            raise
        except StapesError as error:
            fail(f"{entry.path}: {str(error).removeprefix(f'{entry.path}: ')}")
        gathered.add(entry, clips, fail)
    return gathered


def _packets(entry: Entry, codecs: Sequence[Codec]) -> Iterator[list[bytes]]:
    """Each clip in each coding. A packet in the model's codec stands for its own setting and those above."""
    if not holds_packets(entry.path):
        for clip in read_clips(entry.path, options=ReadOptions(entry.channel, pad=True)):
            yield [each.encode(clip.sound) for each in codecs]
        return
    codec, policy = codecs[0], Policy.of_classifier([each.value for each in codecs])
    for record in stored_records(entry.path):
        match fit_of(record.packet, codec, policy):
            case Fit.OWN:
                setting = setting_of(codec, record.packet)
                yield [(recoded(record, each) if each.value < setting else record).packet for each in codecs]
            case Fit.SOUND:
                sound = sound_in(record.packet)
                yield [each.encode(sound) for each in codecs]
            case Fit.OTHER_SETTING:
                made_by = codec.description_of(codec.body(record.packet))
                raise PacketError(f"it is coded as {made_by}, and the model as {codec.description}")
            case Fit.OTHER_CODEC:
                raise other_codec(record.packet, codec)


def _clip(entry: Entry, codecs: Sequence[Codec], packets: Sequence[bytes], network: Network) -> TrainingClip:
    codec = codecs[0]  # They differ only in how they encode.
    heard = {packet: network.hear(codec, packet) for packet in set(packets)}
    return TrainingClip(
        entry.label,
        entry.recording,
        [heard[packet] for packet in packets],
        codec.seconds(codec.body(packets[-1])),
        setting_of(codec, packets[-1]),
        hashlib.sha256(packets[-1]).digest(),
    )
