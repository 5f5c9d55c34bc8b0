"""Time on a computer that may start in 1970, or on the day that it lost power.

Everything is scheduled and stamped by the *moment*, in seconds since boot, which never jumps. A moment
becomes a date once the offset between the two is known, however much later that is.
"""

import ctypes
import secrets
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

EARLIEST = 1_577_836_800
"""The start of 2020. A clock that shows less has not been set."""
_LIBC = ctypes.CDLL(None)
_TIME_ERROR = 5
_JUMP_SECONDS = 1.0


def moment() -> float:
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def is_synchronised() -> bool:
    """Whether Linux says that a time service steers its clock. A zeroed request only reads."""
    return sys.platform == "linux" and bool(
        0 <= _LIBC.adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR
    )


def _boot() -> int:
    try:
        return int(Path("/proc/sys/kernel/random/boot_id").read_text()[:13].replace("-", ""), 16)
    except OSError:
        return secrets.randbits(48)


class Clock:
    def __init__(
        self, is_right: Callable[[], bool] = is_synchronised, wall: Callable[[], float] = time.time
    ) -> None:
        self.boot = _boot()
        """Moments compare only within one boot."""
        self._is_right, self._wall = is_right, wall
        self._offset: float | None = None
        # Each period between jumps of the system's clock: its offset, and its first and last moment.
        self._periods = deque([(wall() - moment(), moment(), moment())], maxlen=8)

    def offset(self) -> float | None:
        """What turns a moment into Unix time, if that is known."""
        if self._is_right() and self._wall() > EARLIEST:
            self._offset = self._wall() - moment()
        return self._offset

    def tell(self, unix_time: float) -> None:
        """Take the server's word, which counts while the system's clock is in doubt."""
        if unix_time > EARLIEST:
            self._offset = unix_time - moment()

    def watch(self) -> None:
        """Call this now and then, so that `moment_of` knows of jumps."""
        now = moment()
        offset, first, last = self._periods[-1]
        current = self._wall() - now
        if abs(current - offset) > _JUMP_SECONDS:
            self._periods[-1] = (offset, first, now)
            self._periods.append((current, last, now))
        else:
            self._periods[-1] = (current, first, now)

    def moment_of(self, stamp: float) -> float | None:
        """When the system's clock, right or wrong, showed this; `None` if not while it was watched."""
        self.watch()
        for offset, first, last in reversed(self._periods):
            if first - _JUMP_SECONDS <= stamp - offset <= last + _JUMP_SECONDS:
                return stamp - offset
        return None
