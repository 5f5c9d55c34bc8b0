"""From each clip's scores to the rows of the tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from stapes.lab.classify.dataset import Dataset
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import Cost
from stapes.lab.reporting.bootstrap import resample_weights, with_interval
from stapes.lab.reporting.tables import Row, write_csv
from stapes.util.arrays import Bools, Floats, Ints

MEASURES = ("accuracy", "precision", "recall", "f1")


@dataclass(frozen=True, eq=False)
class ClassificationTrial:
    network: str
    candidate: CodecUnderTest
    learned_from: Sequence[str]
    """The codings that the network heard in training."""
    cost: Cost
    logits: Floats
    """Each test clip's scores, from the network that did not learn its fold."""

    @property
    def named(self) -> Ints:
        named: Ints = self.logits.argmax(axis=1)
        return named


def in_groups(
    dataset: Dataset, trials: Sequence[ClassificationTrial], groups: Mapping[str, str]
) -> tuple[Dataset, list[ClassificationTrial]]:
    """Groups take the place of classes. A group's probability is the sum of its classes'."""
    names, group_of = np.unique([groups[label] for label in dataset.labels], return_inverse=True)

    def summed(logits: Floats) -> Floats:
        return np.stack([np.logaddexp.reduce(logits.T[group_of == at]) for at in range(len(names))], axis=1)

    grouped = replace(dataset, labels=names.tolist(), classes=group_of[dataset.classes])
    return grouped, [replace(trial, logits=summed(trial.logits)) for trial in trials]


def measures(true: Ints, named: Ints) -> dict[str, float]:
    """Precision, recall and F1 are means over the classes that occur in `true`."""
    means = precision_recall_fscore_support(
        true, named, labels=np.unique(true), average="macro", zero_division=0
    )
    return dict(zip(MEASURES, map(float, [np.mean(true == named), *means[:3]]), strict=True))


def fold_rows(dataset: Dataset, trial: ClassificationTrial) -> list[dict[str, Any]]:
    rows = []
    for name in dataset.fold_names:
        chosen = np.array(dataset.folds) == name
        row = {
            "network": trial.network,
            "codec": trial.candidate.typed,
            "fold": name,
            "clips": int(chosen.sum()),
        }
        rows.append(row | measures(dataset.classes[chosen], trial.named[chosen]))
    return rows


def recording_weights(folds: Sequence[str], recordings: Sequence[str], seed: int) -> Floats:
    """Resamples by clips. Whole recordings are drawn within each fold, and every fold weighs alike."""
    units = {unit: at for at, unit in enumerate(dict.fromkeys(zip(folds, recordings, strict=True)))}
    drawn = resample_weights([fold for fold, _ in units], np.random.default_rng(seed))
    weights = drawn[:, [units[unit] for unit in zip(folds, recordings, strict=True)]]
    for name in set(folds):
        chosen = np.array(folds) == name
        weights[:, chosen] /= weights[:, chosen].sum(axis=1, keepdims=True) * len(set(folds))
    return weights


def result_rows(
    dataset: Dataset,
    trials: Sequence[ClassificationTrial],
    reference: CodecUnderTest,
    tuned_on: str | None,
    seed: int,
) -> Iterator[dict[str, Any]]:
    """Means over folds, with their standard deviations if there are several. Accuracies get intervals."""
    weights = recording_weights(dataset.folds, dataset.recordings, seed)
    resampled = {(t.network, t.candidate): weights @ (t.named == dataset.classes) for t in trials}
    majority = float(np.bincount(dataset.classes, weights[0]).max())
    for trial in trials:
        candidate, folds = trial.candidate, fold_rows(dataset, trial)
        row: dict[str, Any] = {
            "dataset": dataset.name,
            "network": trial.network,
            "codec": candidate.typed,
            "description": candidate.description,
            "learned_from": " ".join(trial.learned_from),
        }
        row |= {"clips": len(dataset.classes), "folds": len(folds), **vars(trial.cost), "majority": majority}
        accuracy = resampled[trial.network, candidate]
        row |= with_interval("accuracy", accuracy)
        for measure in MEASURES:
            values = [fold[measure] for fold in folds]
            spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
            row |= {measure: float(np.mean(values)), f"{measure}_sd": spread}
        if (trial.network, reference) in resampled:
            row["reference"] = reference.typed
            row |= with_interval("accuracy_difference", accuracy - resampled[trial.network, reference])
        if tuned_on in dataset.fold_names and len(folds) > 1:
            by_fold = {fold["fold"]: fold["accuracy"] for fold in folds}
            row["accuracy_tuned_fold"] = by_fold.pop(tuned_on)
            row["accuracy_other_folds"] = float(np.mean(list(by_fold.values())))
        for name, grouping in dataset.groupings.items():
            counts, right = _in_right_group(dataset, trial, [grouping.get(label) for label in dataset.labels])
            if counts.any():
                totals = weights @ counts
                row |= with_interval(f"accuracy_{name}", (weights @ right)[totals > 0] / totals[totals > 0])
        yield row


def _in_right_group(
    dataset: Dataset, trial: ClassificationTrial, groups: Sequence[str | None]
) -> tuple[Bools, Bools]:
    """Which clips have a group, and for which of them the best class that has one is in the same."""
    covered, names = np.array([group is not None for group in groups]), np.array(groups, str)
    best = np.where(covered, trial.logits, -np.inf).argmax(axis=1)
    counts = covered[dataset.classes]
    return counts, counts & (names[best] == names[dataset.classes])


def write_tables(
    out: Path, dataset: Dataset, trials: Sequence[ClassificationTrial], rows: Sequence[Row]
) -> None:
    fullest = max(rows, key=len)
    write_csv(out / "results.csv", list(fullest), rows)
    folds = [row for trial in trials for row in fold_rows(dataset, trial)]
    write_csv(out / "folds.csv", ["network", "codec", "fold", "clips", *MEASURES], folds)
    predictions = (
        {
            "network": trial.network,
            "codec": trial.candidate.typed,
            "file": str(clip.path),
            "start": clip.start,
            "fold": fold,
            "label": dataset.labels[true],
            "named": dataset.labels[named],
        }
        for trial in trials
        for clip, fold, true, named in zip(
            dataset.clips, dataset.folds, dataset.classes, trial.named, strict=True
        )
    )
    columns = ["network", "codec", "file", "start", "fold", "label", "named"]
    write_csv(out / "predictions.csv", columns, predictions)
