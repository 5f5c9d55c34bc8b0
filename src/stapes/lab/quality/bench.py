"""Runs the quality bench.

from stapes.lab.quality.bench import bench_quality

outcome = bench_quality("recordings", ["opus:6000", "aac:8000"], "out")
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from stapes.errors import SettingError
from stapes.lab.bench_run import Outcome
from stapes.lab.harness.codec_under_test import (
    CodecUnderTest,
    choose_reference,
    make_pathways,
    tell_of_learned_files,
)
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording, survey
from stapes.lab.harness.result_cache import run_cells
from stapes.lab.harness.runner import Failure
from stapes.lab.quality.job import Measuring
from stapes.lab.quality.metrics import Quality
from stapes.lab.quality.report import write_quality_report
from stapes.lab.quality.results import Groups, Measures, Results
from stapes.signal.reading import AUDIO_SUFFIXES
from stapes.signal.reading.folders import find_files
from stapes.signal.rungs import DEAD_DB, Digest, Spectrogram, Tags
from stapes.tasks.classify.datasets.selection import ALL, select_groups

_CLIPS_A_CELL = 16


def bench_quality(
    folder: str | Path,
    codecs: Sequence[str],
    out: str | Path,
    *,
    classes: Sequence[str] = (),
    folds: Sequence[str] = (),
    weights: Sequence[str | Path] = (),
    reference: str | None = None,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> Outcome:
    """Measure each codec's sound against the original, and write the tables and the report to `out`.

    With `classes` or `folds`, `folder` holds labelled recordings. Each of `classes`, a class or a group of
    them, gets rows of its own.
    """
    if any(isinstance(given, str | Path) for given in (codecs, classes, folds, weights)):
        raise SettingError("codecs, classes, folds and weights are each a list")
    outcome, folder, out = Outcome(tell), Path(folder), Path(out).resolve()
    pathways = make_pathways(codecs, [Path(file) for file in weights])
    compared_with = choose_reference(pathways, reference)
    for pathway in pathways:
        if pathway.codec.rung is Digest:
            raise SettingError(f"{pathway.typed} decodes to a digest, which holds no sound to measure")
        if pathway.codec.rung is Tags:
            raise SettingError(f"{pathway.typed} decodes to tags, which hold no sound to measure")
        if pathway.codec.rung is Spectrogram:
            outcome.notice(f"{pathway.typed} keeps no phase, so its PSNR and SSIM say little: read its PESQ")
    paths = _paths(folder, classes, folds, outcome)
    cache = PacketCache.inside(out)

    groups = _usable(paths, jobs, outcome)
    clips = list(dict.fromkeys(clip for members in groups.values() for clip in members))
    tell_of_learned_files(pathways, [clip.path for clip in clips], outcome.notice)
    measured = dict(_measured(pathways, clips, cache, jobs, outcome)) if clips else {}
    trials = {pathway: measured[pathway] for pathway in pathways if pathway in measured}
    if not trials or None not in measured:  # Earlier results are worth more than empty tables.
        outcome.fail("no codec has a result, so nothing is written")
        return outcome
    results = Results(groups, trials, measured[None], cache)
    outcome.rows, outcome.controls = list(results.rows(compared_with)), list(results.controls())
    results.write_tables(out, outcome.rows, outcome.controls)
    write_quality_report(out, results, outcome)
    return outcome


def _paths(
    folder: Path, classes: Sequence[str], folds: Sequence[str], outcome: Outcome
) -> dict[str, list[Path]]:
    if classes or folds:
        return select_groups(folder, classes, folds, outcome.fail)
    if not folder.is_dir():
        raise SettingError(f"{folder} is not a folder")
    if not (paths := find_files(folder, AUDIO_SUFFIXES, lambda error: outcome.fail(str(error)))):
        raise SettingError(f"{folder}: the folder holds no recording")
    return {ALL: paths}


def _usable(paths: Mapping[str, Sequence[Path]], jobs: int | None, outcome: Outcome) -> Groups:
    found, problems = survey((path for members in paths.values() for path in members), jobs)
    for problem in problems:
        outcome.fail(problem)
    audible = {path: clip for path, clip in found.items() if clip.level >= DEAD_DB}
    if len(audible) < len(found):
        outcome.notice(f"files left out as silent: {len(found) - len(audible)}")
    groups = {name: [audible[path] for path in members if path in audible] for name, members in paths.items()}
    return {name: clips for name, clips in groups.items() if clips}


def _measured(
    pathways: Sequence[CodecUnderTest],
    clips: Sequence[Recording],
    cache: PacketCache,
    jobs: int | None,
    outcome: Outcome,
) -> Iterator[tuple[CodecUnderTest | None, Measures]]:
    """The control, and each pathway that copes with every clip: rows compare only on the same clips."""
    failed = {
        pathway: f"cannot code every clip, such as {clip.path}: {why.message}"
        for (pathway, clip), why in cache.fill(pathways, clips, jobs).items()
    }
    for pathway, why in failed.items():
        outcome.fail(f"{pathway.typed}: {why}")
    batches = [clips[at : at + _CLIPS_A_CELL] for at in range(0, len(clips), _CLIPS_A_CELL)]
    cells = {
        each: [Measuring(cache, each, batch).cell() for batch in batches]
        for each in (None, *pathways)
        if each not in failed
    }
    done = run_cells((cell for some in cells.values() for cell in some), cache.folder, jobs)
    for each, some in cells.items():
        rows: list[Quality] = []
        for cell in some:
            if isinstance(result := done[cell.key], Failure):
                outcome.fail(f"{each.typed if each else 'the control'}: {result.message}")
                break
            rows += map(Quality._make, result.arrays["measures"].tolist())
        else:
            yield each, dict(zip(clips, rows, strict=True))
