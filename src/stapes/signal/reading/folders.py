"""Finding input files in folders, and opening them."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stapes.errors import AudioError, StapesError


def find_files(
    folder: Path, suffixes: Collection[str], on_error: Callable[[StapesError], None] | None = None
) -> list[Path]:
    """The files at any depth with one of these lower-case suffixes, in natural order (2 before 10).

    Hidden names, pipes and devices are passed over. Links are followed, but no folder is entered twice.
    A folder that cannot be listed is an error, which goes to `on_error` if that is given.
    """
    found: list[Path] = []
    entered: set[str] = set()
    waiting, linked = [Path(folder)], list[Path]()
    while waiting or linked:
        current = (waiting or linked).pop()  # Links come last, so that a folder goes by its own name.
        if (real := os.path.realpath(current)) in entered:
            continue
        entered.add(real)
        try:
            children = sorted((p for p in current.iterdir() if not p.name.startswith(".")), reverse=True)
        except OSError as error:
            failure = AudioError(f"{current}: cannot list the folder: {error.strerror}")
            if on_error is None:
                raise failure from error
            on_error(failure)
            continue
        for path in children:
            try:
                mode = path.stat().st_mode
            except OSError:
                mode = stat.S_IFREG  # Such as a broken link: opening it will name the cause.
            if stat.S_ISDIR(mode):
                (linked if path.is_symlink() else waiting).append(path)
            elif stat.S_ISREG(mode) and path.suffix.lower() in suffixes:
                found.append(path)
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    pieces = (enumerate(re.split("([0-9]+)", part.casefold())) for part in path.parts)
    return [[int(piece) if index % 2 else piece for index, piece in part] for part in pieces], path


@contextmanager
def opened(path: Path, failure: type[StapesError] = AudioError) -> Iterator[BinaryIO]:
    """Open a regular file to read it. Anything else is refused, since a pipe could block for ever."""
    try:
        mode = Path(path).stat().st_mode
        if not stat.S_ISREG(mode):
            raise failure(f"{path}: {'a folder' if stat.S_ISDIR(mode) else 'a pipe or device'}, not a file")
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise failure(f"{path}: cannot read it: {error.strerror or error}") from error
