"""One commit for the messages that come together. A lone message waits for no other."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from stapes.server.db.database import Database
from stapes.server.ingest.commits import MOST_MESSAGES, Message, Outcome, commit_together

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.005
"""For so long after a commit, the next waits until as many messages are under way as were then."""

_Message = TypeVar("_Message", bound=Message)


class Committer(Generic[_Message]):
    """Stores messages on a thread of its own. There, `answer` gets the outcomes of each commit."""

    def __init__(self, database: Database, answer: Callable[[list[tuple[_Message, Outcome]]], None]) -> None:
        self._database, self._answer = database, answer
        self._waiting: deque[_Message] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._is_called = False
        self._expected, self._gather_until, self._gathered = 0, 0.0, threading.Event()

    def put(self, message: _Message) -> None:
        self._waiting.append(message)
        if not self._is_called:
            self._is_called = True
            self._thread.submit(self._work)
        elif len(self._waiting) == self._expected:
            self._gathered.set()

    def finish(self) -> None:
        """Returns when all that waits now has been answered."""
        self._thread.submit(self._work).result()

    def __len__(self) -> int:
        return len(self._waiting)

    def _work(self) -> None:
        self._gathered.clear()
        if 0 < len(self._waiting) < self._expected:
            self._gathered.wait(self._gather_until - time.monotonic())
        self._is_called = False  # Whatever comes from now on calls again, so that nothing is left waiting.
        for left in range(len(self._waiting), 0, -MOST_MESSAGES):
            messages = [self._waiting.popleft() for _ in range(min(left, MOST_MESSAGES))]
            outcomes = commit_together(self._database, messages)
            self._expected = min(len(messages) + len(self._waiting), MOST_MESSAGES)
            try:
                self._answer(list(zip(messages, outcomes, strict=True)))
            except Exception:
                log.exception("messages could not be answered")
            self._gather_until = time.monotonic() + GATHER_SECONDS
