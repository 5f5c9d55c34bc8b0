"""What a model finds in a clip: a quick judgement, and the verdict that gives its reasons."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import Digest
from stapes.tasks.detect.nearest.explanation import Change
from stapes.util.arrays import Floats

State = Literal["healthy", "anomaly", "silent"]


@dataclass(frozen=True)
class Verdict:
    state: State
    score: float
    """Higher is worse."""
    threshold: float
    """The score above which a clip is an anomaly, for a packet of this size."""
    digest: Digest = field(repr=False, compare=False)
    """The clip as it was compared."""
    size: int = field(repr=False)
    """The size of digest, in bytes, at which it was."""
    explanation: str
    """What changed, or why the clip is silent. Empty for a healthy clip."""
    changes: tuple[Change, ...]
    """What differs from healthy sound, the most unusual first. Only an anomaly has any."""
    diagnosis: str | None = None
    """The faulty part, such as `outer race`, if the machine was described and the evidence is clear."""
    evidence: str = ""
    """Why that part."""

    @property
    def anomaly(self) -> bool:
        return self.state == "anomaly"

    @property
    def level(self) -> float:
        """The clip's power, in dB."""
        return self.digest.level

    def __str__(self) -> str:
        text = f"{self.state}: {self.explanation}" if self.explanation else self.state
        return f"{text}. Diagnosis: {self.diagnosis} ({self.evidence})" if self.diagnosis else text


@dataclass(unsafe_hash=True)  # A frozen one takes five times as long to make.
class Judgement:
    """A `Verdict` without its reasons. It holds the arrays of all that were made with it, so keep none."""

    state: State
    score: float
    threshold: float
    size: int = field(repr=False)
    packet: bytes = field(repr=False, compare=False)
    """The digest that was compared."""
    fields: bytes = field(repr=False, compare=False)
    """The same, entropy-decoded."""
    level: float = field(repr=False, compare=False)
    seconds: float = field(repr=False, compare=False)
    bandwidth: float = field(repr=False, compare=False)
    batch: DigestBatch = field(repr=False, compare=False)
    """The clips that were judged in one call with it."""
    view_scores: Floats = field(repr=False, compare=False)
    """Views by those clips."""
    row: int = field(repr=False, compare=False)
    """Its place among them."""

    @property
    def anomaly(self) -> bool:
        return self.state == "anomaly"

    @cached_property
    def digest(self) -> Digest:
        return self.batch[self.row]
