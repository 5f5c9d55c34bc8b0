"""Splits that keep the pieces of one recording on one side."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from stapes.util.arrays import Bools, Ints

HELD_OUT_SHARE = 0.2


def held_out(labels: Sequence[str], recordings: Sequence[str], seed: int) -> Bools:
    """About a fifth of each class's clips. A class always keeps a recording to train on."""
    totals, held = Counter(labels), Counter[str]()
    contents = _contents(labels, recordings, seed)
    chosen = set()

    def take(recording: str) -> None:
        chosen.add(recording)
        held.update(contents[recording])

    for recording, counts in contents.items():
        if all(
            held[label] + count <= round(HELD_OUT_SHARE * totals[label]) for label, count in counts.items()
        ):
            take(recording)
    # A class whose every recording is over that share gives up its smallest.
    for recording, counts in sorted(contents.items(), key=lambda item: item[1].total()):
        if any(not held[label] for label in counts) and all(
            held[label] + count < totals[label] for label, count in counts.items()
        ):
            take(recording)
    return np.array([recording in chosen for recording in recordings], bool)


def make_folds(labels: Sequence[str], recordings: Sequence[str], folds: int, seed: int) -> Ints:
    """Each clip's fold, from 0. Large recordings go first, each to the fold that has least of its classes."""
    filled = [Counter[str]() for _ in range(folds)]
    fold_of = {}
    for recording, counts in sorted(
        _contents(labels, recordings, seed).items(), key=lambda item: -item[1].total()
    ):
        loads = [(sum(fold[label] for label in counts), fold.total()) for fold in filled]
        fold_of[recording] = loads.index(min(loads))
        filled[fold_of[recording]].update(counts)
    return np.array([fold_of[recording] for recording in recordings])


def _contents(labels: Sequence[str], recordings: Sequence[str], seed: int) -> dict[str, Counter[str]]:
    """Each recording's clips by class, in a random order of recordings."""
    contents: dict[str, Counter[str]] = defaultdict(Counter)
    for label, recording in zip(labels, recordings, strict=True):
        contents[recording][label] += 1
    names = list(contents)
    return {names[at]: contents[names[at]] for at in np.random.default_rng(seed).permutation(len(names))}
