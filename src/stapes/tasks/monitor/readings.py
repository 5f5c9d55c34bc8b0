"""What goes into a monitor, and what comes out."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from stapes.tasks.detect.model import Model
from stapes.tasks.diagnose import Diagnosis


class Severity(StrEnum):
    NONE = "none"
    NOTICE = "notice"
    """Something changed. It is shown, and calls nobody."""
    WARNING = "warning"
    """Probably damage."""
    DANGER = "danger"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    @property
    def is_alarm(self) -> bool:
        return self in (Severity.WARNING, Severity.DANGER)


class Clip(NamedTuple):
    packet: bytes
    time: float | None = None
    """When it began, in seconds. Without a time, it follows the clip before it."""
    dated: bool = True
    """False if `time` is only a guess, such as the time of arrival."""
    key: int | None = None
    """The caller's name for it."""


@dataclass(frozen=True)
class Alarm:
    severity: Severity
    text: str
    diagnosis: Diagnosis | None
    since: float
    """When the change began, by the clips' own times."""
    last_at: float
    clips: int
    """How many clips have had the change."""
    key: int | None
    """The worst of them."""
    score: float
    threshold: float
    recovering: bool
    markable: str
    """The sound that marking as normal would take."""
    revision: int
    """It rises with the severity and with each other kind of sound, so that stale actions can be refused."""


EventKind = Literal["learned", "notice", "alarm", "escalated", "changed", "recovering", "ended"]


class Event(NamedTuple):
    kind: EventKind
    text: str
    alarm: Alarm | None = None


@dataclass(slots=True)
class Reading:
    """What one clip was, and how the machine stood after it."""

    verdict: Literal["learning", "healthy", "anomaly", "silent", "refused"]
    reason: str | None = None
    level: float | None = None
    score: float | None = None
    threshold: float | None = None
    trend: float | None = None
    """In dB: how far the band that rose most lies above the first baseline's range, less the largest fall."""
    severity: Severity = Severity.NONE
    text: str = ""
    """The alarm's or the notice's."""
    diagnosis: str | None = None
    """The faulty part, if the alarm names one."""
    events: tuple[Event, ...] = ()
    model: Model | None = field(default=None, repr=False, compare=False)
    """The model for the clips after this one, if it is a new one."""
