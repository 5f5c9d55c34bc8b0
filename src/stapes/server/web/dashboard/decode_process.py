"""The process in which pages decode sound, so that a decoder that crashes or hangs costs one page alone.

It starts when it is first needed, does one job at a time, and ends with the server.
"""

import faulthandler
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from stapes.codecs.registry import packet_class
from stapes.errors import PacketError, StapesError
from stapes.server.db.clip_rows import SOUNDLESS
from stapes.server.db.database import Database
from stapes.server.errors import TooOftenError
from stapes.server.scoring.model_store import ModelCache
from stapes.util.child_process import ChildProcess, module_command, parent_connection

PATIENCE_SECONDS = 60
QUEUE_SECONDS = 10
"""A request that waits holds one of the threads that also take packets."""

_turn = threading.Lock()
_process: ChildProcess | None = None

Result = TypeVar("Result")


def decoded(cache: ModelCache, job: Callable[..., Result], packet: bytes, *arguments: Hashable) -> Result:
    """What `job(cache, packet, *arguments)` gives. Digests and tags cost little, and are decoded here."""
    if packet_class(packet).name in SOUNDLESS:
        return job(cache, packet, *arguments)
    result: Result = _apart(cache.database, job, packet, *arguments)
    return result


@lru_cache(4)  # Pages refresh, and a player asks for one clip in several ranges.
def _apart(database: Database, job: Callable[..., Any], *arguments: Hashable) -> Any:
    url = None if database.is_sqlite else database.engine.url.render_as_string(hide_password=False)
    order = PATIENCE_SECONDS, (database.folder, url), job, arguments
    if not _turn.acquire(timeout=QUEUE_SECONDS):
        raise TooOftenError("the server is busy with another clip, so try again")
    try:
        answer = _exchange(order)
    finally:
        _turn.release()
    if isinstance(answer, StapesError):
        raise answer
    return answer


def _exchange(order: object) -> Any:
    global _process
    if _process is None or not _process.is_running:
        _process = ChildProcess(module_command(__name__))
    with suppress(OSError, EOFError):
        _process.connection.send(order)
        return _process.connection.recv()
    _process.kill()
    _process = None
    return PacketError(f"its decoder failed, or took over {PATIENCE_SECONDS:g} s")


@lru_cache(1)
def _cache(folder: Path, url: str | None) -> ModelCache:
    return ModelCache(Database.open(folder, url, create=False), detectors=4)


def main() -> None:
    server = parent_connection()
    while True:
        try:
            seconds, place, job, arguments = server.recv()
        except (EOFError, OSError):
            return
        faulthandler.dump_traceback_later(seconds, exit=True)  # It ends a hang in native code too.
        try:
            answer = job(_cache(*place), *arguments)
        except StapesError as error:
            answer = error
        faulthandler.cancel_dump_traceback_later()
        server.send(answer)


if __name__ == "__main__":
    main()
