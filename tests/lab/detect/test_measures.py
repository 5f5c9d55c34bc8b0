from pathlib import Path

import numpy as np
import pytest

from stapes.archive import Archive
from stapes.lab.detect.datasets import Section
from stapes.lab.detect.layouts import MachineFile
from stapes.lab.detect.measures import decide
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
    section = Section("", [], [None] * 20, [MachineFile(Path(), "", label, "", "") for label in labels])
    return decide(section, detector_class(detector), RESULT, 0)


@pytest.mark.parametrize(
    ("detector", "labels"), [("nearest", LABELS), ("paper", [None] * 20), ("paper", LABELS)]
)
def test_the_threshold_lets_five_per_cent_of_held_out_clips_through(detector, labels):
    assert verdicts(detector, labels).flagged.tolist() == [score > 37 / 3 for score in range(20)]


def test_each_of_the_papers_detectors_is_cross_fitted_on_its_own_error_term():
    top = verdicts("paper-top", LABELS)
    assert top.tuned.decisions.tolist() == LABELS
    assert top.tuned.clipped.max() == 0.5
    assert verdicts("paper", LABELS).tuned.decisions.all()


def test_labels_change_no_score_and_an_unlabelled_clip_no_protocol():
    partly = verdicts("paper-top", [None, *LABELS[1:]])
    assert partly.score.tolist() == list(range(20))
    assert partly.tuned.decisions.tolist() == LABELS
