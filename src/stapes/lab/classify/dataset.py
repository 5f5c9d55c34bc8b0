"""Labelled clips and their folds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stapes.errors import SettingError
from stapes.lab.classify.clips import BenchClip
from stapes.tasks.classify.datasets.discovery import Entry, Labelled, Report
from stapes.tasks.classify.datasets.groups import Groupings
from stapes.tasks.classify.datasets.split import make_folds
from stapes.util.arrays import Ints

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    clips: Sequence[BenchClip]
    recordings: Sequence[str]
    """For each clip, the same text as for all others of its recording."""
    labels: Sequence[str]
    classes: Ints
    """Each clip's index in `labels`."""
    folds: Sequence[str]
    """Each clip's fold."""
    groupings: Groupings

    @property
    def fold_names(self) -> list[str]:
        return _in_order(self.folds)

    def within(self, folds: Sequence[str]) -> "Dataset":
        """The clips of these folds."""
        chosen = [at for at, fold in enumerate(self.folds) if fold in folds]
        return replace(
            self,
            clips=[self.clips[at] for at in chosen],
            recordings=[self.recordings[at] for at in chosen],
            classes=self.classes[chosen],
            folds=[self.folds[at] for at in chosen],
        )


def for_task(labelled: Labelled, task: str | None, notice: Report, derived: bool = False) -> Labelled:
    """A task names a grouping. Files outside it are left out.

    Its groups become the classes, unless they are to be `derived` from the classes afterwards.
    """
    if task is None:
        if derived:
            raise SettingError("--derived needs a --task, whose groups it derives")
        return labelled
    if task not in labelled.groupings:
        known = ", ".join(labelled.groupings) or "none"
        raise SettingError(f"these labels have no grouping called {task!r} to be the task; they have {known}")
    groups = labelled.groupings[task]
    entries = [entry for entry in labelled.entries if entry.label in groups]
    if outside := len(labelled.entries) - len(entries):
        notice(f"files left out as their class has no group in the task: {outside}")
    return Labelled(entries if derived else [replace(e, label=groups[e.label]) for e in entries], {})


def own_folds(labelled: Labelled) -> list[str]:
    """The names of the folds: the data's own, or 1 to 5."""
    if not any(entry.fold for entry in labelled.entries):
        return [str(number + 1) for number in range(_FOLDS)]
    for entry in labelled.entries:
        if not entry.fold:
            raise SettingError(f"{entry.path} has no fold, and other files have one")
    return _in_order([entry.fold for entry in labelled.entries])


def make_dataset(
    source: Path, found: Sequence[tuple[Entry, BenchClip]], groupings: Groupings, seed: int, notice: Report
) -> Dataset:
    """Data without folds gets five, with each recording in one."""
    named = [entry.label for entry, _ in found]
    recordings = [entry.recording for entry, _ in found]
    folds = [entry.fold for entry, _ in found]
    if not any(folds):
        folds = [str(fold + 1) for fold in make_folds(named, recordings, _FOLDS, seed)]
    labels = sorted(set(named))
    if len(labels) < 2 or len(set(folds)) < 2:
        raise SettingError(f"{source}: cross-validation needs readable clips of two classes, in two folds")
    folds_of = defaultdict(set)
    for recording, fold in zip(recordings, folds, strict=True):
        folds_of[recording].add(fold)
    if shared := sum(len(some) > 1 for some in folds_of.values()):
        notice(f"the data's own folds are kept, although some recordings lie in more than one: {shared}")
    classes = np.array([labels.index(label) for label in named])
    clips = [clip for _, clip in found]
    return Dataset(source.resolve().stem, clips, recordings, labels, classes, folds, groupings)


def _in_order(folds: Sequence[str]) -> list[str]:
    return sorted(set(folds), key=lambda name: (len(name), name))
