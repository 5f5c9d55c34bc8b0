"""Which of a machine's first clips become its baseline."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.digest import DigestCodec
from stapes.codecs.registry import decoder_for, packet_class
from stapes.nn.training import Training
from stapes.signal.rungs import DEAD_DB, Digest
from stapes.tasks.detect.conditions import SILENT, Conditions
from stapes.tasks.detect.digests import DIGESTS, common_size, decode_digest, decode_digests, digest_packet
from stapes.tasks.detect.learning import codec_of, learn_model
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.nearest.detector import FEWEST_CLIPS, NearestDetector
from stapes.tasks.detect.operating_states import running_clips
from stapes.tasks.detect.threshold import default_rate
from stapes.tasks.detect.verdict import Judgement
from stapes.tasks.monitor.evidence import REVIEWED_CLIPS
from stapes.tasks.monitor.readings import Reading
from stapes.tasks.monitor.sound.anchor import Anchor
from stapes.tasks.monitor.sound.review import review
from stapes.tasks.monitor.sound.wording import damage_text
from stapes.tasks.monitor.state import State

RUNNING_DB = -70.0
"""About 50 dB SPL, a quiet room, on a usual digital microphone."""
STOPPED = f"{SILENT}: far quieter than before. If that was not the machine, learn again"

_QUIETER_DB = 3.0
_COMPARED_CLIPS = 48
_START_CLIPS = 3


class Gathering:
    """It works on `state.gathered`, which holds digests whatever the codec."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._clips = list(decode_digests(state.gathered))

    def offer(self, packet: bytes, wanted: int, weights: Archive | None) -> Reading:
        """Take the clip if it is of the running machine. The reading of the last one has the model."""
        state, kind = self._state, packet_class(packet)
        summary = digest_packet(decoder_for(packet, weights if kind.learned else None), packet)
        clip = decode_digest(summary)
        if clip.level < RUNNING_DB:
            detail = "" if clip.level < DEAD_DB else f": below {RUNNING_DB:g} dB, too quiet to learn from"
            return Reading("silent", SILENT + detail, clip.level)
        coding = kind.name if kind is DigestCodec else kind.description_of(kind.body(packet))
        if coding != state.coding:
            state.coding, state.gathered, self._clips = coding, [], []
        if self._is_stopped(clip):
            return Reading("silent", STOPPED, clip.level)
        state.gathered.append(summary)
        self._clips.append(clip)
        model = None
        if len(self._clips) >= wanted and self._sifted() >= wanted and not self._may_be_starting():
            model = self._learned(codec_of([packet], weights if kind.learned else None))
        return Reading("learning", None, clip.level, model=model)

    def _is_stopped(self, clip: Digest) -> bool:
        louder = [each for each in self._lasting() if each.level >= clip.level + _QUIETER_DB]
        louder = [each for each in louder if each.bandwidth == clip.bandwidth]
        some = louder[:: len(louder) // _COMPARED_CLIPS + 1]
        # Three of the clip make an operating state, if it is far from the others.
        return len(some) >= _START_CLIPS and not running_clips([*some, *[clip] * 3], vouched=False)[-1]

    def _lasting(self) -> list[Digest]:
        """The clips whose level lasted for three in a row. A slammed door's does not."""
        if len(self._clips) < _START_CLIPS:
            return []
        levels = np.array([clip.level for clip in self._clips])
        floors = np.pad(sliding_window_view(levels, _START_CLIPS).min(axis=1), _START_CLIPS - 1, "edge")
        held = sliding_window_view(floors, _START_CLIPS).max(axis=1)
        return list(compress(self._clips, levels < held + 2 * _QUIETER_DB))

    def _sifted(self) -> int:
        """Drop the stops, and the clips of another length or bandwidth than most. Gives how many are left."""
        conditions = Conditions.of(self._clips)
        fitting = [clip for clip in self._clips if not conditions.mismatch(clip)]
        lasting = [clip for clip in self._lasting() if not conditions.mismatch(clip)]
        unwanted = set(compress(lasting, ~running_clips(lasting, vouched=False)))
        wanted = set(fitting) - unwanted
        kept = [index for index, clip in enumerate(self._clips) if clip in wanted]
        self._state.gathered = [self._state.gathered[index] for index in kept]
        self._clips = [self._clips[index] for index in kept]
        return len(kept)

    def _may_be_starting(self) -> bool:
        """Whether all so far may be of a stopped machine, but for the latest clip or two."""
        levels = sorted(clip.level for clip in self._clips)
        return self._clips[-1].level > levels[-_START_CLIPS] + 2 * _QUIETER_DB

    def _learned(self, codec: Codec) -> Model:
        digests = self._state.gathered
        found = learn_model(digests, DIGESTS, NearestDetector, Training()).model
        codec = DigestCodec(common_size(digests)) if isinstance(codec, DigestCodec) else codec
        healthy, late = _with_late_state_apart(found)
        rate = max(found.false_alarms, default_rate(len(healthy)))
        model = Model(codec, healthy, found.conditions, rate, found.clip_seconds, added=late)
        if not late:
            model.calibrations = found.calibrations
        return model


def change_while_learning(model: Model) -> str:
    """How the baseline's end differs from its start, if a monitor would have called that damage."""
    clips = model.healthy + model.added
    first = clips[: max(FEWEST_CLIPS, len(model.healthy) // 2)]
    start = Model(DIGESTS, first, model.conditions, default_rate(len(first)), model.clip_seconds)
    size, last = start.largest_size, clips[-min(len(model.added) or len(clips) // 5, REVIEWED_CLIPS) :]
    found = review(Anchor(start, size), lambda state: None, decode_digests(last, size), unrest=0)
    return damage_text(found) if found.is_damage else ""


def _with_late_state_apart(model: Model) -> tuple[Sequence[bytes], Sequence[bytes]]:
    """The model's clips, less those of an operating state that began only in their last quarter, and those.

    Among the others, its few clips would pass for wide scatter and hide every fault. To go on learning
    instead would be worse, since what has just begun may be a fault.
    """
    first = len(model.healthy) * 3 // 4
    earlier = Model(DIGESTS, model.healthy[:first], model.conditions, default_rate(first), model.clip_seconds)
    flags = [isinstance(each, Judgement) and each.anomaly for each in earlier.judge(model.healthy[first:])]
    for at, flagged in enumerate(flags[:-1]):
        if flagged and 2 * sum(flags[at:]) > len(flags[at:]):
            return model.healthy[: first + at], model.healthy[first + at :]
    return model.healthy, []
