"""How honest a classifier's probabilities are, and how often it flags sound that it never learned.

    python benchmarks/unknown_sound.py ESC-50 OTHER_FOLDER... -o MODEL

The model learns four of every five classes, without fold 1, and is tested on fold 1 and on the folders.
"""

import argparse
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from stapes.codecs.registry import make_codec
from stapes.nn.training import Training
from stapes.signal.reading import AUDIO_SUFFIXES, read_whole
from stapes.signal.reading.folders import find_files
from stapes.tasks.classify.base import DEFAULT_NETWORK, make_network
from stapes.tasks.classify.datasets.discovery import find_labelled
from stapes.tasks.classify.learning import learn_classifier

TEST_FOLD = "1"
BINS = 10


def calibration_error(confidence, right):
    """The mean gap between confidence and accuracy, in bins of confidence."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("-o", dest="model", type=Path, required=True)
    arguments = parser.parse_args()

    found = find_labelled(arguments.labelled, print)
    unseen = sorted({entry.label for entry in found.entries})[4::5]
    training_set = [entry for entry in found.entries if entry.fold != TEST_FOLD and entry.label not in unseen]
    codec, network = make_codec("mel:400"), make_network(DEFAULT_NETWORK)
    model = learn_classifier(replace(found, entries=training_set), codec, network, Training(), print).model
    model.save(arguments.model)

    def namings(paths):
        return [model.classify(codec.encode(read_whole(path))) for path in paths]

    tested = [entry for entry in found.entries if entry.fold == TEST_FOLD]
    known = [entry for entry in tested if entry.label not in unseen]
    named = namings(entry.path for entry in known)
    right = np.array([naming.label == entry.label for naming, entry in zip(named, known, strict=True)])
    confidence = np.array([naming.top[0].probability for naming in named])
    print(
        f"known classes: {right.mean():.1%} right, mean probability {confidence.mean():.1%}, "
        f"calibration error {calibration_error(confidence, right):.1%}"
    )
    sets = {
        "known classes, named rightly": list(compress(named, right)),
        "known classes, named wrongly": list(compress(named, ~right)),
    }
    sets[", ".join(unseen)] = namings(entry.path for entry in tested if entry.label in unseen)
    sets |= {folder: namings(find_files(folder, AUDIO_SUFFIXES)) for folder in arguments.others}
    for name, results in sets.items():
        print(f"{name}: {np.mean([naming.unknown for naming in results]):.1%} of {len(results)} unknown")


if __name__ == "__main__":
    main()
