from pathlib import Path

import numpy as np
import pytest

from stapes.archive import Archive
from stapes.lab.detect.datasets import Section
from stapes.lab.detect.judging import decide
from stapes.lab.detect.layouts import Entry
from stapes.tasks.detect.base import detector_class

LABELS = [False, True] * 10
STEPS = np.array(LABELS) * 3.0
RESULT = Archive(
    "detection-scores",
    1,
    arrays={
        "score": np.arange(20.0),
        "held_out": np.arange(39.0) / 3,
        "part.error": -STEPS,
        "part.top_error": STEPS,
        "part.distance": np.zeros(20),
    },
)


def verdicts(detector, labels):
    section = Section("", [], [None] * 20, [Entry(Path(), "", label, "", "") for label in labels])
    return decide(section, detector_class(detector), RESULT, 0)


@pytest.mark.parametrize(("detector", "labels"), [("nearest", LABELS), ("paper", [None] * 20)])
def test_the_threshold_lets_five_per_cent_of_held_out_clips_through(detector, labels):
    assert verdicts(detector, labels).flagged.tolist() == [score > 37 / 3 for score in range(20)]


def test_each_of_the_papers_detectors_is_cross_fitted_on_its_own_error_term():
    top = verdicts("paper-top", LABELS)
    assert top.flagged.tolist() == LABELS
    assert (top.score.max(), top.clipped.max()) == (1.5, 0.5)
    assert verdicts("paper", LABELS).flagged.all()
