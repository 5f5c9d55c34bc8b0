"""An alarm's life: how it is raised, grows, changes its kind and recovers."""

from typing import Self

from msgspec import Struct

from stapes.tasks.diagnose import Diagnosis
from stapes.tasks.monitor.evidence import LASTING_SECONDS
from stapes.tasks.monitor.readings import Alarm, Severity
from stapes.tasks.monitor.sound.signature import Signature

CALM_CLIPS = 20
_MOST_CALM_CLIPS = 250
_PAUSE_MEMORY = 8
_QUIETER_STATE_DB = 6.0


class OpenAlarm(Struct, omit_defaults=True):
    now: Signature
    first: Signature
    """The kind of sound that marking as normal would take."""
    shown: list[bytes]
    """Clips of it."""
    told: Signature
    """All the change that people have been told of."""
    since: float
    last_at: float
    revision: int
    clips: int
    level: float | None = None
    """That of the operating state in which it was heard."""
    pause: float = 0.0
    """How many clips usually lie between two that have the change."""
    danger: int = 0
    """For how many more clips it stays a danger, if no further one is steep."""
    is_mixed: bool = False
    """Whether another change has come on top of the first."""
    novel_since: float | None = None
    diagnosis: tuple[str, str] | None = None
    worst: tuple[int | None, float, float] = (None, 0.0, 0.0)
    """A clip's key, score and threshold."""
    calm: int = 0
    calm_seconds: float = 0.0
    recovering: bool = False

    @classmethod
    def raised(cls, kind: Signature, shown: list[bytes], span: tuple[float, float], clips: int) -> Self:
        return cls(kind, kind, shown, kind, *span, revision=0, clips=clips)

    @property
    def severity(self) -> Severity:
        return Severity.DANGER if self.danger else Severity.WARNING

    @property
    def text(self) -> str:
        text = f"{self.diagnosis[0]}: {self.now.text}" if self.diagnosis else self.now.text
        return f"recovering from: {text}" if self.recovering else text

    @property
    def calm_needed(self) -> float:
        """A fault that shows in one clip of ten needs ten times as many to count as gone."""
        return min(CALM_CLIPS * (1 + self.pause), _MOST_CALM_CLIPS)

    @property
    def recovery(self) -> float:
        """From 0 to 1, at which the sound has been healthy for long enough."""
        return min(self.calm / self.calm_needed, self.calm_seconds / LASTING_SECONDS)

    def snapshot(self) -> Alarm:
        diagnosis = self.diagnosis and Diagnosis(*self.diagnosis)
        return Alarm(
            self.severity,
            self.text,
            diagnosis,
            self.since,
            self.last_at,
            self.clips,
            *self.worst,
            self.recovering,
            self.first.text,
            self.revision,
        )

    def add_faulty(self, time: float, worst: tuple[int | None, float, float] | None) -> None:
        if worst and worst[1] - worst[2] > self.worst[1] - self.worst[2]:
            self.worst = worst
        self.pause += (self.calm - self.pause) / _PAUSE_MEMORY
        self.since, self.last_at = min(self.since, time), max(self.last_at, time)
        self.clips, self.calm, self.calm_seconds, self.recovering = self.clips + 1, 0, 0.0, False

    def add_calm(self, gap: float, level: float) -> None:
        """A machine at idle says nothing of a fault that shows under load."""
        if self.level is None or level > self.level - _QUIETER_STATE_DB:
            self.calm, self.calm_seconds = self.calm + 1, self.calm_seconds + gap

    def follow(self, kind: Signature, shown: list[bytes], time: float) -> bool:
        """Take the latest review. Says whether it holds another change that has lasted."""
        self.now = kind
        if self.told.is_blank:
            self.told = kind
        if not self.shown or (not self.is_mixed and kind.novelty(self.first) < 0.5):
            # The kind itself stays as it was, so that nothing creeps into it.
            first = self.first if self.shown and not self.first.is_blank else kind
            self.first = Signature(kind.text, first.groups, first.midpoint, first.tones, first.impacts)
            self.shown = shown
        if kind.novelty(self.told) < 1:
            self.novel_since = None
            return False
        if self.novel_since is None:
            self.novel_since = time
        if abs(time - self.novel_since) < LASTING_SECONDS / 2 or time == self.novel_since:
            return False
        self.told, self.novel_since, self.is_mixed = (
            self.told.joined(kind),
            None,
            kind.still_holds(self.first),
        )
        if not self.is_mixed:
            self.first, self.shown = kind, shown
        return True
