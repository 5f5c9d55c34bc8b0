"""From healthy packets to a `Model`."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from stapes.archive import Archive
from stapes.codecs.adapt import check_alike
from stapes.codecs.base import Codec
from stapes.codecs.digest import DigestCodec
from stapes.codecs.registry import packet_class
from stapes.errors import ModelError, SettingError
from stapes.nn.training import Training
from stapes.signal.reading import DEFAULT_CLIP_SECONDS, LONGEST_CLIP_SECONDS
from stapes.signal.rungs import MIN_CLIP_SECONDS
from stapes.tasks.detect.base import Detector, StoredDetector
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.digests import common_size, decode_digests, digest_packet, digest_size
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.nearest.detector import FEWEST_CLIPS, MOST_CLIPS, thinned
from stapes.tasks.detect.operating_states import running_clips
from stapes.tasks.detect.threshold import HIGHEST_RATE, LOWEST_RATE, default_rate, scores_needed
from stapes.util.blas import one_blas_thread
from stapes.util.progress import track


@dataclass(frozen=True)
class Learned:
    model: Model
    clips: int
    """How many clips were usable."""
    left_out: dict[int, str]
    """Why, by the packet's index."""
    strays: list[int]
    """The indices of clips so unlike all others that they have no say in the threshold."""


def check_request(detector: type[Detector[Any]], codec: Codec | None, false_alarms: float | None) -> None:
    """Refuse a call that no clips could make right."""
    if false_alarms is not None and not (
        isinstance(false_alarms, Real) and LOWEST_RATE <= false_alarms <= HIGHEST_RATE
    ):
        needs = ""
        if isinstance(false_alarms, Real) and 1e-12 < false_alarms < LOWEST_RATE:
            needs = f", which would need {scores_needed(false_alarms)} healthy clips"
        raise SettingError(
            f"the false-alarm rate is a share from {LOWEST_RATE} to {HIGHEST_RATE} (0.05 is 5%), "
            f"not {false_alarms!r}{needs}"
        )
    if codec is not None and not detector.accepts(codec):
        raise SettingError(
            f"the {detector.name} detector needs more than a {codec.name} packet holds: "
            "use a codec that keeps the spectrogram, such as mel"
        )


def codec_of(packets: Sequence[bytes], weights: Archive | None) -> Codec:
    """The one codec and setting that made these packets."""
    if not packets:
        raise ModelError("there is no healthy clip to learn from")
    kinds = {packet_class(packet) for packet in packets}
    if len(kinds) > 1:
        names = ", ".join(sorted(kind.name for kind in kinds))
        raise ModelError(f"a model learns from one codec, and these packets are of several: {names}")
    (kind,) = kinds
    if kind is DigestCodec:
        return DigestCodec(common_size(packets), weights)
    latest = kind.body(packets[-1])
    codec = kind(kind.value_of(latest), weights)
    codec.choose(kind.options_of(latest) or ())
    check_alike(packets, codec)
    return codec


def clip_length(typical_seconds: float, cut_seconds: float) -> float:
    """The length into which to cut later recordings, so that they give clips like the healthy ones."""
    if cut_seconds <= typical_seconds <= 1.5 * cut_seconds:
        return cut_seconds
    return min(max(round(typical_seconds, 3), MIN_CLIP_SECONDS), LONGEST_CLIP_SECONDS)


@one_blas_thread()
def learn_model(
    packets: Sequence[bytes],
    codec: Codec,
    detector: type[Detector[Any]],
    training: Training,
    false_alarms: float | None = None,
    clip_seconds: float | None = None,
) -> Learned:
    """Learn from the codec's packets of healthy sound, in time order."""
    check_request(detector, codec, false_alarms)
    summaries = [digest_packet(codec, packet) for packet in track(packets, "Decoding")]
    digests = list(decode_digests(summaries))
    conditions = Conditions.of(digests)
    reasons = [SILENT if conditions.is_silent(clip) else conditions.mismatch(clip) for clip in digests]
    usable = [index for index, reason in enumerate(reasons) if not reason]
    for index, runs in zip(usable, running_clips([digests[index] for index in usable]), strict=True):
        reasons[index] = None if runs else SILENT
    left_out = {index: reason for index, reason in enumerate(reasons) if reason}
    kept = thinned([index for index in range(len(packets)) if index not in left_out])

    healthy = [summaries[index] for index in kept]
    size = common_size(healthy) if healthy else 0
    reaching = [index for index in kept if digest_size(summaries[index]) >= size]
    clips = len(reaching)
    if clips < FEWEST_CLIPS:
        raise ModelError(
            f"learning needs at least {FEWEST_CLIPS} healthy clips, and has {clips}"
            + (f" ({len(left_out)} left out: {next(iter(left_out.values()))})" if left_out else "")
            + ": record more, or cut shorter clips with --clip"
        )
    rate = _supported_rate(detector, clips, false_alarms)

    network = None
    if issubclass(detector, StoredDetector):
        network = detector.fit([detector.hear(codec, packets[i]) for i in track(kept, "Listening")], training)
    clip_seconds = clip_seconds or clip_length(conditions.seconds, DEFAULT_CLIP_SECONDS)
    model = Model(codec, healthy, conditions, rate, clip_seconds, network)
    strays = [] if network else [reaching[clip] for clip in sorted(model.calibration(size).strays)]
    return Learned(model, len(packets) - len(left_out), left_out, strays)


def _supported_rate(detector: type[Detector[Any]], clips: int, asked: float | None) -> float:
    scores = detector.held_out_count(clips)
    if asked is None:
        return default_rate(scores)
    if scores >= scores_needed(asked):
        return float(asked)
    needed = bisect_left(range(MOST_CLIPS + 1), scores_needed(asked), key=detector.held_out_count)
    need = f"at least {needed}" if needed <= MOST_CLIPS else f"more than the {MOST_CLIPS} that a model keeps"
    raise SettingError(
        f"a false-alarm rate of {asked:g} needs {need} healthy clips; "
        f"these {clips} support {math.ceil(1e4 / (scores + 1)) / 1e4:g} or more"
    )
