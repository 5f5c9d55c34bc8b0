"""A machine's baseline as it lives: the model, which widens and takes marks, and recent healthy sound."""

from collections import deque
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from stapes.codecs.digest import dequantised, entropy_decoded
from stapes.errors import ModelError
from stapes.signal.digest_batch import DigestBatch
from stapes.tasks.detect.model import Mark, Model
from stapes.tasks.detect.verdict import Judgement
from stapes.tasks.monitor.evidence import RECENT_CLIPS, Sample
from stapes.tasks.monitor.hearing import Heard
from stapes.tasks.monitor.sound.anchor import Anchor
from stapes.tasks.monitor.sound.harmless import undone
from stapes.tasks.monitor.sound.recent import RISING_DB, RecentSound, Steepness
from stapes.tasks.monitor.sound.review import Review, review
from stapes.tasks.monitor.state import State

_RUNNING_IN_CLIPS = 200
_MOST_WIDENED = 96
_MOST_MARKS = 20


class Reviewed(NamedTuple):
    found: Review
    samples: list[Sample]
    """The clips that it is of, first those most like the others."""
    given: DigestBatch
    """All that it was given, in the order given."""
    size: int
    is_picked: bool = False
    """Whether they are flagged clips from among healthy ones."""

    @property
    def clips(self) -> DigestBatch:
        """The `samples`, decoded."""
        return self.given[np.array(self.found.members)]

    @property
    def typical(self) -> list[Sample]:
        """Without the third that is least like the others, which may hold something else."""
        return self.samples[: len(self.samples) - len(self.samples) // 3]

    @property
    def packets(self) -> list[bytes]:
        return [sample.packet for sample in self.typical]


class Baseline:
    def __init__(self, model: Model, state: State) -> None:
        self.model, self._state = model, state
        self._anchors: dict[int, Anchor] = {}
        self._recent: dict[tuple[int, int], RecentSound] = {}
        self._latest: deque[tuple[bytes, bytes]] = deque(maxlen=RECENT_CLIPS)
        """Packets and their fields. Their entropy decoding would be most of a review's time."""

    def anchor(self, size: int) -> Anchor:
        if size not in self._anchors:
            self._anchors[size] = Anchor(self.model, size)
        return self._anchors[size]

    def sample(self, judged: Judgement, time: float) -> Sample:
        self._latest.append((judged.packet, judged.fields))
        limit = judged.threshold if self.model.network else self.anchor(judged.size).limit
        return Sample(judged.packet, judged.size, time, judged.score - limit)

    def decoded(self, samples: Sequence[Sample], size: int) -> DigestBatch:
        known, packets = dict(self._latest), [sample.packet[:size] for sample in samples]
        return dequantised([known.get(packet) or entropy_decoded(packet) for packet in packets])

    def is_raised(self, heard: Heard) -> bool:
        return heard.rises is not None and self._recent_sound(heard.judged.size, heard.state).is_raised(
            heard.rises
        )

    def steepness(self, heard: Heard) -> Steepness:
        """A baseline from a machine's rough first hours may not flag its failure, so the level counts too."""
        judged = heard.judged
        recent = self._recent_sound(judged.size, heard.state)
        if not judged.anomaly:
            if judged.level < recent.level + RISING_DB:
                return Steepness.NONE
        elif recent.anchor.unrest and not self._state.has_run_in:
            recent = self._recent_sound(judged.size, recent.anchor.last_state)
        return recent.steepness(heard.row, heard.groups)

    def review(self, samples: Sequence[Sample], excuse_erratic: bool = True) -> Reviewed:
        size = min(median_low([sample.size for sample in samples]), self.model.largest_size)
        samples = [sample for sample in samples if sample.size >= size]
        anchor, state, clips = self.anchor(size), self._state, self.decoded(samples, size)
        unrest = 0 if state.has_run_in else anchor.unrest * 0.5 ** (state.clips / _RUNNING_IN_CLIPS)
        found = review(
            anchor,
            lambda of: self._recent_sound(size, of).moved,
            clips,
            unrest,
            excuse_erratic,
            state.has_settled,
        )
        return Reviewed(found, [samples[index] for index in found.members], clips, size)

    def still_flagged(self, reviewed: Reviewed) -> float:
        """The share of the clips that the detector flags, with the harmless causes undone too."""
        flagged = np.array([sample.excess > 0 for sample in reviewed.samples])
        found = reviewed.found
        if flagged.any() and (found.fit.is_sizeable or found.response is not None):
            detector = self.model.nearest(reviewed.size)
            scores = detector.score([undone(clip, found.fit, found.response) for clip in reviewed.clips])
            flagged &= scores > self.anchor(reviewed.size).limit
        return float(flagged.mean())

    def follow(self, reviewed: Reviewed, share: float) -> None:
        """Move recent healthy sound by this share of the way to these clips."""
        found, state = reviewed.found, self._state
        recent = self._recent_sound(reviewed.size, found.state)
        state.followed[found.state] = recent.followed(found.heard, found.deviations, share)
        state.has_run_in = state.has_run_in or recent.anchor.is_as_at_first(found.groups)
        if state.clips >= _RUNNING_IN_CLIPS and found.is_explained and not found.is_marked:
            state.has_settled |= not found.fit.is_sizeable and found.response is None

    def widen(self, reviewed: Reviewed) -> None:
        """A mark stays as it was made, since it may lie near real faults."""
        if self.model.network is None and not reviewed.found.is_marked:
            widened = self.model.widened + reviewed.packets
            if len(widened) > _MOST_WIDENED:  # Older clips thin out, so that last winter is still known.
                older = len(widened) - _MOST_WIDENED // 2
                widened = widened[:older:2] + widened[older:]
            anchors = {size: each for size, each in self._anchors.items() if not each.needs_later_clips}
            self._change(self.model.with_clips(widened=widened), anchors)

    def mark(self, text: str, packets: Sequence[bytes]) -> Mark:
        marks = self.model.marks
        if len(marks) >= _MOST_MARKS:
            raise ModelError(f"a model holds at most {_MOST_MARKS} marks: undo one, or learn again")
        mark = Mark(
            max([self._state.next_revision(), *(each.id + 1 for each in marks)]), text, tuple(packets)
        )
        self._change(self.model.with_clips(marks=[*marks, mark]), {})
        return mark

    def unmark(self, mark_id: int) -> None:
        """What has widened the baseline may be of the marked sound, so it goes too, and is learned anew."""
        marks = [mark for mark in self.model.marks if mark.id != mark_id]
        self._change(self.model.with_clips(widened=[], marks=marks), {})
        own = len(self.anchor(self.model.largest_size).states.members)
        self._state.followed = {state: row for state, row in self._state.followed.items() if state < own}

    def _change(self, model: Model, anchors: dict[int, Anchor]) -> None:
        self.model, self._anchors, self._recent = model, anchors, {}

    def _recent_sound(self, size: int, state: int) -> RecentSound:
        recent, stored = self._recent.get((size, state)), self._state.followed.get(state)
        if recent is None or recent.stored is not stored:
            recent = self._recent[size, state] = RecentSound(self.anchor(size), state, stored)
        return recent
