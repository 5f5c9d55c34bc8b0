"""A machine's baseline as it lives: the model, which widens and takes marks, and recent healthy sound."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from stapes.errors import ModelError
from stapes.signal.rungs import Digest
from stapes.tasks.detect.digests import decode_digest
from stapes.tasks.detect.model import Judgement, Mark, Model
from stapes.tasks.monitor.evidence import Sample
from stapes.tasks.monitor.hearing import Heard
from stapes.tasks.monitor.sound.anchor import RISING_DB, Anchor, Steepness
from stapes.tasks.monitor.sound.harmless import undone
from stapes.tasks.monitor.sound.review import Review, review
from stapes.tasks.monitor.state import State
from stapes.util.arrays import Floats

_RUNNING_IN_CLIPS = 200
_MOST_WIDENED = 96
_MOST_MARKS = 20
_DECODED_KEPT = 24


class Reviewed(NamedTuple):
    found: Review
    samples: list[Sample]
    """The clips that it is of, first those most like the others."""
    clips: list[Digest]
    size: int
    is_picked: bool = False
    """Whether they are flagged clips from among healthy ones."""

    @property
    def typical(self) -> list[Sample]:
        """Without the third that is least like the others, which may hold something else."""
        return self.samples[: len(self.samples) - len(self.samples) // 3]

    @property
    def packets(self) -> list[bytes]:
        return [sample.packet for sample in self.typical]


def _floats(stored: dict[int, bytes], state: int) -> Floats | None:
    return np.frombuffer(stored[state], "<f2").astype(float) if state in stored else None


class Baseline:
    def __init__(self, model: Model, state: State) -> None:
        self.model, self._state = model, state
        self._anchors: dict[int, Anchor] = {}
        self._latest_level: tuple[object, float] = None, 0.0
        self._decoded: dict[bytes, Digest] = {}

    def anchor(self, size: int) -> Anchor:
        if size not in self._anchors:
            self._anchors[size] = Anchor(self.model, size)
        return self._anchors[size]

    def sample(self, judged: Judgement, time: float) -> Sample:
        self._decoded[judged.packet] = judged.digest
        if len(self._decoded) > _DECODED_KEPT:
            del self._decoded[next(iter(self._decoded))]
        limit = judged.threshold if self.model.network else self.anchor(judged.size).limit
        return Sample(judged.packet, judged.size, time, judged.score - limit)

    def rest(self) -> None:
        """Let go of the decoded clips, which would be most of an idle monitor's own memory."""
        self._decoded = {}

    def decoded(self, samples: Sequence[Sample], size: int) -> list[Digest]:
        return [
            self._decoded.get(packet := sample.packet[:size]) or decode_digest(packet) for sample in samples
        ]

    def is_raised(self, heard: Heard) -> bool:
        return heard.rises is not None and Anchor.is_raised(heard.rises, self._moved(heard.state))

    def steepness(self, heard: Heard) -> Steepness:
        """A baseline from a machine's rough first hours may not flag its failure, so the level counts too."""
        anchor, state = self.anchor(heard.judged.size), heard.state
        if not heard.judged.anomaly:
            if heard.judged.level < self._level(anchor, state) + RISING_DB:
                return Steepness.NONE
        elif anchor.unrest and not self._state.has_run_in:
            state = anchor.last_state
        return anchor.steepness(heard.row, state, self._moved(state), _floats(self._state.deviations, state))

    def review(self, samples: Sequence[Sample], excuse_erratic: bool = True) -> Reviewed:
        size = min(median_low(sample.size for sample in samples), self.model.largest_size)
        samples = [sample for sample in samples if sample.size >= size]
        anchor, state, clips = self.anchor(size), self._state, self.decoded(samples, size)
        unrest = 0 if state.has_run_in else anchor.unrest * 0.5 ** (state.clips / _RUNNING_IN_CLIPS)
        found = review(anchor, self._moved, clips, unrest, excuse_erratic, state.has_settled)
        return Reviewed(found, [samples[i] for i in found.members], [clips[i] for i in found.members], size)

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
        found, anchor = reviewed.found, self.anchor(reviewed.size)
        moved = self._moved(found.state)
        moved = np.zeros_like(found.heard) if moved is None else moved
        moved += share * (found.heard - anchor.states.centres[found.state] - moved)
        self._state.followed[found.state] = moved.astype("<f2").tobytes()
        before = _floats(self._state.deviations, found.state)
        before = anchor.states.group_deviations[found.state] if before is None else before
        deviations = before + share * (found.deviations - before)
        self._state.deviations[found.state] = deviations.astype("<f2").tobytes()
        self._state.has_run_in |= anchor.is_as_at_first(found.heard)
        if self._state.clips >= _RUNNING_IN_CLIPS and found.is_explained and not found.is_marked:
            self._state.has_settled |= not found.fit.is_sizeable and found.response is None

    def widen(self, reviewed: Reviewed) -> None:
        """A mark stays as it was made, since it may lie near real faults."""
        if self.model.network is None and not reviewed.found.is_marked:
            widened = self.model.widened + reviewed.packets
            if len(widened) > _MOST_WIDENED:  # Older clips thin out, so that last winter is still known.
                older = len(widened) - _MOST_WIDENED // 2
                widened = widened[:older:2] + widened[older:]
            self.model = self.model.with_clips(widened=widened)
            self._anchors = {size: each for size, each in self._anchors.items() if not each.needs_later_clips}

    def mark(self, text: str, packets: Sequence[bytes]) -> Mark:
        marks = self.model.marks
        if len(marks) >= _MOST_MARKS:
            raise ModelError(f"a model holds at most {_MOST_MARKS} marks: undo one, or learn again")
        mark = Mark(
            max([self._state.next_revision(), *(each.id + 1 for each in marks)]), text, tuple(packets)
        )
        self.model, self._anchors = self.model.with_clips(marks=[*marks, mark]), {}
        return mark

    def unmark(self, mark_id: int) -> None:
        """What has widened the baseline may be of the marked sound, so it goes too, and is learned anew."""
        marks = [mark for mark in self.model.marks if mark.id != mark_id]
        self.model, self._anchors = self.model.with_clips(widened=[], marks=marks), {}
        own = len(self.anchor(self.model.largest_size).states.members)
        self._state.followed, self._state.deviations = (
            {state: row for state, row in rows.items() if state < own}
            for rows in (self._state.followed, self._state.deviations)
        )

    def _level(self, anchor: Anchor, state: int) -> float:
        """That of recent healthy sound."""
        key = anchor, state, self._state.followed.get(state)
        if key != self._latest_level[0]:
            self._latest_level = key, anchor.level(state, self._moved(state))
        return self._latest_level[1]

    def _moved(self, state: int) -> Floats | None:
        return _floats(self._state.followed, state)
