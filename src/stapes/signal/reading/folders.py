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

    def unlistable(inside: str, error: OSError) -> None:
        failure = AudioError(f"{Path(folder, inside)}: cannot list the folder: {error.strerror}")
        if on_error is None:
            raise failure from error
        on_error(failure)

    return [Path(folder, name) for name in sorted(walk(folder, suffixes, unlistable), key=natural_order)]


def walk(folder: Path, suffixes: Collection[str], on_error: Callable[[str, OSError], None]) -> Iterator[str]:
    """What `find_files` finds, as relative names in no order, and with no system call for a plain file.

    `on_error` is given the name of a folder that cannot be listed: `day2/`, or nothing for `folder` itself.
    """
    endings = tuple(suffixes)
    waiting, linked, entered = [""], list[str](), set()
    while waiting or linked:
        inside = (waiting or linked).pop()  # Links come last, so that a folder goes by its own name.
        if (real := os.path.realpath(Path(folder, inside))) in entered:
            continue
        entered.add(real)
        subfolders = []
        try:
            with os.scandir(Path(folder, inside)) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if (kind := _kind(entry)) == stat.S_IFDIR:
                        subfolders.append((entry.name, entry.is_symlink()))
                    elif kind == stat.S_IFREG and entry.name.lower().endswith(endings):
                        yield inside + entry.name
        except OSError as error:
            on_error(inside, error)
        for name, is_link in sorted(subfolders, reverse=True):
            (linked if is_link else waiting).append(f"{inside}{name}/")


def _kind(entry: os.DirEntry[str]) -> int:
    try:
        return stat.S_IFREG if entry.is_file() else stat.S_IFMT(entry.stat().st_mode)
    except OSError:
        return stat.S_IFREG  # Such as a broken link: opening it will name the cause.


def natural_order(name: str) -> tuple[list[list[str | int]], str]:
    """Sorts relative names folder by folder, whatever their case, with 2 before 10."""
    pieces = (enumerate(re.split("([0-9]+)", part)) for part in name.casefold().split("/"))
    return [[int(piece) if index % 2 else piece for index, piece in part] for part in pieces], name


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
