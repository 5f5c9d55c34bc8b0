"""An output replaces only an earlier output of its own kind. This is checked before the long work."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from stapes.errors import OutputError, SettingError, StapesError

# The os.path tests answer "no" where permission is lacking, and those of pathlib raise.
# ruff: noqa: PTH110, PTH113, PTH202


def check_replaceable(output: Path, what: str, is_earlier_output: Callable[[Path], bool]) -> None:
    if not os.path.exists(output):
        return
    if not os.path.isfile(output):
        raise SettingError(f"the output {output} exists and is not a file: choose another -o")
    try:
        replaceable = os.path.getsize(output) == 0 or is_earlier_output(output)
    except (OSError, StapesError):
        replaceable = False
    if not replaceable:
        raise SettingError(f"{output} exists and is not {what}: choose another -o, or delete it first")


def check_archive_output(output: Path, kind: str) -> None:
    """For a model or weights, which also need a folder that takes files."""
    from stapes.archive import Archive

    check_replaceable(output, f"a Stapes {kind} file", lambda path: Archive.load(path).kind == kind)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise OutputError(f"cannot write {output}: {error.strerror}") from error
