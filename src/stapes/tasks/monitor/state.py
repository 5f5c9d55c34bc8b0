"""All that a monitor remembers beside its model. A later version may add fields, each with a default."""

import msgspec
import numpy as np
from msgspec import Struct, field

from stapes.errors import ModelError
from stapes.tasks.monitor.alarm import OpenAlarm
from stapes.tasks.monitor.evidence import Evidence, Sample
from stapes.tasks.monitor.notices import Notices
from stapes.tasks.monitor.sound.signature import Signature

VERSION = 1


class State(Struct, omit_defaults=True):
    version: int
    time: float | None = None
    """Of the latest clip."""
    stopped: bool = False

    gathered: list[bytes] = []
    coding: str = ""
    """While learning, the codec and setting of the gathered clips."""
    learned_at: float | None = None
    """When learning ended, until the machine has been heard both running and stopped."""

    clips: int = 0
    """Running clips that the model has judged."""
    recent: list[Sample] = []
    followed: dict[int, bytes] = {}
    """By operating state, as little-endian float16: how far its healthy sound has moved from the anchor,
    and then the standard deviations of its groups."""
    drift: Signature | None = None
    """A change in the recent clips as a whole."""
    stepped: int = 0
    """How many of their reviews in a row have found at least half a step."""
    is_quiet: bool = False
    """Whether their latest review found next to nothing, so that the next may wait."""
    has_run_in: bool = False
    has_settled: bool = False
    """Whether it still sounded as in the anchor when any running in would long have shown."""
    steep: list[int] = []
    """The `Steepness` of the latest clips in a row that have any."""
    evidence: Evidence = field(default_factory=Evidence)
    worst: tuple[int | None, float, float] | None = None
    """The key, score and threshold of the worst of the latest suspects."""
    notices: Notices = field(default_factory=Notices)
    alarm: OpenAlarm | None = None
    settled: tuple[float, float] | None = None
    """From when to when the latest ended alarm lasted."""
    revision: int = 0

    @property
    def now(self) -> float:
        return self.time or 0.0

    def next_revision(self) -> int:
        self.revision += 1
        return self.revision


class _Head(Struct):
    version: int


def packed(state: State) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=np.generic.item)  # A NumPy scalar is a plain value.


def unpacked(data: bytes) -> State:
    try:
        if (version := msgspec.msgpack.decode(data, type=_Head).version) > VERSION:
            raise ModelError(f"the monitor's state has version {version}: upgrade Stapes to open it")
        return msgspec.msgpack.decode(data, type=State)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"the monitor's state is damaged ({error})") from error
