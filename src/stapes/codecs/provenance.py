"""Which files a codec's weights learned from, so that a bench can tell when it scores those."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from stapes.archive import Archive

_ARRAY = "learned_files"
_MARKED_BYTES = 1 << 20


class Sources:
    """Files are marked as they are read, since they may be gone when the training ends."""

    def __init__(self) -> None:
        self._marks: set[int] = set()

    def add(self, path: Path) -> None:
        self._marks.add(_mark(path))

    def recorded_in(self, weights: Archive) -> Archive:
        return replace(weights, arrays={**weights.arrays, _ARRAY: np.array(sorted(self._marks), np.uint64)})


def learned_count(weights: Archive, paths: Iterable[Path]) -> int:
    """How many of these files the weights learned from. A converted copy is not recognised."""
    marks = set(np.ravel(weights.arrays.get(_ARRAY, [])).tolist())
    return sum(_mark(path) in marks for path in set(paths)) if marks else 0


def _mark(path: Path) -> int:
    """From a file's size and first bytes, whatever its name."""
    with path.open("rb") as file:
        start = os.fstat(file.fileno()).st_size.to_bytes(8) + file.read(_MARKED_BYTES)
    return int.from_bytes(hashlib.sha256(start).digest()[:8])
