"""Choosing among labelled recordings by class, group and fold. This module needs no extra."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from stapes.errors import SettingError
from stapes.tasks.classify.datasets.discovery import Report, find_labelled

ALL = "all"


def select_groups(
    source: Path, classes: Sequence[str], folds: Sequence[str], fail: Report
) -> dict[str, list[Path]]:
    """The files of each of these classes or groups, in these folds. Where none is named, all are taken."""
    found = find_labelled(source, fail)
    entries = found.entries
    if folds:
        wanted = _matched(source, "fold", folds, {entry.fold for entry in entries if entry.fold})
        entries = [entry for entry in entries if entry.fold in wanted]
    if not classes:
        return {ALL: [entry.path for entry in entries]}
    members = defaultdict(set, {entry.label: {entry.label} for entry in found.entries})
    for grouping in found.groupings.values():
        for label, group in grouping.items():
            members[group].add(label)
    groups = {}
    for name in _matched(source, "class or group", classes, members):
        groups[name] = [entry.path for entry in entries if entry.label in members[name]]
        if not groups[name]:
            raise SettingError(f"{source}: no recording of {name!r} lies in these folds")
    return groups


def _matched(source: Path, what: str, typed: Sequence[str], known: Collection[str]) -> list[str]:
    """Case, and _ for a space, do not matter."""

    def key(name: str) -> str:
        return name.replace("_", " ").strip().casefold()

    keys = set(map(key, known))
    for name in typed:
        if key(name) not in keys:
            raise SettingError(
                f"{source}: no {what} is called {name!r}; there are {', '.join(sorted(known)) or 'none'}"
            )
    return [name for given in typed for name in sorted(known) if key(name) == key(given)]
