"""The process in which pages decode sound, so that a decoder that crashes or hangs costs one page alone.

It starts when it is first needed, does one job at a time, and ends when its input closes.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from stapes.codecs.digest import DigestCodec
from stapes.codecs.registry import packet_class
from stapes.errors import PacketError, StapesError
from stapes.server.db.database import Database
from stapes.server.errors import TooOftenError
from stapes.server.scoring.model_store import ModelCache

PATIENCE_SECONDS = 60
QUEUE_SECONDS = 10
"""A request that waits holds one of the threads that also take packets."""

_COMMAND = [sys.executable, "-P", "-m", __name__]
_turn = threading.Lock()
_process: "subprocess.Popen[bytes] | None" = None

Result = TypeVar("Result")


def decoded(cache: ModelCache, job: Callable[..., Result], packet: bytes, *arguments: Hashable) -> Result:
    """What `job(cache, packet, *arguments)` gives. A digest costs little, and is decoded here."""
    if packet_class(packet) is DigestCodec:
        return job(cache, packet, *arguments)
    result: Result = _apart(cache.database, job, packet, *arguments)
    return result


@lru_cache(4)  # Pages refresh, and a player asks for one clip in several ranges.
def _apart(database: Database, job: Callable[..., Any], *arguments: Hashable) -> Any:
    url = None if database.is_sqlite else database.engine.url.render_as_string(hide_password=False)
    order = pickle.dumps((PATIENCE_SECONDS, (database.folder, url), job, arguments))
    if not _turn.acquire(timeout=QUEUE_SECONDS):
        raise TooOftenError("the server is busy with another clip, so try again")
    try:
        answer = _exchange(order)
    finally:
        _turn.release()
    if isinstance(answer, StapesError):
        raise answer
    return answer


def _exchange(order: bytes) -> Any:
    global _process
    if _process is None or _process.poll() is not None:
        _process = subprocess.Popen(
            _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
    assert _process.stdin and _process.stdout
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        _process.stdin.write(order)
        _process.stdin.flush()
        return pickle.load(_process.stdout)
    _process.kill()
    _process.communicate()
    return PacketError(f"its decoder failed, or took over {PATIENCE_SECONDS:g} s")


@lru_cache(1)
def _cache(folder: Path, url: str | None) -> ModelCache:
    return ModelCache(Database.open(folder, url, create=False), detectors=4)


def main() -> None:
    orders, answers = os.fdopen(sys.stdin.fileno(), "rb"), os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library may print.
    while orders.peek(1):
        seconds, place, job, arguments = pickle.load(orders)
        faulthandler.dump_traceback_later(seconds, exit=True)  # It ends a hang in native code too.
        try:
            answer = job(_cache(*place), *arguments)
        except StapesError as error:
            answer = error
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
