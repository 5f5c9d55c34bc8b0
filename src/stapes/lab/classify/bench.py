"""Runs the classification bench.

from stapes.lab.classify.bench import bench_classify

outcome = bench_classify("ESC-50", ["raw", "opus:6000", "mel:400"], "out")
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.errors import SettingError
from stapes.extras import require_extra
from stapes.lab.cells import Cell, run_cells
from stapes.lab.classify.cell import Hearing, Learning, Scoring
from stapes.lab.classify.dataset import Dataset, make_dataset, own_folds
from stapes.lab.classify.report import write_classification_report
from stapes.lab.classify.results import Trial, result_rows, write_tables
from stapes.lab.fingerprint import code_of, key_of
from stapes.lab.outcome import Outcome
from stapes.lab.packets import PacketCache
from stapes.lab.pathways import Pathway, choose_reference, make_pathways
from stapes.lab.runner import Failure
from stapes.nn.training import Training
from stapes.tasks.classify.labelled import Report, find_labelled
from stapes.tasks.classify.networks import DEFAULT_NETWORK, make_network, training_shares


def bench_classify(
    labelled: str | Path,
    codecs: Sequence[str],
    out: str | Path,
    *,
    network: str = DEFAULT_NETWORK,
    weights: Sequence[str | Path] = (),
    reference: str | None = None,
    tuned_on: str | None = None,
    training: Training | None = None,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> Outcome:
    """Cross-validate a classifier through each codec, and write the tables and the report to `out`.

    `tuned_on` names a fold on which settings were explored, to be reported apart from the others.
    """
    if any(isinstance(given, str | Path) for given in (codecs, weights)):
        raise SettingError("codecs and weights are each a list")
    require_extra("train", "the classification bench")
    outcome, out, training = Outcome(tell), Path(out).resolve(), training or Training()
    fail, notice = outcome.fail, outcome.notice

    pathways = make_pathways(codecs, [Path(file) for file in weights])
    compared_with = choose_reference(pathways, reference)
    found = find_labelled(Path(labelled), fail)
    if tuned_on is not None and tuned_on not in own_folds(found):
        raise SettingError(f"no fold is called {tuned_on!r}; there are {', '.join(own_folds(found))}")
    chosen = make_network(str(Path(network).resolve()) if Path(network).is_dir() else network)
    for pathway in {pathway.name: pathway for pathway in pathways}.values():
        chosen.prepare(pathway.codec)
    cache = PacketCache.inside(out)

    dataset = make_dataset(Path(labelled), found, training.seed, jobs, fail, notice)
    hearing = Hearing(chosen, code_of(type(chosen)).key, cache)
    trials = list(_trials(dataset, pathways, hearing, training, jobs, fail))
    if not trials:  # Earlier results are worth more than empty tables.
        fail("no cell has a result, so nothing is written")
        return outcome
    settings = {"network": Path(network).name, "preset": training.preset, "seed": training.seed}
    outcome.rows = [
        row | settings for row in result_rows(dataset, trials, compared_with, tuned_on, training.seed)
    ]
    write_tables(out, dataset, trials, outcome.rows)
    write_classification_report(out, dataset, trials, outcome.rows, outcome.problems + outcome.notices, cache)
    return outcome


def _trials(
    dataset: Dataset,
    pathways: Sequence[Pathway],
    hearing: Hearing,
    training: Training,
    jobs: int | None,
    fail: Report,
) -> Iterator[Trial]:
    cache, clips, folds = hearing.cache, dataset.recordings, range(len(dataset.fold_names))
    lessons = {pathway: _training_pathways(pathway) for pathway in pathways}
    uncoded = cache.fill([*pathways, *(each for some in lessons.values() for each in some)], clips, jobs)
    for pathway in pathways:
        if lost := [
            (clip, why) for (each, clip), why in uncoded.items() if each in (pathway, *lessons[pathway])
        ]:
            fail(f"{pathway.typed}: cannot code every clip, such as {lost[0][0].path}: {lost[0][1].message}")
            del lessons[pathway]

    network_key = _network_key(hearing.network.name)
    learning: dict[tuple[Pathway, int], Cell] = {}
    for pathway, lesson in lessons.items():
        for fold in folds:
            train = np.flatnonzero(dataset.folds != fold).tolist()
            job = Learning(
                hearing,
                lesson,
                [clips[at] for at in train],
                dataset.classes[train],
                len(dataset.labels),
                training,
            )
            learning[pathway, fold] = job.cell(network_key)

    def done(cells: dict[tuple[Pathway, int], Cell]) -> Iterator[tuple[Pathway, int, Archive]]:
        results = run_cells({cell.key: cell for cell in cells.values()}.values(), cache.folder, jobs)
        for (pathway, fold), cell in cells.items():
            if isinstance(result := results[cell.key], Failure):
                fail(f"{pathway.typed}, fold {dataset.fold_names[fold]}: {result.message}")
            else:
                yield pathway, fold, result

    tests = [np.flatnonzero(dataset.folds == fold).tolist() for fold in folds]
    scoring = {
        (pathway, fold): Scoring(hearing, learned, pathway, [clips[at] for at in tests[fold]]).cell()
        for pathway, fold, learned in done(learning)
    }
    logits = {pathway: np.full((len(clips), len(dataset.labels)), np.nan) for pathway in lessons}
    for pathway, fold, scored in done(scoring):
        logits[pathway][tests[fold]] = scored.arrays["logits"]
    for pathway, scores in logits.items():
        if not np.isnan(scores).any():
            yield Trial(pathway, cache.cost(pathway, clips), scores)


def _training_pathways(pathway: Pathway) -> list[Pathway]:
    """Each as often as the network is to hear it."""
    shares = training_shares(pathway.spec)
    pathways = [pathway] if len(shares) == 1 else make_pathways(list(shares))
    return [each for each in pathways for _ in range(shares[each.spec])]


def _network_key(name: str) -> str:
    """A folder counts by its files' content, so that new weights in an old place are not mistaken."""
    if not Path(name).is_dir():
        return name
    digests = {}
    for path in filter(Path.is_file, Path(name).iterdir()):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return key_of(digests)
