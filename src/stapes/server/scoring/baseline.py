"""Which of a new sensor's clips become its baseline, and how a baseline takes in another operating state."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stapes.codecs.digest import MAX_BYTES, DigestCodec
from stapes.codecs.registry import packet_class
from stapes.errors import PacketError
from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import ConflictError
from stapes.server.fleet.sensor_state import RUN
from stapes.signal.rungs import DEAD_DB
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.digests import digest_packet
from stapes.tasks.detect.model import Judgement, Model
from stapes.tasks.detect.nearest import thinned
from stapes.tasks.detect.threshold import default_rate

DEFAULT_CLIPS = 50
"""Enough for a false-alarm rate of 2% a clip, which the rule for alarms makes negligible."""
RUNNING_DB = -70.0
"""About 50 dB SPL, a quiet room, on a usual digital microphone."""
STOPPED_DB = 20.0
"""A machine this far below its running level counts as stopped, as it does for the detector."""
_DIGESTS = DigestCodec(MAX_BYTES)


@dataclass
class BaselineProgress:
    """The clips chosen so far."""

    since: float = 0
    """When someone asked to learn again. What arrived before is of the machine as it was."""
    live: bool = False
    """Whether the sensor was sending fresh clips then, so that their own times tell the same."""
    coding: str = ""
    clips: list[tuple[int, float]] = field(default_factory=list)
    """Their ids and levels."""
    spare: int = 0
    """How many of them the detector has left out."""
    latest: list[float] = field(default_factory=list)
    running: float = RUNNING_DB
    """The highest level that has lasted for a run of clips. A slammed door does not."""

    def offer(self, clip: StoredClip, level: float) -> tuple[ClipVerdict, str | None]:
        """Take the clip if it is of the running machine. Gives its verdict, and why if it is not taken."""
        if clip.received_at < self.since or (self.live and clip.dated and clip.time < self.since):
            return ClipVerdict.LEARNING, "it is from before the request to learn again"
        if level < DEAD_DB:
            return ClipVerdict.SILENT, SILENT
        if level < RUNNING_DB:
            return ClipVerdict.SILENT, f"{SILENT}: below {RUNNING_DB:g} dB, too quiet to learn from"
        kind = packet_class(clip.packet)
        coding = kind.name if kind is DigestCodec else kind.description_of(kind.body(clip.packet))
        if coding != self.coding:
            self.coding = coding
            self.start_over()
        self.latest = [*self.latest, level][-RUN:]
        if len(self.latest) == RUN and min(self.latest) > self.running:
            self.running = min(self.latest)
            self.clips = [each for each in self.clips if each[1] >= self.running - STOPPED_DB]
        if level < self.running - STOPPED_DB:
            return (
                ClipVerdict.SILENT,
                f"{SILENT}: far quieter than before. If that was not the machine, learn again",
            )
        self.clips.append((clip.id, level))
        return ClipVerdict.LEARNING, None

    def is_complete(self, wanted: int) -> bool:
        """Not while the latest clip may be the first of a machine that is just starting."""
        return len(self.clips) >= wanted + self.spare and self.clips[-1][1] <= self.running + STOPPED_DB

    def start_over(self) -> None:
        self.clips, self.spare = [], 0


def widened(model: Model, packets: Sequence[bytes]) -> Model:
    """The model with these clips among its healthy ones."""
    if model.network is not None:
        raise ConflictError(
            f"the server cannot train a {model.detector_name} detector: learn a new model and attach it"
        )
    added = []
    for packet in filter(None, packets):
        try:
            own = model.in_own_codec(packet)
        except PacketError:  # The alarm began under a model of another codec or setting.
            continue
        added.append(digest_packet(model.codec, own))
    if not added:
        raise ConflictError("the alarm's clips do not fit the sensor's present model: learn again")
    added = thinned(model.added + added)
    conditions = Conditions.of([_DIGESTS.decode_body(each) for each in model.healthy + added])
    return Model(model.codec, model.healthy, conditions, model.false_alarms, model.clip_seconds, added=added)


def settled(model: Model) -> Model:
    """The model, with an operating state that began only in its last quarter as an added one.

    Among the others, its few clips would pass for wide scatter and hide every fault. To go on learning
    instead would be worse, since what has just begun may be a fault.
    """
    first = len(model.healthy) * 3 // 4
    earlier = Model(
        _DIGESTS, model.healthy[:first], model.conditions, default_rate(first), model.clip_seconds
    )
    flags = [isinstance(each, Judgement) and each.anomaly for each in earlier.judge(model.healthy[first:])]
    for at, flagged in enumerate(flags):
        if flagged and 2 * sum(flags[at:]) > len(flags[at:]):
            healthy, added = model.healthy[: first + at], model.healthy[first + at :]
            rate = max(model.false_alarms, default_rate(len(healthy)))
            return Model(model.codec, healthy, model.conditions, rate, model.clip_seconds, added=added)
    return model
