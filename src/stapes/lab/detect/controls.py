"""What needs no codec and no detector. A codec has shown something only where it beats these."""

from collections.abc import Callable

import numpy as np

from stapes.lab.detect.datasets import Dataset, Section
from stapes.lab.detect.measures import Measures, Verdicts, at_threshold, measure
from stapes.lab.reporting.tables import Row
from stapes.util.arrays import Floats

TWO_SIDED = "loudness, two-sided"
ALWAYS_FAULTY = "always faulty"


def control_rows(dataset: Dataset, seed: int) -> list[Row]:
    """Two-sided loudness, the better one-sided loudness, and always answering "faulty"."""
    if not any(section.has_both_labels for section in dataset.sections):
        return []

    def by_loudness(score: Callable[[Floats], Floats]) -> Measures:
        return measure(dataset, [_by_loudness(section, score) for section in dataset.sections], seed)

    one_sided = {"quieter": by_loudness(np.negative), "louder": by_loudness(np.positive)}
    better = max(one_sided, key=lambda direction: one_sided[direction].columns["auc"])
    alarms = [Verdicts(np.ones(len(part.test)), np.ones(len(part.test), bool)) for part in dataset.sections]
    controls = {
        TWO_SIDED: by_loudness(np.abs),
        f"loudness, {better} is faulty (the better direction, chosen with the test labels)": one_sided[
            better
        ],
        ALWAYS_FAULTY: measure(dataset, alarms, seed),
    }
    return [{"dataset": dataset.name, "control": name, **found.columns} for name, found in controls.items()]


def _by_loudness(section: Section, score: Callable[[Floats], Floats]) -> Verdicts:
    """`score` takes each clip's level less the mean healthy level."""
    train, test = (np.array([clip.level for clip in clips]) for clips in (section.train, section.test))
    from_the_others = (train - train.mean()) * len(train) / max(len(train) - 1, 1)
    return at_threshold(score(test - train.mean()), score(from_the_others))
