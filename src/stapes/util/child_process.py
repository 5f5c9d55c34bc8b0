"""A process for work that may crash or hang, such as a driver's or a decoder's.

Its standard input is a two-way connection to its parent. Orders cross it, so no password shows in the list
of processes, and it closes when the parent ends, however that ends.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import IO, NoReturn

_STANDARD_ERROR = 2
_PATIENCE_SECONDS = 5


def module_command(module: str) -> list[str]:
    """Runs a module, and imports nothing from the working folder."""
    return [sys.executable, "-P", "-m", module]


class ChildProcess:
    """It has a session of its own, so Ctrl-C reaches the parent alone.

    What it prints goes to standard error unless `stdout` is given, or is discarded if it is `silent`.
    `defaults` are environment variables that it gets unless they are set.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        silent: bool = False,
        stdout: IO[bytes] | None = None,
        defaults: Mapping[str, str] | None = None,
    ) -> None:
        self.connection, theirs = Pipe()
        messages = subprocess.DEVNULL if silent else _STANDARD_ERROR
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=stdout or messages,
                stderr=messages,
                env={**(defaults or {}), **os.environ},
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def interrupt(self) -> None:
        """Ends it, and leaves the connection to the thread that is using it. `kill` must follow."""
        self._process.kill()

    def kill(self) -> int | None:
        """Its exit status, or None if it is stuck in the kernel and cannot end."""
        self._process.kill()
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE_SECONDS)
        return self._process.returncode


def parent_connection() -> Connection:
    """In the child, its end of the connection. Call it once."""
    return Connection(0)


def end_with_parent(parent: Connection) -> NoReturn:
    """In a child that has had its last order: wait for the parent to go, and end every thread."""
    try:
        parent.poll(None)
    finally:
        os._exit(0)
