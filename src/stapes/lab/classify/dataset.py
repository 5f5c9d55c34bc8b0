"""Labelled clips and their folds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stapes.arrays import Ints
from stapes.errors import SettingError
from stapes.lab.recordings import Recording, survey
from stapes.tasks.classify.groups import Groupings
from stapes.tasks.classify.labelled import Entry, Labelled, Report
from stapes.tasks.classify.split import make_folds

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    recordings: Sequence[Recording]
    labels: Sequence[str]
    classes: Ints
    """Each clip's index in `labels`."""
    fold_names: Sequence[str]
    folds: Ints
    """Each clip's index in `fold_names`."""
    groupings: Groupings


def own_folds(labelled: Labelled) -> list[str]:
    """The names of the folds: the data's own, or 1 to 5."""
    if not any(entry.fold for entry in labelled.entries):
        return [str(number + 1) for number in range(_FOLDS)]
    for entry in labelled.entries:
        if not entry.fold:
            raise SettingError(f"{entry.path} has no fold, and other files have one")
    return sorted({entry.fold for entry in labelled.entries}, key=lambda name: (len(name), name))


def make_dataset(
    source: Path, labelled: Labelled, seed: int, jobs: int | None, fail: Report, notice: Report
) -> Dataset:
    """Data without folds gets five, with each recording, and each copy of a sound, in one."""
    names = own_folds(labelled)
    usable, problems = survey((entry.path for entry in labelled.entries), jobs)
    for problem in problems:
        fail(problem)
    entries = [entry for entry in labelled.entries if entry.path in usable]
    if labelled.entries[0].fold:
        folds = [names.index(entry.fold) for entry in entries]
        _notice_shared(entries, [entry.recording for entry in entries], "recordings", notice)
        _notice_shared(entries, [usable[entry.path].key for entry in entries], "identical sounds", notice)
    else:
        distinct = list({usable[entry.path].key: entry for entry in entries}.values())
        if len(distinct) < len(entries):
            notice(f"files left out as copies of another: {len(entries) - len(distinct)}")
        entries = distinct
        folds = list(make_folds([e.label for e in entries], [e.recording for e in entries], _FOLDS, seed))
    labels = sorted({entry.label for entry in entries})
    present, indices = np.unique(folds, return_inverse=True)
    if len(labels) < 2 or len(present) < 2:
        raise SettingError(f"{source}: cross-validation needs readable clips of two classes, in two folds")
    return Dataset(
        source.resolve().stem,
        [usable[entry.path] for entry in entries],
        labels,
        np.array([labels.index(entry.label) for entry in entries]),
        [names[at] for at in present],
        indices,
        labelled.groupings,
    )


def _notice_shared(entries: Sequence[Entry], keys: Sequence[str], what: str, notice: Report) -> None:
    folds = defaultdict(set)
    for entry, key in zip(entries, keys, strict=True):
        folds[key].add(entry.fold)
    if shared := sum(len(found) > 1 for found in folds.values()):
        notice(f"the data's own folds are kept, although some {what} lie in more than one: {shared}")
