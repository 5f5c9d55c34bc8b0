"""A machine's model: what healthy sounds like, and how far a new packet is from that."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from stapes.archive import Archive
from stapes.codecs.adapt import Policy, adapt
from stapes.codecs.base import Codec
from stapes.codecs.digest import (
    MAX_BYTES,
    MIN_BYTES,
    DigestCodec,
    dequantised,
    entropy_decoded,
    is_digest,
    is_whole,
)
from stapes.errors import ModelError, SettingError, StapesError
from stapes.signal.rungs import DEAD_DB
from stapes.tasks.detect.base import StoredDetector
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.digests import (
    Decoded,
    common_size,
    digest_packet,
    reaching,
)
from stapes.tasks.detect.nearest.calibration import Calibration, combined
from stapes.tasks.detect.nearest.detector import NearestDetector, calibrated, thinned, view_scores
from stapes.tasks.detect.nearest.explanation import Change, find_changes
from stapes.tasks.detect.nearest.views import VIEWS
from stapes.tasks.detect.threshold import threshold
from stapes.tasks.detect.verdict import Judgement, Verdict
from stapes.tasks.diagnose import Machine, diagnose
from stapes.util.blas import one_blas_thread

KIND = "detector"
CLIPS_AT_ONCE = 128
"""More in one call gain nothing, since their arrays no longer fit the processor's cache."""
_SIZES_KEPT = 10
_CLIP_BYTES = 56  # Beside its packet: a `bytes` object, a place in a list and a held-out score.


@dataclass(frozen=True)
class Mark:
    """A kind of sound that a person has marked as normal."""

    id: int
    text: str
    clips: tuple[bytes, ...] = field(repr=False)


_Clip = tuple[int, bytes, bytes, bytes]
"""A packet's index, the packet in the model's codec, the digest to compare, and that one's fields."""


class _Lot(NamedTuple):
    """The clips of one job that are compared at one size."""

    model: "Model"
    results: list[Any]
    """The job's, by each packet's index."""
    size: int
    clips: list[_Clip]
    detector: NearestDetector
    threshold: float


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

    @cached_property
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
        ((judged,),) = judge_all([(self, [packet])])
        if isinstance(judged, StapesError):
            raise judged
        return self.explain(judged, machine)

    def explain(self, judged: Judgement, machine: Machine | None = None) -> Verdict:
        """The verdict for one of `judge`'s results."""
        clip, nearest = judged.digest, self.nearest(judged.size)
        explanation, changes, found = "", tuple[Change, ...](), None
        if judged.state == "silent":
            drop = nearest.quietest - clip.level
            detail = (
                f" ({drop:.0f} dB quieter than any healthy clip)"
                if clip.level >= DEAD_DB and drop >= 1
                else ""
            )
            explanation = SILENT + detail
        elif judged.anomaly:
            scores = dict(zip(VIEWS, judged.view_scores[:, judged.row].tolist(), strict=True))
            changes = find_changes(nearest, clip, scores, threshold(nearest.held_out, self.false_alarms))
            explanation = "; ".join(map(str, changes))
            found = machine and diagnose(machine, [clip], nearest.for_diagnosis)
        part, evidence = (found.part, found.evidence) if found else (None, "")
        return Verdict(
            judged.state,
            judged.score,
            judged.threshold,
            clip,
            judged.size,
            explanation,
            changes,
            part,
            evidence,
        )

    @one_blas_thread()
    def judge(self, packets: Sequence[bytes]) -> list[Judgement | StapesError]:
        """`check` for many packets at once, less the reasons. A bad packet gives its error instead."""
        some = (packets[first : first + CLIPS_AT_ONCE] for first in range(0, len(packets), CLIPS_AT_ONCE))
        return [result for each in some for result in judge_all([(self, each)])[0]]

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
        vars(model).pop("memory", None)
        return model

    def calibration(self, size: int) -> Calibration:
        if (found := self.calibrations.get(size)) is None:
            healthy = Decoded(thinned(reaching(self.healthy, size)), size)
            found = self.calibrations[size] = calibrated(healthy)
        return found

    def nearest(self, size: int) -> NearestDetector:
        """The detector for digests of this size, fitted when first needed."""
        return self._fitted(size)[0]

    def _fitted(self, size: int) -> tuple[NearestDetector, float]:
        """That detector, and the threshold."""
        if (fitted := self._by_size.get(size)) is None:
            detector = self._fit(size)
            fitted = detector, threshold((self.network or detector).held_out, self.false_alarms)
            self._by_size = dict([*self._by_size.items(), (size, fitted)][-_SIZES_KEPT:])
            vars(self).pop("memory", None)
        return fitted

    @one_blas_thread()
    def _fit(self, size: int) -> NearestDetector:
        calibration, healthy = self.calibration(size), thinned(reaching(self.healthy, size))
        widened = reaching(self.widened, size)
        further = [self.added, *(mark.clips for mark in self.marks)]
        states = [state for clips in further if (state := reaching(clips, size))]
        packets = [healthy[index] for index in calibration.references]
        packets += [packet for clips in (widened, *states) for packet in clips]
        return NearestDetector(Decoded(packets, size), calibration, len(widened), [*map(len, states)])

    def _read(self, packets: Sequence[bytes], results: list[Any]) -> dict[int, list[_Clip]]:
        """The packets by the size at which they are compared. Bad ones leave their errors in `results`."""
        by_size: dict[int, list[_Clip]] = {}
        largest, hears_digests = self.largest_size, type(self.codec) is DigestCodec
        for index, packet in enumerate(packets):
            own = summary = packet
            try:
                if not (hears_digests and is_digest(packet)):
                    own = self.in_own_codec(packet)
                    summary = digest_packet(self.codec, own)
                if len(summary) <= MAX_BYTES:
                    summary = summary[:largest]
                decoded = entropy_decoded(summary)
            except StapesError as error:
                results[index] = error
            else:
                size = len(summary) if len(summary) < largest and not is_whole(decoded) else largest
                by_size.setdefault(size, []).append((index, own, summary, decoded))
        return by_size

    def _decided(self, clip: Judgement, packet: bytes, nearest: NearestDetector) -> Judgement | StapesError:
        """Give its state to a clip that has the nearest detector's score."""
        is_silent = self.conditions.is_silent(clip)
        if not is_silent and (mismatch := self.conditions.mismatch(clip)):
            return ModelError(f"the clip cannot be scored: {mismatch}")
        if self.network is not None:
            try:
                clip.score = float(self.network.score([self.network.hear(self.codec, packet)])[0])
            except StapesError as error:
                return error
        if is_silent or (clip.score > clip.threshold and nearest.states.is_stopped(clip.digest)):
            clip.state = "silent"
        elif clip.score <= clip.threshold:
            clip.state = "healthy"
        return clip

    def in_own_codec(self, packet: bytes) -> bytes:
        """The packet, with uncoded sound put through the model's codec. One that does not suit is refused."""
        return adapt(packet, self.codec, Policy.of_detector(self.codec))


def judge_all(jobs: Sequence[tuple[Model, Sequence[bytes]]]) -> list[list[Judgement | StapesError]]:
    """`Model.judge` for each model and its packets. The judgements share one batch."""
    results: list[list[Any]] = [[None] * len(packets) for _, packets in jobs]
    lots = [
        _Lot(model, own, size, clips, *model._fitted(size))
        for (model, packets), own in zip(jobs, results, strict=True)
        for size, clips in model._read(packets, own).items()
    ]
    if not lots:
        return results
    batch = dequantised([fields for lot in lots for _, _, _, fields in lot.clips])
    scores = view_scores([lot.detector for lot in lots], [len(lot.clips) for lot in lots], batch)
    rows = enumerate(np.array([combined(scores), batch.level, batch.seconds, batch.bandwidth]).T.tolist())
    for model, own, size, clips, nearest, limit in lots:
        for index, packet, summary, decoded in clips:
            row, (score, level, seconds, bandwidth) = next(rows)
            clip = Judgement(
                "anomaly", score, limit, size, summary, decoded, level, seconds, bandwidth, batch, scores, row
            )
            own[index] = model._decided(clip, packet, nearest)
    return results
