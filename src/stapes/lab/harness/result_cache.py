"""Cells, the units of an experiment. Each is computed once and kept, so that a killed run resumes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stapes.archive import Archive
from stapes.errors import ModelError
from stapes.lab.harness.runner import Failure, run_jobs


@dataclass(frozen=True)
class CachedJob:
    key: str
    """`fingerprint.key_of` all that affects the result."""
    compute: Callable[[Path], Archive]
    """Picklable. It is given a file for `Training.checkpoint`, which lasts until the cell is done."""


def run_cells(cells: Iterable[CachedJob], cache: Path, jobs: int | None) -> dict[str, Archive | Failure]:
    """Each cell's result by its key. Only those that `cache` lacks are computed."""
    results: dict[str, Archive | Failure] = {}
    work = {}
    for cell in cells:
        path = cache / "cells" / cell.key
        with suppress(ModelError):
            results[cell.key] = Archive.load(path)
        if cell.key not in results:
            work[cell.key] = partial(_finish, cell, path)
    return results | run_jobs(work, "Training and scoring", jobs)


def _finish(cell: CachedJob, path: Path) -> Archive:
    checkpoint = path.with_suffix(".checkpoint")
    result = cell.compute(checkpoint)
    result.save(path)
    checkpoint.unlink(missing_ok=True)
    return result
