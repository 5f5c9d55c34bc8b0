"""Logins while the database cannot be written, as on a full disk. They end with this process."""

import threading
import time
from collections import deque
from typing import NamedTuple

_MOST = 1_000


class Session(NamedTuple):
    user_id: int
    password: str
    """As stored at the login, so that a new password ends the session."""
    expires_at: float


sessions: dict[bytes, Session] = {}
_attempts: deque[tuple[str, str, float]] = deque(maxlen=100 * _MOST)
lock = threading.RLock()


def add_session(key: bytes, session: Session) -> None:
    with lock:
        sessions[key] = session
        if len(sessions) > _MOST:
            sessions.pop(next(iter(sessions)))


def count_attempts(address: str, name: str, since: float) -> tuple[int, int]:
    """From this address, and for this user."""
    with lock:
        recent = [attempt for attempt in _attempts if attempt[2] > since]
    return sum(each[0] == address for each in recent), sum(each[1] == name for each in recent)


def add_attempt(address: str, name: str) -> None:
    with lock:
        _attempts.append((address, name, time.time()))


def forget_attempts(address: str, name: str) -> None:
    with lock:
        for attempt in [each for each in _attempts if each[:2] == (address, name)]:
            _attempts.remove(attempt)
