"""A machine's usable clips, in the sections that each get a detector of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stapes.lab.detect.layouts import BenchMachine, MachineFile
from stapes.lab.harness.recordings import Recording
from stapes.util.arrays import Bools


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    train: list[Recording]
    test: list[Recording]
    entries: list[MachineFile]
    """What the name of each test clip says."""

    @cached_property
    def faulty(self) -> Bools:
        return np.array([entry.faulty is True for entry in self.entries])

    @cached_property
    def healthy(self) -> Bools:
        return np.array([entry.faulty is False for entry in self.entries])

    @property
    def has_both_labels(self) -> bool:
        return bool(self.faulty.any() and self.healthy.any())

    def in_domain(self, domain: str) -> Bools:
        return np.array([entry.domain == domain for entry in self.entries])


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    sections: list[Section]
    domains_apart: bool

    @property
    def recordings(self) -> list[Recording]:
        return list(dict.fromkeys(clip for section in self.sections for clip in section.train + section.test))

    @property
    def test(self) -> list[Recording]:
        return [clip for section in self.sections for clip in section.test]


def make_dataset(
    machine: BenchMachine, usable: Mapping[Path, Recording], fail: Callable[[str], None]
) -> Dataset:
    """It has no sections if nothing can be scored. `fail` is told what is left out."""
    test = [entry for entry in machine.test if entry.path in usable]
    tested = {usable[entry.path].key: entry.path for entry in test}
    train = []
    for entry in machine.train:
        if entry.path not in usable:
            continue
        if twin := tested.get(usable[entry.path].key):
            fail(f"{entry.path} is left out of training: it is the same sound as the test clip {twin}")
        else:
            train.append(entry)
    if not test:
        fail(f"{machine.name} is left out: it has no usable test clips")

    sections = []
    for name in sorted({entry.section for entry in test}):
        learned = [usable[entry.path] for entry in train if not name or entry.section in (name, "")]
        entries = [entry for entry in test if entry.section == name]
        if learned:
            sections.append(Section(name, learned, [usable[entry.path] for entry in entries], entries))
        else:
            fail(f"{machine.name} {name}".rstrip() + " is left out: it has no usable training clips")
    return Dataset(machine.name, sections, machine.domains_apart)
