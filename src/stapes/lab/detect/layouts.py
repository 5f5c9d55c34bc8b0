"""Finds machines and their clips in DCASE Task 2 downloads (2020 to 2025) and in plain train/test folders."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from stapes.errors import AudioError, SettingError
from stapes.signal.reading import AUDIO_SUFFIXES
from stapes.signal.reading.folders import find_files

DOMAINS = ("source", "target")
_TEST_FOLDERS = ("source_test", "target_test", "test")
_FAULTY_BY_WORD = {"normal": False, "healthy": False} | dict.fromkeys(
    ("anomaly", "anomalies", "anomalous", "abnormal", "faulty"), True
)
_NEGATIONS = {"no", "non", "not"}
_NAME_2020 = re.compile(r"(?:(?P<label>normal|anomaly)_)?(?P<section>id_\d+)_\d+$")
_NAME_SINCE_2021 = re.compile(
    r"(?P<section>section_\d+)(?:_(?P<domain>source|target))?(?:_train|_test)?(?:_(?P<label>normal|anomaly))?_"
)
_Parts = dict[str, Path]
"""A folder's train and test folders, by their names in lower case."""


@dataclass(frozen=True)
class MachineFile:
    path: Path
    name: str
    """The path inside its train or test folder."""
    faulty: bool | None
    """None where the name does not say."""
    section: str
    """Such as `section_00` or `id_02`, or empty."""
    domain: str
    """`source`, `target`, or empty."""


@dataclass(frozen=True)
class BenchMachine:
    name: str
    """Its folder's name, with as many parents as set it apart from the others."""
    train: list[MachineFile]
    test: list[MachineFile]
    domains_apart: bool
    """As in 2021, which keeps, scores and submits each domain's test clips on their own."""


def find_machines(folders: Sequence[Path], fail: Callable[[str], None]) -> list[BenchMachine]:
    """Every machine at or below `folders`, its clips in natural order. `fail` is told what is left out."""
    found: dict[Path, _Parts] = {}
    for folder in folders:
        if not folder.is_dir():
            raise SettingError(f"{folder} is not a folder")
        inside = dict(_folders_with_parts(Path(os.path.abspath(folder)), fail))  # noqa: PTH100 (links keep their names)
        if not inside:
            raise SettingError(f"no machine at or below {folder}: each needs a train and a test folder")
        known = {path.resolve() for path in found}
        found |= {path: parts for path, parts in inside.items() if path.resolve() not in known}
    machines = _joined(found, fail)
    if not machines:
        raise SettingError("no machine is complete: each needs a train and a test folder")
    return [_machine(parts, _distinct_name(path, list(machines)), fail) for path, parts in machines.items()]


def _folders_with_parts(root: Path, fail: Callable[[str], None]) -> Iterator[tuple[Path, _Parts]]:
    entered = set()
    for folder, children, _ in os.walk(
        root, onerror=lambda error: fail(f"{error.filename}: {error.strerror}"), followlinks=True
    ):
        parts = {
            name.lower(): Path(folder, name) for name in children if name.lower() in ("train", *_TEST_FOLDERS)
        }
        # Beside other folders at the top, one called `test` is just a place to keep machines.
        is_mere_shelf = Path(folder) == root and "train" not in parts and len(children) > len(parts)
        real = os.path.realpath(folder)
        if real in entered or _is_complete(parts):
            children.clear()
        if real not in entered and parts and not is_mere_shelf:
            yield Path(folder), parts
        entered.add(real)
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))


def _is_complete(parts: _Parts) -> bool:
    return "train" in parts and len(parts) > 1


def _joined(found: dict[Path, _Parts], fail: Callable[[str], None]) -> dict[Path, _Parts]:
    """The complete machines. An evaluation set's train and test folders come in archives of their own."""
    machines = {}
    for path, parts in found.items():
        halves = [each for other, each in found.items() if other.name == path.name and not _is_complete(each)]
        if _is_complete(parts):
            machines[path] = parts
        elif sorted("train" in half for half in halves) != [False, True]:
            fail(f"{path} is left out: it has no {'test' if 'train' in parts else 'train'} folder")
        elif "train" in parts:
            machines[path] = halves[0] | halves[1]
    return machines


def _distinct_name(path: Path, paths: Sequence[Path]) -> str:
    depth = 1
    while any(other != path and other.parts[-depth:] == path.parts[-depth:] for other in paths):
        depth += 1
    return "/".join(path.parts[1:][-depth:]).encode(errors="backslashreplace").decode()


def _machine(children: _Parts, name: str, fail: Callable[[str], None]) -> BenchMachine:
    train = []
    for entry in _entries(children["train"], "", fail):
        if entry.faulty:
            fail(f"{entry.path} is left out: it is named as faulty, and only healthy clips are trained on")
        else:
            train.append(entry)
    apart = [
        entry
        for domain in DOMAINS
        if f"{domain}_test" in children
        for entry in _entries(children[f"{domain}_test"], domain, fail)
    ]
    # The official baseline's script copies both domains of 2021 into `test`.
    copied = {entry.name for entry in apart}
    together = _entries(children["test"], "", fail) if "test" in children else []
    return BenchMachine(
        name, train, apart + [entry for entry in together if entry.name not in copied], bool(apart)
    )


def _entries(folder: Path, domain: str, fail: Callable[[str], None]) -> list[MachineFile]:
    entries = []
    for path in find_files(folder, AUDIO_SUFFIXES, lambda error: fail(str(error))):
        inside = path.relative_to(folder)
        official = _NAME_2020.match(path.stem) or _NAME_SINCE_2021.match(path.stem)
        fields = official.groupdict("") if official else {}
        try:
            # An official name's attributes may hold any word, so only its label field counts.
            faulty = _label([*inside.parent.parts, fields.get("label") or path.stem])
        except AudioError as error:
            fail(f"{path} is left out: {error}")
        else:
            section = fields.get("section", "")
            entries.append(
                MachineFile(path, inside.as_posix(), faulty, section, fields.get("domain") or domain)
            )
    return entries


def _label(names: Sequence[str]) -> bool | None:
    """Whether the whole words of a file's name and of its subfolders call it faulty."""
    labels = set()
    for name in names:
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
        for before, word in zip(["", *words], words, strict=False):
            if word in _FAULTY_BY_WORD:
                labels.add(_FAULTY_BY_WORD[word] != (before in _NEGATIONS))
    if len(labels) > 1:
        raise AudioError(f"{PurePath(*names)} says both healthy and faulty")
    return labels.pop() if labels else None
