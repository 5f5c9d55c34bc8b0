"""The data folders that this user has served, so that a command in another folder finds its server.

Each has a file that names it. A server locks that file while it runs.
"""

import hashlib
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stapes.cli.common.output import note
from stapes.errors import SettingError
from stapes.server.db.database import holds_data
from stapes.server.settings import DEFAULT_DATA
from stapes.util.state_folder import state_folder

if sys.platform != "win32":
    import fcntl

_NO_HOME = (OSError, RuntimeError)


@contextmanager
def serving(folder: Path) -> Iterator[None]:
    """A server with no home to write to runs all the same."""
    path = os.fsencode(folder.resolve())
    with ExitStack() as stack:
        with suppress(*_NO_HOME):
            _index().mkdir(parents=True, exist_ok=True)
            entry = _index() / hashlib.sha256(path).hexdigest()[:16]
            entry.write_bytes(path)
            if sys.platform != "win32":
                fcntl.flock(stack.enter_context(entry.open("rb")), fcntl.LOCK_SH)
        yield


def default_folder() -> Path:
    """The one here, or else that of the only running server."""
    running = [folder for folder, runs in _served().items() if runs]
    if holds_data(DEFAULT_DATA) and running and DEFAULT_DATA.resolve() not in running:
        note(f"Using {DEFAULT_DATA.absolute()}. For the server that is running, give {_choices(running)}")
    if holds_data(DEFAULT_DATA) or not running:
        return DEFAULT_DATA
    if len(running) > 1:
        raise SettingError(f"several servers are running: give {_choices(running)}")
    note(f"Using the running server's data, in {running[0]}")
    return running[0]


def tell_if_new(folder: Path) -> None:
    if not holds_data(folder):
        earlier = (
            f". For a server that has run here before, give {_choices(list(_served()))}" if _served() else ""
        )
        note(f"Beginning a new server's data in {folder.absolute()}{earlier}")


def _choices(folders: list[Path]) -> str:
    return " or ".join(f"--data {shlex.quote(str(folder))}" for folder in sorted(folders)[:5])


def _index() -> Path:
    return state_folder() / "servers"


def _served() -> dict[Path, bool]:
    """Those that are still there, and whether a server runs on each."""
    found: dict[Path, bool] = {}
    with suppress(*_NO_HOME):
        found = {Path(os.fsdecode(entry.read_bytes())): _is_locked(entry) for entry in _index().iterdir()}
    return {folder: runs for folder, runs in found.items() if holds_data(folder)}


def _is_locked(entry: Path) -> bool:
    if sys.platform != "win32":
        with entry.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False
