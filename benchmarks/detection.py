"""The last table of docs/results/detection.md, through the public API and from packets alone.

    python benchmarks/detection.py MACHINE...

Each MACHINE is a folder with `train` and `test`; a faulty clip has `anomaly` in its name.
Needs the [lab] extra.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import stapes
from stapes.signal.reading import AUDIO_SUFFIXES, read_whole
from stapes.signal.reading.folders import find_files

# A row's name, the size learned from, the size checked, and whether every clip is scaled to one level.
ROWS = [
    ("51 bytes", 51, 51, False),
    ("51 bytes, every clip at one level", 51, 51, True),
    ("11 bytes", 11, 11, False),
    ("11 bytes, learned from 51", 51, 11, False),
    ("222 bytes", 222, 222, False),
]


def packets(sounds, size, levelled):
    gains = [0.01 / sound.samples.std() if levelled else 1 for sound in sounds]
    return [
        stapes.encode(gain * sound.samples, sound.rate, max_bytes=size)
        for gain, sound in zip(gains, sounds, strict=True)
    ]


def flagged(verdicts, faulty):
    anomalies = np.array([verdict.anomaly for verdict in verdicts])
    return f"{anomalies[~faulty].mean():.0%} / {anomalies[faulty].mean():.0%}"


def main():
    print("| Machine | Digest | AUC | pAUC | Flagged at 5%, healthy / faulty | ... at the default rate |")
    print("|---|---|---|---|---|---|")
    for machine in map(Path, sys.argv[1:]):
        train_files, test_files = (find_files(machine / part, AUDIO_SUFFIXES) for part in ("train", "test"))
        train, test = ([read_whole(path) for path in files] for files in (train_files, test_files))
        faulty = np.array(["anomaly" in path.name for path in test_files])
        for name, learned_size, checked_size, levelled in ROWS:
            healthy, checked = packets(train, learned_size, levelled), packets(test, checked_size, levelled)
            at_five, at_default = (
                list(map(stapes.learn(healthy, rate).check, checked)) for rate in (0.05, None)
            )
            scores = [verdict.score for verdict in at_five]
            auc, pauc = (roc_auc_score(faulty, scores, max_fpr=limit) for limit in (None, 0.1))
            print(
                f"| {machine.name} | {name} | {auc:.3f} | {pauc:.3f} "
                f"| {flagged(at_five, faulty)} | {flagged(at_default, faulty)} |"
            )


if __name__ == "__main__":
    main()
