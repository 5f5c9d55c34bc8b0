"""One commit for the messages that wait together. A lone message waits for no other."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

from stapes.server.db.database import Database
from stapes.server.ingest.commits import MOST_MESSAGES, Check, Outcome, commit_together

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_POLL_SECONDS = 0.2


class Batcher(Generic[Item]):
    def __init__(self, work: Callable[[Sequence[Item]], None], largest: int, most_waiting: int) -> None:
        self._work, self._largest = work, largest
        self._waiting: queue.Queue[Item] = queue.Queue(most_waiting)
        self._ended = False

    def put(self, item: Item) -> None:
        """Blocks while too many wait."""
        while not self._ended:
            with suppress(queue.Full):
                return self._waiting.put(item, timeout=_POLL_SECONDS)
        return None

    def run(self, stopping: threading.Event) -> None:
        """Work until told to stop, and then through what still waits."""
        try:
            while not stopping.is_set():
                with suppress(queue.Empty):
                    self._work_on(self._waiting.get(timeout=_POLL_SECONDS))
        finally:
            self._ended = True
        while not self._waiting.empty():
            self._work_on(self._waiting.get())

    def _work_on(self, first: Item) -> None:
        more = min(self._waiting.qsize(), self._largest - 1)
        self._work([first, *(self._waiting.get() for _ in range(more))])


class Committer:
    """Stores the messages of senders who wait for a reply, on a thread of its own."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[Check, Callable[[Outcome], object]]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._is_called = False

    def put(self, check: Check, answer: Callable[[Outcome], object]) -> None:
        """`answer` is called on that thread, after the commit."""
        self._waiting.append((check, answer))
        if not self._is_called:
            self._is_called = True
            self._thread.submit(self._work)

    def __len__(self) -> int:
        return len(self._waiting)

    def _work(self) -> None:
        self._is_called = False  # Whatever comes from now on calls again, so that nothing is left waiting.
        while count := min(len(self._waiting), MOST_MESSAGES):
            checks, answers = zip(*[self._waiting.popleft() for _ in range(count)], strict=True)
            for answer, outcome in zip(answers, commit_together(self._database, checks), strict=True):
                try:
                    answer(outcome)
                except Exception:
                    log.exception("a message could not be answered")
