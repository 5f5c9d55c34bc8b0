"""Runs the quality bench.

from stapes.lab.quality.bench import bench_quality

outcome = bench_quality("recordings", ["opus:6000", "aac:8000"], "out")
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from stapes.errors import SettingError
from stapes.lab.bench_run import BenchRun, require_lists
from stapes.lab.harness.codec_under_test import (
    CodecUnderTest,
    tell_of_learned_files,
)
from stapes.lab.harness.recordings import Recording, survey
from stapes.lab.harness.result_cache import run_cached
from stapes.lab.harness.runner import Failure
from stapes.lab.quality.job import Measuring
from stapes.lab.quality.metrics import Quality
from stapes.lab.quality.report import write_quality_report
from stapes.lab.quality.results import Groups, Measures, Results
from stapes.signal.reading import AUDIO_SUFFIXES
from stapes.signal.reading.folders import find_files
from stapes.signal.rungs import DEAD_DB, Digest, Spectrogram, Tags
from stapes.tasks.classify.datasets.selection import ALL, select_groups

_CLIPS_A_JOB = 16


def bench_quality(
    folder: str | Path,
    codecs: Sequence[str],
    out: str | Path,
    *,
    classes: Sequence[str] = (),
    folds: Sequence[str] = (),
    weights: Sequence[str | Path] = (),
    reference: str | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> BenchRun:
    """Measure each codec's sound against the original, and write the tables and the report to `out`.

    With `classes` or `folds`, `folder` holds labelled recordings. Each of `classes`, a class or a group of
    them, gets rows of its own.
    """
    require_lists(codecs=codecs, classes=classes, folds=folds, weights=weights)
    run = BenchRun(codecs, out, weights, reference, channel, jobs, tell)
    folder, candidates = Path(folder), run.candidates
    for candidate in candidates:
        if candidate.codec.rung is Digest:
            raise SettingError(f"{candidate.typed} decodes to a digest, which holds no sound to measure")
        if candidate.codec.rung is Tags:
            raise SettingError(f"{candidate.typed} decodes to tags, which hold no sound to measure")
        if candidate.codec.rung is Spectrogram:
            run.notice(f"{candidate.typed} keeps no phase, so its PSNR and SSIM say little: read its PESQ")
    paths = _paths(folder, classes, folds, run)
    cache = run.cache

    groups = _usable(paths, run)
    clips = list(dict.fromkeys(clip for members in groups.values() for clip in members))
    tell_of_learned_files(candidates, [clip.path for clip in clips], run.notice)
    measured = dict(_measured(clips, run)) if clips else {}
    trials = {candidate: measured[candidate] for candidate in candidates if candidate in measured}
    if not trials or None not in measured:
        return run.without_results()
    results = Results(groups, trials, measured[None], cache)
    run.rows, run.controls = list(results.rows(run.reference)), list(results.controls())
    results.write_tables(run.out, run.rows, run.controls)
    write_quality_report(results, run)
    return run


def _paths(
    folder: Path, classes: Sequence[str], folds: Sequence[str], run: BenchRun
) -> dict[str, list[Path]]:
    if classes or folds:
        return select_groups(folder, classes, folds, run.fail)
    if not folder.is_dir():
        raise SettingError(f"{folder} is not a folder")
    if not (paths := find_files(folder, AUDIO_SUFFIXES, lambda error: run.fail(str(error)))):
        raise SettingError(f"{folder}: the folder holds no recording")
    return {ALL: paths}


def _usable(paths: Mapping[str, Sequence[Path]], run: BenchRun) -> Groups:
    found = survey((path for members in paths.values() for path in members), run.channel, run.jobs, run.fail)
    audible = {path: clip for path, clip in found.items() if clip.level >= DEAD_DB}
    if len(audible) < len(found):
        run.notice(f"files left out as silent: {len(found) - len(audible)}")
    groups = {name: [audible[path] for path in members if path in audible] for name, members in paths.items()}
    return {name: clips for name, clips in groups.items() if clips}


def _measured(clips: Sequence[Recording], run: BenchRun) -> Iterator[tuple[CodecUnderTest | None, Measures]]:
    """The control, and each candidate that copes with every clip: rows compare only on the same clips."""
    candidates, cache, jobs = run.candidates, run.cache, run.jobs
    failed = {
        candidate: f"cannot code every clip, such as {clip.path}: {why.message}"
        for (candidate, clip), why in cache.fill(candidates, clips, jobs).items()
    }
    for candidate, why in failed.items():
        run.fail(f"{candidate.typed}: {why}")
    batches = [clips[at : at + _CLIPS_A_JOB] for at in range(0, len(clips), _CLIPS_A_JOB)]
    cached_jobs = {
        each: [Measuring(cache, each, batch).job() for batch in batches]
        for each in (None, *candidates)
        if each not in failed
    }
    done = run_cached((job for some in cached_jobs.values() for job in some), cache.folder, jobs)
    for each, some in cached_jobs.items():
        rows: list[Quality] = []
        for job in some:
            if isinstance(result := done[job.key], Failure):
                run.fail(f"{each.typed if each else 'the control'}: {result.message}")
                break
            rows += map(Quality._make, result.arrays["measures"].tolist())
        else:
            yield each, dict(zip(clips, rows, strict=True))
