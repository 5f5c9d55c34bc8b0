"""A machine's model: what healthy sounds like, and the verdict on a new packet."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import log10
from pathlib import Path
from statistics import median_high
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from stapes.archive import Archive
from stapes.codecs.adapt import Policy, adapt
from stapes.codecs.base import Codec
from stapes.codecs.digest import MAX_BYTES, MIN_BYTES, DigestCodec
from stapes.errors import ModelError, SettingError, StapesError
from stapes.signal.reading import LONGEST_CLIP_SECONDS
from stapes.signal.rungs import (
    DEAD_DB,
    FLOOR_DB,
    MAX_AMPLITUDE,
    MAX_CLIP_SECONDS,
    MAX_RATE,
    MIN_CLIP_SECONDS,
    MIN_RATE,
    Digest,
)
from stapes.tasks.checked_arrays import stored_array
from stapes.tasks.detect.base import StoredDetector, detector_class
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.explanation import Change, find_changes
from stapes.tasks.detect.nearest import FEWEST_CLIPS, NearestDetector
from stapes.tasks.detect.threshold import HIGHEST_RATE, LOWEST_RATE, scores_needed, threshold
from stapes.tasks.diagnose import Machine, diagnose
from stapes.tasks.model_file import (
    damaged,
    opening_model,
    stored_codec,
    stored_count,
    stored_number,
    stored_text,
)

KIND = "detector"
_VERSION = 1
_SIZES_KEPT = 8
_DIGESTS = DigestCodec(MAX_BYTES)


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

    @property
    def anomaly(self) -> bool:
        return self.state == "anomaly"

    @property
    def level(self) -> float:
        """The clip's power, in dB."""
        return self.digest.level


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
    network_score: float | None


def digest_packet(codec: Codec, packet: bytes) -> bytes:
    """The packet itself if it is a digest, and otherwise the largest digest of what it decodes to."""
    return bytes(packet) if isinstance(codec, DigestCodec) else _DIGESTS.encode(codec.decode(packet))


def digest_size(packet: bytes) -> int:
    return DigestCodec.value_of(DigestCodec.body(packet))


def common_size(digests: Sequence[bytes]) -> int:
    """The largest size that half of these digests reach."""
    return median_high(map(digest_size, digests))


def _cut(digests: Sequence[bytes], size: int) -> list[Digest]:
    """Those that reach this size, as they are at it."""
    return [_DIGESTS.decode_body(packet[:size]) for packet in digests if digest_size(packet) >= size]


def _stored_digests(archive: Archive) -> tuple[list[bytes], list[bytes]]:
    """The healthy digests and the added ones."""
    lengths = stored_array(archive, "lengths", np.uint8, None)
    joined = stored_array(archive, "healthy", np.uint8, int(lengths.sum()))
    digests = [packet.tobytes() for packet in np.split(joined, np.cumsum(lengths, dtype=int)[:-1])]
    added = stored_count(archive.facts, "added", len(digests)) if "added" in archive.facts else 0
    if (first_added := len(digests) - added) < FEWEST_CLIPS:
        raise damaged(f"it holds {first_added} healthy clips, where a model has at least {FEWEST_CLIPS}")
    for packet in digests[first_added:]:  # A model reads the others when it is made.
        digest_size(packet)
    return digests[:first_added], digests[first_added:]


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
    ) -> None:
        self.codec = codec
        self.healthy = list(healthy)
        self.added = list(added)
        """Digests of further operating states. They pass as healthy, but change no scale or threshold."""
        self.conditions = conditions
        self.false_alarms = false_alarms
        """The share of healthy clips that the threshold is set to flag."""
        self.clip_seconds = clip_seconds
        """The length into which a recording is cut for this model."""
        self.network = network
        """If there is one, it gives the scores, and the digests only say what changed."""
        self.largest_size = common_size(self.healthy)
        self._by_size: dict[int, NearestDetector] = {}

    @property
    def detector_name(self) -> str:
        return (self.network or NearestDetector).name

    def threshold(self, size: int = MAX_BYTES) -> float:
        """The threshold for digests of this many bytes."""
        if not MIN_BYTES <= size <= MAX_BYTES:
            raise SettingError(f"a digest has {MIN_BYTES} to {MAX_BYTES} bytes, not {size}")
        detector = self.network or self.nearest(min(size, self.largest_size))
        return threshold(detector.held_out, self.false_alarms)

    def check(self, packet: bytes, machine: Machine | None = None) -> Verdict:
        """With a description of the machine, an anomaly's verdict names the faulty part where it can."""
        (judged,) = self._judged([self._clip(packet)])
        clip, nearest = judged.digest, self.nearest(judged.size)
        explanation, changes = "", tuple[Change, ...]()
        if judged.state == "silent":
            drop = min(healthy.level for healthy in nearest.healthy) - clip.level
            detail = f" ({drop:.0f} dB quieter than any healthy clip)" if clip.level >= DEAD_DB else ""
            explanation = SILENT + detail
        elif judged.anomaly:
            scores = {view: float(score) for view, (score,) in nearest.parts([clip]).items()}
            changes = find_changes(nearest, clip, scores, threshold(nearest.held_out, self.false_alarms))
            explanation = "; ".join(map(str, changes))
        verdict = Verdict(
            judged.state, judged.score, judged.threshold, clip, judged.size, explanation, changes
        )
        if machine and judged.anomaly and (found := diagnose(machine, [clip], nearest.healthy)):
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
        facts = {
            "codec": self.codec.spec,
            "detector": self.detector_name,
            "false_alarms": self.false_alarms,
            "clip_seconds": self.clip_seconds,
            "conditions": asdict(self.conditions),
        }
        if self.added:
            facts["added"] = len(self.added)
        digests = self.healthy + self.added
        blobs = {"healthy": b"".join(digests)}
        if self.codec.weights is not None:
            blobs["weights"] = self.codec.weights.to_bytes()
        if self.network is not None:
            blobs["network"] = self.network.to_archive().to_bytes()
        arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        arrays["lengths"] = np.array([len(packet) for packet in digests], np.uint8)
        return Archive(KIND, _VERSION, facts, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        archive.expect(KIND, _VERSION)
        facts, arrays = archive.facts, archive.arrays
        with opening_model():
            healthy, added = _stored_digests(archive)
            codec, network = stored_codec(archive), None
            detector = detector_class(stored_text(facts["detector"], "detector"))
            if not detector.accepts(codec):
                raise damaged(f"the {detector.name} detector cannot hear {codec.name} packets")
            if issubclass(detector, StoredDetector):
                network = detector.from_archive(Archive.from_bytes(arrays["network"].tobytes()))
            false_alarms = stored_number(facts, "false_alarms", LOWEST_RATE, HIGHEST_RATE)
            if scores_needed(false_alarms) > len(healthy):
                raise damaged(f"{len(healthy)} clips cannot support its false_alarms of {false_alarms:g}")
            clip_seconds = stored_number(facts, "clip_seconds", MIN_CLIP_SECONDS, LONGEST_CLIP_SECONDS)
            conditions = Conditions(
                stored_number(facts["conditions"], "seconds", MIN_CLIP_SECONDS / 2, 2 * MAX_CLIP_SECONDS),
                stored_number(facts["conditions"], "bandwidth", MIN_RATE / 4, MAX_RATE / 2),
                stored_number(facts["conditions"], "silent_below", FLOOR_DB, 20 * log10(MAX_AMPLITUDE)),
            )
            return cls(codec, healthy, conditions, false_alarms, clip_seconds, network, added)

    def nearest(self, size: int) -> NearestDetector:
        """The detector for digests of this size, fitted when first needed."""
        if (fitted := self._by_size.get(size)) is None:
            fitted = NearestDetector(_cut(self.healthy, size), _cut(self.added, size))
            self._by_size = dict([*self._by_size.items(), (size, fitted)][-_SIZES_KEPT:])
        return fitted

    def _clip(self, packet: bytes) -> _Clip:
        packet = self.in_own_codec(packet)
        summary, size = digest_packet(self.codec, packet), self.largest_size
        if not size <= len(summary) <= MAX_BYTES:
            size = min(digest_size(summary), size)
        digest = _DIGESTS.decode_body(summary[:size])
        if not self.conditions.is_silent(digest) and (mismatch := self.conditions.mismatch(digest)):
            raise ModelError(f"the clip cannot be scored: {mismatch}")
        if self.network is None:
            return _Clip(digest, size, None)
        return _Clip(digest, size, float(self.network.score([self.network.hear(self.codec, packet)])[0]))

    def _judged(self, clips: Sequence[_Clip]) -> Iterator[Judgement]:
        """The clips are of one size."""
        size = clips[0].size
        limit = self.threshold(size)
        distances = self.nearest(size).score([clip.digest for clip in clips]).tolist()
        for (digest, _, network_score), distance in zip(clips, distances, strict=True):
            score = distance if network_score is None else network_score
            if self.conditions.is_silent(digest):
                yield Judgement("silent", score, limit, digest, size)
            else:
                yield Judgement("healthy" if score <= limit else "anomaly", score, limit, digest, size)

    def in_own_codec(self, packet: bytes) -> bytes:
        """The packet, with uncoded sound put through the model's codec. One that does not suit is refused."""
        return adapt(packet, self.codec, Policy.of_detector(self.codec))
