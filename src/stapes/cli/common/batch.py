"""Working through many inputs, where one that fails never stops the rest.

batch = Batch()
for source in batch.walk(inputs, "Checking"):
    with batch.attempt(source.path):
        ...
batch.finish()
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from stapes.cli.common.output import complain
from stapes.errors import MissingDependencyError, SettingError, StapesError
from stapes.util.progress import track

if TYPE_CHECKING:
    from stapes.codecs.base import Codec
    from stapes.codecs.container import Record
    from stapes.signal.reading import ReadOptions


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path
    """The path inside the folder that was given, or the bare name of a file that was."""


@contextmanager
def encoding(
    sources: Sequence[Source], description: str, codec: "Codec", clip_seconds: float, reading: "ReadOptions"
) -> Iterator[Iterator[tuple[Source, Iterator["Record"]]]]:
    """Each source with its records, with a progress bar, and on all cores if that pays."""
    from stapes.cli.common.parallel_records import ParallelRecords

    files = [(source.path, source.name.as_posix()) for source in sources]
    with ParallelRecords(files, codec, clip_seconds, reading) as records:
        yield zip(track(sources, description), records, strict=True)


class Batch:
    def __init__(self) -> None:
        self.failures = 0

    def find(self, inputs: Iterable[Path], suffixes: Collection[str] | None = None) -> list[Source]:
        """The files given and those in the folders given, each once. By default: audio and `.stapes`."""
        from stapes.codecs.files.records import INPUT_SUFFIXES
        from stapes.signal.reading.folders import find_files

        suffixes = suffixes or INPUT_SUFFIXES
        sources: dict[str, Source] = {}
        for given in inputs:
            if os.path.isdir(given):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
                failures = self.failures
                paths = find_files(given, suffixes, self.fail)
                found = [Source(path, path.relative_to(given)) for path in paths]
                if not found and failures == self.failures:
                    self.fail(f"{given}: the folder holds no file ending in {', '.join(sorted(suffixes))}")
            else:
                found = [Source(given, Path(given.name))]
            for source in found:
                sources.setdefault(f"{os.path.realpath(source.path.parent)}/{source.path.name}", source)
        return list(sources.values())

    def walk(
        self, inputs: Iterable[Path], description: str, suffixes: Collection[str] | None = None
    ) -> Iterator[Source]:
        """`find`, with a progress bar."""
        return track(self.find(inputs, suffixes), description)

    @contextmanager
    def attempt(self, path: Path) -> Iterator[None]:
        """Report the block's failure under this input's name, and go on. A wrong call still stops all."""
        try:
            yield
        except (SettingError, MissingDependencyError):
            raise
        except StapesError as error:
            self.fail(error if str(error).startswith(f"{path}: ") else f"{path}: {error}")

    def fail(self, problem: object) -> None:
        self.failures += 1
        complain(problem)

    def finish(self) -> None:
        """Exit with status 1 if any input failed."""
        if self.failures:
            raise typer.Exit(1)
