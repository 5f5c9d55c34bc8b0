"""Model files of each format version open for good. They learned simulated sound; never write them anew."""

import json
from pathlib import Path

import pytest

import stapes

PINNED = Path(__file__).parent / "pinned"
ANSWERS = json.loads((PINNED / "answers.json").read_text())


def answers_of(kind):
    return [(name, answer) for name, answers in ANSWERS.items() if kind in name for answer in answers]


@pytest.mark.parametrize(("name", "answer"), answers_of("detector"))
def test_a_first_version_detector_gives_the_verdicts_that_it_gave(name, answer):
    """The paper's detector holds `fcm` weights and takes its packets, so it pins those too."""
    verdict = stapes.load(PINNED / name).check(bytes.fromhex(answer["packet"]))
    drift = 0 if name == "detector-1.model" else 1e-3  # A network's rounding grows with its score.
    # One anomaly is 18 dB quieter and has none of the machine's sound, which now counts as a stop.
    is_stop = name == "paper-detector-1.model" and answer["state"] == "anomaly"
    assert verdict.state == ("silent" if is_stop else answer["state"])
    assert (verdict.score, verdict.threshold) == pytest.approx(
        (answer["score"], answer["threshold"]), rel=drift, abs=1e-3
    )


@pytest.mark.parametrize(("name", "answer"), answers_of("classifier"))
def test_a_first_version_classifier_gives_the_names_that_it_gave(name, answer):
    naming = stapes.load(PINNED / name).classify(bytes.fromhex(answer["packet"]))
    assert (naming.label, naming.unknown) == (answer["label"], answer["unknown"])
    assert naming.top[0].probability == pytest.approx(answer["probability"], abs=1e-3)
