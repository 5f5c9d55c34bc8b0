"""Labelled recordings: a folder a class, ESC-50, UrbanSound8K, or a CSV of files and labels."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath

from stapes.codecs.files.records import INPUT_SUFFIXES
from stapes.errors import SettingError
from stapes.signal.reading.folders import find_files
from stapes.tasks.classify.datasets.groups import Groupings, esc50_groupings
from stapes.tasks.classify.datasets.label_csv import read_sheet
from stapes.util.sheets import tidy

MAX_FILES = 200_000
MAX_CLASSES = 1_000

Report = Callable[[str], None]

_PUBLISHED_SHEETS = ("meta/esc50.csv", "metadata/UrbanSound8K.csv")
_SPLIT_NAME = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|fold[ _-]?\d+", re.IGNORECASE)
_FREESOUND_PIECE = re.compile(r"\d-(\d+)-[A-Z]-\d+|(\d{3,})-\d-\d+-\d+")  # ESC-50's and UrbanSound8K's names.
_NUMBERED_PIECE = re.compile(
    r"(?:(.+?)[ _.(-]+)?(?:part|piece|seg|segment|chunk|slice)[ _.-]*\d+(?: ?of ?\d+)?\)?", re.IGNORECASE
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str
    recording: str
    """The same for all files that were cut from one recording."""
    fold: str = ""
    group: str = ""
    channel: int | None = None
    """The one channel to hear. By default all are mixed."""


@dataclass(frozen=True)
class Labelled:
    entries: Sequence[Entry]
    groupings: Groupings

    def on_channel(self, channel: int | None) -> "Labelled":
        return replace(self, entries=[replace(entry, channel=channel) for entry in self.entries])


def find_labelled(source: Path, fail: Report) -> Labelled:
    """What `source` lists. A file that is missing or has no label goes to `fail`, and is left out."""
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
        found = _from_sheet(source, fail)
    elif sheet := _published_sheet(source):
        found = _from_sheet(sheet, fail)
    else:
        found = _from_folders(source, fail)
    entries = _each_once(_one_spelling(list(found)), fail)
    labels = {entry.label for entry in entries}
    if len(labels) < 2:
        raise SettingError(
            f"{source}: found {len(entries)} labelled files of {len(labels)} classes. Give a folder with a "
            "folder for each of two or more classes, or a CSV of files and labels"
        )
    if len(entries) > MAX_FILES or len(labels) > MAX_CLASSES:
        raise SettingError(
            f"{source}: {len(entries):,} files of {len(labels):,} classes; "
            f"the limits are {MAX_FILES:,} and {MAX_CLASSES:,}"
        )
    return Labelled(entries, {**esc50_groupings(labels), **_own_groups(source, entries)})


def _published_sheet(folder: Path) -> Path | None:
    """The data set's own sheet, also where `folder` holds nothing but the unpacked download."""
    children = [
        child for child in folder.iterdir() if child.is_dir() and not child.name.startswith((".", "__"))
    ]
    roots = [folder, *children] if len(children) == 1 else [folder]
    return next(
        (root / name for root in roots for name in _PUBLISHED_SHEETS if (root / name).is_file()), None
    )


def _from_folders(root: Path, fail: Report) -> Iterator[Entry]:
    paths = find_files(root, INPUT_SUFFIXES, lambda error: fail(str(error)))
    inside = {path: path.relative_to(root).parts for path in paths}
    classes = {parts[0] for parts in inside.values() if len(parts) > 1}
    if classes and sum(bool(_SPLIT_NAME.fullmatch(name)) for name in classes) >= min(2, len(classes)):
        raise SettingError(
            f"{root}: its folders ({', '.join(sorted(classes))}) are splits, not classes: "
            "give the one that holds a folder a class, or a CSV of files and labels"
        )
    for sheet in sorted(path for path in root.iterdir() if path.suffix.lower() == ".csv"):
        if _is_label_sheet(sheet):
            raise SettingError(
                f"{sheet} lists labels, and so might the folders beside it: give that file, or move it away"
            )
    for child in sorted(root.iterdir()):
        if (
            classes
            and child.is_dir()
            and child.name not in classes
            and not child.name.startswith((".", "__"))
        ):
            fail(f"{child}: the folder holds no recording, so it is no class")
    for path, parts in inside.items():
        if len(parts) > 1:
            yield Entry(path, tidy(parts[0]), _recording_of(path, PurePath(*parts[1:-1])))
        elif classes:
            fail(f"{path}: it lies in no class's folder, so it has no label")


def _is_label_sheet(path: Path) -> bool:
    try:
        return bool(read_sheet(path, INPUT_SUFFIXES))
    except SettingError:
        return False


def _from_sheet(sheet: Path, fail: Report) -> Iterator[Entry]:
    finder = _Finder(sheet.parent)
    for line in read_sheet(sheet, INPUT_SUFFIXES):
        where = f"{sheet}, line {line.number}"
        if not line.file or not line.label or _SPREADSHEET_ERROR.fullmatch(line.label):
            fail(f"{where}: the {'label' if line.file else 'file'} is missing")
        elif len(paths := finder.find(line.file)) != 1:
            fail(f"{where}: {len(paths) or 'no'} files are called {line.file}")
        else:
            recording = _key(line.recording.removesuffix(".0")) or _recording_of(
                paths[0],
                PurePath(*(part for part in paths[0].parent.parts if _key(part) != _key(line.label))),
            )
            yield Entry(paths[0], line.label, recording, line.fold.removesuffix(".0"), line.group)


class _Finder:
    """Finds a sheet's files: by their path from its folder, or else by name anywhere in the data set."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, written: str) -> list[Path]:
        name = PurePosixPath(written.replace("\\", "/"))
        if os.path.isfile(self._folder / name):  # noqa: PTH113 (Path.is_file raises on a name too long)
            return [self._folder / name]
        stem = name.stem if name.suffix.lower() in INPUT_SUFFIXES else name.name
        folders = [_key(part) for part in name.parts[:-1]]
        paths = [
            path
            for path in self._by_stem.get(_key(stem), [])
            if not folders
            or [_key(part) for part in path.absolute().parts[-1 - len(folders) : -1]] == folders
        ]
        if not paths and re.match(r"/|[A-Za-z]:", str(name)):  # A full path, from another computer.
            paths = self._by_stem.get(_key(stem), [])
        return [path for path in paths if _key(path.name) == _key(name.name)] or paths

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        folder = self._folder.absolute()
        root = folder.parent if folder.name in ("meta", "metadata") else self._folder
        index = defaultdict(list)
        for path in find_files(root, INPUT_SUFFIXES, lambda error: None):
            index[_key(path.stem)].append(path)
        return index


def _recording_of(path: Path, place: PurePath) -> str:
    """`place` is the file's folder less its class's, since one recording's pieces may differ in class."""
    stem = Path(path.name.removesuffix(".stapes")).stem
    if found := _FREESOUND_PIECE.fullmatch(stem):
        return found[1] or found[2]
    if (found := _NUMBERED_PIECE.fullmatch(stem)) and (found[1] or place.parts):
        return str(place / (found[1] or ""))
    return str(path.with_name(stem))


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", tidy(text.replace("_", " "))).casefold().rstrip(".")


def _one_spelling(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Labels that differ only in case, a full stop or _ for a space are one class, as most spell it."""
    counts = Counter(entry.label for entry in entries)
    spelling = {_key(label): label for label, _ in reversed(counts.most_common())}
    return (replace(entry, label=spelling[_key(entry.label)]) for entry in entries)


def _each_once(entries: Iterable[Entry], fail: Report) -> list[Entry]:
    by_file: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        by_file[os.path.realpath(entry.path)].setdefault(entry.label, entry)
    kept = []
    for by_label in by_file.values():
        first, *others = by_label.values()
        if others:
            fail(f"{first.path}: it has more than one label ({', '.join(by_label)}), so it is left out")
        else:
            kept.append(first)
    return sorted(kept, key=lambda entry: entry.path)


def _own_groups(source: Path, entries: Iterable[Entry]) -> Groupings:
    groups: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for entry in entries:
        group = spelling.setdefault(_key(entry.group), entry.group)
        if group and groups.setdefault(entry.label, group) != group:
            raise SettingError(
                f"{source}: the label {entry.label!r} is in two groups, {groups[entry.label]!r} and {group!r}"
            )
    return {"group": groups} if groups else {}
