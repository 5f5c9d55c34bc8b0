"""Runs the detection bench.

from stapes.lab.detect.bench import bench_detect

outcome = bench_detect(["dev_data"], ["raw", "opus:6000", "digest:51"], "out")
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from stapes.errors import SettingError
from stapes.lab.bench_run import BenchRun, require_lists
from stapes.lab.detect.controls import control_rows
from stapes.lab.detect.datasets import Dataset, make_dataset
from stapes.lab.detect.job import detection_job
from stapes.lab.detect.layouts import find_machines
from stapes.lab.detect.measures import decide, measure
from stapes.lab.detect.report import write_detection_report
from stapes.lab.detect.results import DetectionTrial, remove_earlier_outputs, result_rows, write_tables
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.recordings import survey
from stapes.lab.harness.result_cache import CachedJob, run_cached
from stapes.lab.harness.runner import Failure, check_device
from stapes.nn.training import Training
from stapes.tasks.detect.base import DEFAULT_DETECTOR, Detector, detector_class
from stapes.util.extras import require_extra

_Pair = tuple[CodecUnderTest, type[Detector[Any]]]


def bench_detect(
    folders: Sequence[str | Path],
    codecs: Sequence[str],
    out: str | Path,
    *,
    detectors: Sequence[str] = (DEFAULT_DETECTOR,),
    weights: Sequence[str | Path] = (),
    reference: str | None = None,
    training: Training | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> BenchRun:
    """Train each detector through each codec on each machine, and write the tables and the report to `out`.

    Work runs on the active joblib backend, `jobs` at once. `tell` hears each problem and notice as it arises.
    """
    require_lists(folders=folders, codecs=codecs, detectors=detectors, weights=weights)
    run = BenchRun(codecs, out, weights, reference, channel, jobs, tell)
    training, candidates, fail, notice = training or Training(), run.candidates, run.fail, run.notice
    pairs = _pairs(candidates, detectors, notice)
    if neural := [detector.name for _, detector in pairs if detector.neural]:
        require_extra("train", f"the {neural[0]} detector")
        check_device(training.device, jobs)
    machines = find_machines([Path(folder) for folder in folders], fail)
    cache = run.cache

    usable = survey(
        (entry.path for each in machines for entry in each.train + each.test), run.channel, jobs, fail
    )
    datasets = [dataset for each in machines if (dataset := make_dataset(each, usable, fail)).sections]
    for dataset in datasets:
        if unlabelled := sum(entry.faulty is None for part in dataset.sections for entry in part.entries):
            notice(
                f"{dataset.name}: {unlabelled} of {len(dataset.test)} test clips are named neither normal "
                "nor anomaly, so they are scored but count in no measure"
            )

    trials = list(_trials(datasets, pairs, training, run))
    if not trials:
        return run.without_results()
    remove_earlier_outputs(run.out)
    run.rows = result_rows(trials, run.reference, training)
    run.controls = [row for dataset in datasets for row in control_rows(dataset, training.seed)]
    write_tables(run.out, trials, run.rows, run.controls)
    write_detection_report(run.out, trials, run.rows, run.controls, run.remarks, cache)
    return run


def _pairs(
    candidates: Sequence[CodecUnderTest], names: Sequence[str], notice: Callable[[str], None]
) -> list[_Pair]:
    detectors = [detector_class(name) for name in dict.fromkeys(name.strip().lower() for name in names)]
    pairs, skipped = [], []
    for detector in detectors:
        for candidate in candidates:
            if detector.accepts(candidate.codec):
                pairs.append((candidate, detector))
            else:
                skipped.append(f"the {detector.name} detector needs more than {candidate.typed} delivers")
    if not pairs:
        raise SettingError(f"nothing to run: {'; '.join(skipped) or 'no detector is named'}")
    for reason in skipped:
        notice(f"skipped: {reason}")
    return pairs


def _trials(
    datasets: Sequence[Dataset],
    pairs: Sequence[_Pair],
    training: Training,
    run: BenchRun,
) -> Iterator[DetectionTrial]:
    cache, jobs, fail = run.cache, run.jobs, run.fail
    candidates = list(dict.fromkeys(candidate for candidate, _ in pairs))
    uncoded = cache.fill(candidates, [clip for dataset in datasets for clip in dataset.recordings], jobs)
    planned: dict[tuple[Dataset, CodecUnderTest, type[Detector[Any]]], list[CachedJob]] = {}
    for dataset in datasets:
        clips = dataset.recordings
        refused = {each: [clip for clip in clips if (each, clip) in uncoded] for each in candidates}
        for candidate, lost in refused.items():
            if lost:
                fail(
                    f"{dataset.name}, {candidate.typed}: cannot code {len(lost)} of {len(clips)} clips, "
                    f"such as {lost[0].path}: {uncoded[candidate, lost[0]].message}"
                )
        for candidate, detector in pairs:
            if not refused[candidate]:
                planned[dataset, candidate, detector] = [
                    detection_job(part, candidate, detector, training, cache) for part in dataset.sections
                ]

    results = run_cached((job for cached_jobs in planned.values() for job in cached_jobs), cache.folder, jobs)
    for (dataset, candidate, detector), cached_jobs in planned.items():
        verdicts = []
        for section, job in zip(dataset.sections, cached_jobs, strict=True):
            result = results[job.key]
            if isinstance(result, Failure):
                where = f"{dataset.name} {section.name}".rstrip()
                fail(f"{where}, {candidate.typed}, {detector.name}: {result.message}")
            else:
                verdicts.append(decide(section, detector, result, training.seed))
        if len(verdicts) == len(cached_jobs):
            cost = cache.cost(candidate, dataset.test)
            measures = measure(dataset, verdicts, training.seed)
            yield DetectionTrial(dataset, candidate, detector.name, cost, verdicts, measures)
