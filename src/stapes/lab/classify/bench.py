"""Runs the classification bench.

from stapes.lab.classify.bench import bench_classify

outcome = bench_classify("ESC-50", ["raw", "opus:6000", "mel:400"], "out")
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from stapes.codecs.registry import split_spec
from stapes.errors import SettingError
from stapes.lab.bench_run import BenchRun, require_lists
from stapes.lab.classify.clips import usable_clips
from stapes.lab.classify.dataset import for_task, make_dataset, own_folds
from stapes.lab.classify.report import write_classification_report
from stapes.lab.classify.results import in_groups, result_rows, write_tables
from stapes.lab.classify.trials import Pair, run_trials, training_codecs_for
from stapes.lab.harness.codec_under_test import (
    CodecUnderTest,
    tell_of_learned_files,
)
from stapes.nn.training import Training
from stapes.tasks.classify.base import DEFAULT_NETWORK, HEAD, make_network
from stapes.tasks.classify.datasets.discovery import Report, find_labelled
from stapes.util.extras import require_extra


def bench_classify(
    labelled: str | Path,
    codecs: Sequence[str],
    out: str | Path,
    *,
    networks: Sequence[str] | None = None,
    weights: Sequence[str | Path] = (),
    reference: str | None = None,
    task: str | None = None,
    derived: bool = False,
    test_folds: Sequence[str] = (),
    tuned_on: str | None = None,
    pooled: bool = False,
    training: Training | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> BenchRun:
    """Cross-validate classifiers through each codec, and write the tables and the report to `out`.

    `task` names a grouping of the labels, whose groups are learned in their place, or are `derived` from
    learned classes. `test_folds` are the folds to score, by default all. `tuned_on` names a fold on which
    settings were explored, to be reported apart from the others. With `pooled`, one network learns from all
    the given settings of a codec. By default the network is the head for `tags`, and else the backbone.
    """
    require_lists(codecs=codecs, networks=networks, weights=weights, test_folds=test_folds)
    if networks is None:
        networks = [HEAD if split_spec(spec)[0] == "tags" else DEFAULT_NETWORK for spec in codecs]
    if set(networks) - {HEAD}:
        require_extra("train", "the classification bench")
    run = BenchRun(codecs, out, weights, reference, channel, jobs, tell)
    training, candidates, fail, notice = training or Training(), run.candidates, run.fail, run.notice
    everything = find_labelled(Path(labelled), fail).on_channel(run.channel)
    found = for_task(everything, task, notice, derived)
    folds = own_folds(found)
    _check_folds([*test_folds, *([] if tuned_on is None else [tuned_on])], folds)
    pairs = _pairs(networks, candidates, notice)
    cache = run.cache

    clips = usable_clips(found.entries, cache.folder, jobs, fail, notice)
    dataset = make_dataset(Path(labelled), clips, found.groupings, training.seed, notice)
    _check_folds(test_folds, dataset.fold_names)
    groups = everything.groupings[task] if task and derived else None
    if groups and len({groups[label] for label in dataset.labels}) < 2:
        raise SettingError(f"{labelled}: the task {task!r} needs readable clips of two groups")
    tested = dataset.within(test_folds or dataset.fold_names)
    tell_of_learned_files(candidates, [clip.path for clip in tested.clips], notice)
    training_codecs = {
        candidate: training_codecs_for(candidate, candidates if pooled else []) for candidate in candidates
    }
    trials = run_trials(dataset, tested, pairs, training_codecs, cache, training, jobs, fail)
    if not trials:
        return run.without_results()
    if groups:
        tested, trials = in_groups(tested, trials, groups)
    settings = {
        "task": task or "classes",
        "derived": derived,
        "preset": training.preset,
        "seed": training.seed,
    }
    run.rows = [row | settings for row in result_rows(tested, trials, run.reference, tuned_on, training.seed)]
    write_tables(run.out, tested, trials, run.rows)
    write_classification_report(run.out, tested, trials, run.rows, run.remarks, cache)
    return run


def _check_folds(wanted: Sequence[str], folds: Sequence[str]) -> None:
    for name in wanted:
        if name not in folds:
            raise SettingError(f"no fold is called {name!r}; there are {', '.join(folds)}")


def _pairs(names: Sequence[str], candidates: Sequence[CodecUnderTest], notice: Report) -> list[Pair]:
    """Each network with each codec that it can hear. Every network and every codec must have a partner."""
    if not names:
        raise SettingError("name at least one network")
    networks = [make_network(name) for name in dict.fromkeys(names)]
    codecs = {candidate.name: candidate.codec for candidate in candidates}
    refused = {}
    for network in networks:
        for name, codec in codecs.items():
            try:
                network.prepare(codec)
            except SettingError as error:
                refused[network, name] = error
    for (network, name), refusal in refused.items():
        if all((network, each) in refused for each in codecs) or all((n, name) in refused for n in networks):
            raise refusal
    for network, name in refused:
        notice(f"{network.name} cannot hear {name}, so that pair has no row")
    return [
        (n, candidate) for n in networks for candidate in candidates if (n, candidate.name) not in refused
    ]
