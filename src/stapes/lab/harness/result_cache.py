"""Jobs, the units of an experiment. Each is computed once and kept, so that a killed run resumes."""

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
    """`cache_keys.key_of` all that affects the result."""
    compute: Callable[[Path], Archive]
    """Picklable. It is given a file for `Training.checkpoint`, which lasts until the job is done."""


def run_cached(
    cached_jobs: Iterable[CachedJob], cache: Path, jobs: int | None
) -> dict[str, Archive | Failure]:
    """Each job's result by its key. Only those that `cache` lacks are computed."""
    results: dict[str, Archive | Failure] = {}
    work = {}
    for job in cached_jobs:
        path = cache / "cells" / job.key
        with suppress(ModelError):
            results[job.key] = Archive.load(path)
        if job.key not in results:
            work[job.key] = partial(_finish, job, path)
    return results | run_jobs(work, "Training and scoring", jobs)


def _finish(job: CachedJob, path: Path) -> Archive:
    checkpoint = path.with_suffix(".checkpoint")
    result = job.compute(checkpoint)
    result.save(path)
    checkpoint.unlink(missing_ok=True)
    return result
