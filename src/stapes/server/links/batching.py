"""One commit for the messages that wait together. A lone message waits for no other."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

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
