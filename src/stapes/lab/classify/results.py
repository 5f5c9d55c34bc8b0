"""From each clip's scores to the rows of the tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from stapes.arrays import Bools, Floats, Ints
from stapes.lab.bootstrap import resample_weights, with_interval
from stapes.lab.classify.dataset import Dataset
from stapes.lab.packets import Cost
from stapes.lab.pathways import Pathway
from stapes.lab.tables import Row, write_csv

MEASURES = ("accuracy", "precision", "recall", "f1")


@dataclass(frozen=True, eq=False)
class Trial:
    pathway: Pathway
    cost: Cost
    logits: Floats
    """Each clip's scores, from the network that did not learn its fold."""

    @property
    def named(self) -> Ints:
        named: Ints = self.logits.argmax(axis=1)
        return named


def measures(true: Ints, named: Ints) -> dict[str, float]:
    """Precision, recall and F1 are means over the classes that occur in `true`."""
    means = precision_recall_fscore_support(
        true, named, labels=np.unique(true), average="macro", zero_division=0
    )
    return dict(zip(MEASURES, map(float, [np.mean(true == named), *means[:3]]), strict=True))


def fold_rows(dataset: Dataset, trial: Trial) -> list[dict[str, Any]]:
    rows = []
    for index, name in enumerate(dataset.fold_names):
        chosen = dataset.folds == index
        row = {"codec": trial.pathway.typed, "fold": name, "clips": int(chosen.sum())}
        rows.append(row | measures(dataset.classes[chosen], trial.named[chosen]))
    return rows


def result_rows(
    dataset: Dataset, trials: Sequence[Trial], reference: Pathway, tuned_on: str | None, seed: int
) -> Iterator[dict[str, Any]]:
    """Means over folds with their standard deviations. Accuracy also gets a bootstrap interval."""
    weights = resample_weights(dataset.folds.tolist(), np.random.default_rng(seed))
    weights /= np.bincount(dataset.folds)[dataset.folds] * len(dataset.fold_names)
    resampled = {trial.pathway: weights @ (trial.named == dataset.classes) for trial in trials}
    for trial in trials:
        pathway, folds = trial.pathway, fold_rows(dataset, trial)
        row: dict[str, Any] = {
            "dataset": dataset.name,
            "codec": pathway.typed,
            "description": pathway.description,
        }
        row |= {"clips": len(dataset.classes), "folds": len(folds), **vars(trial.cost)}
        row |= with_interval("accuracy", resampled[pathway])
        for measure in MEASURES:
            values = [fold[measure] for fold in folds]
            row |= {measure: float(np.mean(values)), f"{measure}_sd": float(np.std(values, ddof=1))}
        if reference in resampled:
            row["reference"] = reference.typed
            row |= with_interval("accuracy_difference", resampled[pathway] - resampled[reference])
        if tuned_on in dataset.fold_names:
            by_fold = {fold["fold"]: fold["accuracy"] for fold in folds}
            row["accuracy_tuned_fold"] = by_fold.pop(tuned_on)
            row["accuracy_other_folds"] = float(np.mean(list(by_fold.values())))
        for name, grouping in dataset.groupings.items():
            if len(
                right := _in_right_group(dataset, trial, [grouping.get(label) for label in dataset.labels])
            ):
                row[f"accuracy_{name}"] = float(right.mean())
        yield row


def _in_right_group(dataset: Dataset, trial: Trial, groups: Sequence[str | None]) -> Bools:
    """For the clips of the classes that have a group: whether the best of those classes is in the clip's."""
    covered, names = np.array([group is not None for group in groups]), np.array(groups, str)
    clips = covered[dataset.classes]
    best = np.where(covered, trial.logits[clips], -np.inf).argmax(axis=1)
    right: Bools = names[best] == names[dataset.classes[clips]]
    return right


def write_tables(out: Path, dataset: Dataset, trials: Sequence[Trial], rows: Sequence[Row]) -> None:
    write_csv(out / "results.csv", list(rows[0]) if rows else ["dataset", "codec"], rows)
    folds = [row for trial in trials for row in fold_rows(dataset, trial)]
    write_csv(out / "folds.csv", ["codec", "fold", "clips", *MEASURES], folds)
    predictions = (
        {
            "codec": trial.pathway.typed,
            "file": str(recording.path),
            "fold": dataset.fold_names[fold],
            "label": dataset.labels[true],
            "named": dataset.labels[named],
        }
        for trial in trials
        for recording, fold, true, named in zip(
            dataset.recordings, dataset.folds, dataset.classes, trial.named, strict=True
        )
    )
    write_csv(out / "predictions.csv", ["codec", "file", "fold", "label", "named"], predictions)
