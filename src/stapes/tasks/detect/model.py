"""A machine's model: what healthy sounds like, and the verdict on a new packet."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from stapes.archive import Archive
from stapes.codecs.adapt import Policy, adapt
from stapes.codecs.base import Codec
from stapes.codecs.digest import MAX_BYTES, MIN_BYTES, entropy_decoded
from stapes.errors import ModelError, SettingError, StapesError
from stapes.signal.rungs import DEAD_DB, Digest
from stapes.tasks.detect.base import StoredDetector
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.digests import (
    Decoded,
    common_size,
    decode_digest,
    digest_packet,
    digest_size,
    reaching,
)
from stapes.tasks.detect.nearest.calibration import Calibration
from stapes.tasks.detect.nearest.detector import NearestDetector, calibrated, thinned
from stapes.tasks.detect.nearest.explanation import Change, find_changes
from stapes.tasks.detect.threshold import threshold
from stapes.tasks.diagnose import Machine, diagnose

KIND = "detector"
_SIZES_KEPT = 10
_CLIP_BYTES = 56  # Beside its packet: a `bytes` object, a place in a list and a held-out score.


@dataclass(frozen=True)
class Mark:
    """A kind of sound that a person has marked as normal."""

    id: int
    text: str
    clips: tuple[bytes, ...] = field(repr=False)


@dataclass(frozen=True)
class Judgement:
    state: Literal["healthy", "anomaly", "silent"]
    score: float
    """Higher is worse."""
    threshold: float
    """The score above which a clip is an anomaly, for a packet of this size."""
    digest: Digest = field(repr=False, compare=False)
    """The clip as it was compared."""
    size: int = field(repr=False)
    """The size of digest, in bytes, at which it was."""
    packet: bytes = field(repr=False, compare=False)
    """That digest's packet."""
    fields: bytes = field(repr=False, compare=False)
    """The same, entropy-decoded."""

    @property
    def anomaly(self) -> bool:
        return self.state == "anomaly"

    @property
    def level(self) -> float:
        """The clip's power, in dB."""
        return self.digest.level

    @property
    def seconds(self) -> float:
        return self.digest.seconds


@dataclass(frozen=True)
class Verdict(Judgement):
    """A judgement with its reasons."""

    explanation: str
    """What changed, or why the clip is silent. Empty for a healthy clip."""
    changes: tuple[Change, ...]
    """What differs from healthy sound, the most unusual first. Only an anomaly has any."""
    diagnosis: str | None = None
    """The faulty part, such as `outer race`, if the machine was described and the evidence is clear."""
    evidence: str = ""
    """Why that part."""

    def __str__(self) -> str:
        text = f"{self.state}: {self.explanation}" if self.explanation else self.state
        return f"{text}. Diagnosis: {self.diagnosis} ({self.evidence})" if self.diagnosis else text


class _Clip(NamedTuple):
    digest: Digest
    size: int
    packet: bytes
    network_score: float | None


class Model:
    """Made by `stapes.learn` or `stapes.load`.

    It keeps its healthy clips as digest packets. To judge a smaller digest it cuts those to the same size,
    so that both have lost the same detail, and calibrates a threshold for that size.
    """

    def __init__(
        self,
        codec: Codec,
        healthy: Sequence[bytes],
        conditions: Conditions,
        false_alarms: float,
        clip_seconds: float,
        network: StoredDetector[Any] | None = None,
        added: Sequence[bytes] = (),
        widened: Sequence[bytes] = (),
        marks: Sequence[Mark] = (),
    ) -> None:
        self.codec = codec
        self.healthy = list(healthy)
        self.added = list(added)
        """Digests of a further operating state. They pass as healthy, but change no scale or threshold."""
        self.widened = list(widened)
        """Likewise, later digests of the same operating states."""
        self.marks = tuple(marks)
        self.conditions = conditions
        self.false_alarms = false_alarms
        """The share of healthy clips that the threshold is set to flag."""
        self.clip_seconds = clip_seconds
        """The length into which a recording is cut for this model."""
        self.channel: int | None = None
        """The one channel of recordings that it learned from, counted from 1. None stands for their mix."""
        self.network = network
        """If there is one, it gives the scores, and the digests only say what changed."""
        self.largest_size = common_size(self.healthy)
        self.calibrations: dict[int, Calibration] = {}
        self._by_size: dict[int, tuple[NearestDetector, float]] = {}

    @property
    def detector_name(self) -> str:
        return (self.network or NearestDetector).name

    @property
    def memory(self) -> int:
        """About how many bytes it takes now. Each size of digest that it has judged adds a detector."""
        clips = sum(map(len, [self.healthy, self.added, self.widened, *(mark.clips for mark in self.marks)]))
        detectors = sum(detector.memory for detector, _ in self._by_size.values())
        return clips * (len(self.healthy[0]) + _CLIP_BYTES) + detectors + self._network_memory

    @cached_property
    def _network_memory(self) -> int:
        """A network's arrays are held as they were read, and again by its runtime."""
        archives = self.codec.weights, self.network and self.network.to_archive()
        return 2 * sum(array.nbytes for each in archives if each for array in each.arrays.values())

    def threshold(self, size: int = MAX_BYTES) -> float:
        """The threshold for digests of this many bytes."""
        if not MIN_BYTES <= size <= MAX_BYTES:
            raise SettingError(f"a digest has {MIN_BYTES} to {MAX_BYTES} bytes, not {size}")
        return self._fitted(min(size, self.largest_size))[1]

    def check(self, packet: bytes, machine: Machine | None = None) -> Verdict:
        """With a description of the machine, an anomaly's verdict names the faulty part where it can."""
        (judged,) = self._judged([self._clip(packet)])
        clip, nearest = judged.digest, self.nearest(judged.size)
        explanation, changes = "", tuple[Change, ...]()
        if judged.state == "silent":
            drop = nearest.quietest - clip.level
            detail = (
                f" ({drop:.0f} dB quieter than any healthy clip)"
                if clip.level >= DEAD_DB and drop >= 1
                else ""
            )
            explanation = SILENT + detail
        elif judged.anomaly:
            scores = {view: float(score) for view, (score,) in nearest.parts([clip]).items()}
            changes = find_changes(nearest, clip, scores, threshold(nearest.held_out, self.false_alarms))
            explanation = "; ".join(map(str, changes))
        verdict = Verdict(**vars(judged), explanation=explanation, changes=changes)
        if machine and judged.anomaly and (found := diagnose(machine, [clip], nearest.for_diagnosis)):
            return replace(verdict, diagnosis=found.part, evidence=found.evidence)
        return verdict

    def judge(self, packets: Sequence[bytes]) -> list[Judgement | StapesError]:
        """`check` for many packets at once, less the reasons. A bad packet gives its error instead."""
        results: dict[int, Judgement | StapesError] = {}
        by_size: dict[int, dict[int, _Clip]] = defaultdict(dict)
        for index, packet in enumerate(packets):
            try:
                clip = self._clip(packet)
            except StapesError as error:
                results[index] = error
            else:
                by_size[clip.size][index] = clip
        for clips in by_size.values():
            results.update(zip(clips, self._judged(list(clips.values())), strict=True))
        return [results[index] for index in range(len(packets))]

    def save(self, path: str | os.PathLike[str]) -> None:
        self.to_archive().save(Path(path))

    def to_archive(self) -> Archive:
        from stapes.tasks.detect.storage import to_archive

        return to_archive(self)

    @staticmethod
    def from_archive(archive: Archive) -> "Model":
        from stapes.tasks.detect.storage import from_archive

        return from_archive(archive)

    def with_clips(
        self, *, widened: Sequence[bytes] | None = None, marks: Sequence[Mark] | None = None
    ) -> Self:
        """A model of the same first baseline and thresholds, with other later clips or marks."""
        model = copy.copy(self)
        model.widened = list(self.widened if widened is None else widened)
        model.marks = tuple(self.marks if marks is None else marks)
        model._by_size = {}
        return model

    def calibration(self, size: int) -> Calibration:
        if (found := self.calibrations.get(size)) is None:
            healthy = list(Decoded(thinned(reaching(self.healthy, size)), size))
            found = self.calibrations[size] = calibrated(healthy)
        return found

    def nearest(self, size: int) -> NearestDetector:
        """The detector for digests of this size, fitted when first needed."""
        return self._fitted(size)[0]

    def _fitted(self, size: int) -> tuple[NearestDetector, float]:
        """That detector, and the threshold."""
        if (fitted := self._by_size.get(size)) is None:
            calibration, healthy = self.calibration(size), thinned(reaching(self.healthy, size))
            widened = reaching(self.widened, size)
            further = [self.added, *(mark.clips for mark in self.marks)]
            states = [state for clips in further if (state := reaching(clips, size))]
            packets = [healthy[index] for index in calibration.references]
            packets += [packet for clips in (widened, *states) for packet in clips]
            detector = NearestDetector(Decoded(packets, size), calibration, len(widened), [*map(len, states)])
            fitted = detector, threshold((self.network or detector).held_out, self.false_alarms)
            self._by_size = dict([*self._by_size.items(), (size, fitted)][-_SIZES_KEPT:])
        return fitted

    def _clip(self, packet: bytes) -> _Clip:
        packet = self.in_own_codec(packet)
        summary, size = digest_packet(self.codec, packet), self.largest_size
        if not size <= len(summary) <= MAX_BYTES:
            size = min(digest_size(summary), size)
        digest = decode_digest(summary, size)
        if not self.conditions.is_silent(digest) and (mismatch := self.conditions.mismatch(digest)):
            raise ModelError(f"the clip cannot be scored: {mismatch}")
        if self.network is None:
            return _Clip(digest, size, summary[:size], None)
        score = self.network.score([self.network.hear(self.codec, packet)])[0]
        return _Clip(digest, size, summary[:size], float(score))

    def _judged(self, clips: Sequence[_Clip]) -> Iterator[Judgement]:
        """The clips are of one size."""
        nearest, limit = self._fitted(clips[0].size)
        distances = nearest.score([clip.digest for clip in clips]).tolist()
        for (digest, size, packet, network_score), distance in zip(clips, distances, strict=True):
            score = distance if network_score is None else network_score
            if self.conditions.is_silent(digest) or (score > limit and nearest.states.is_stopped(digest)):
                yield Judgement("silent", score, limit, digest, size, packet, entropy_decoded(packet))
            else:
                yield Judgement(
                    "healthy" if score <= limit else "anomaly",
                    score,
                    limit,
                    digest,
                    size,
                    packet,
                    entropy_decoded(packet),
                )

    def in_own_codec(self, packet: bytes) -> bytes:
        """The packet, with uncoded sound put through the model's codec. One that does not suit is refused."""
        return adapt(packet, self.codec, Policy.of_detector(self.codec))
