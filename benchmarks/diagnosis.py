"""The table of docs/methods/diagnosis.md, through the public API and from packets alone.

    python benchmarks/diagnosis.py DATA

DATA has the folders `bearings` and `lives`, as that page describes them.
"""

import sys
from collections import Counter
from pathlib import Path

import stapes
from stapes.signal.reading import read_clips

MOTOR = stapes.Machine(1797, stapes.Bearing(9, 7.94, 39.04))
IMS = stapes.Machine(2000, stapes.Bearing(16, 8.4, 71.5, 15.17))


def packets(path):
    return [stapes.encode(clip.sound.samples, clip.sound.rate) for clip in read_clips(path, 1.0)]


def row(name, model, machine, clips):
    verdicts = [model.check(packet, machine) for packet in clips]
    parts = [verdict.diagnosis for verdict in verdicts]
    named = [
        f"{part} in {count}, from clip {parts.index(part)}" for part, count in Counter(parts).items() if part
    ]
    flagged = sum(verdict.anomaly for verdict in verdicts)
    print(f"| `{name}` | {len(clips)} | {flagged} | {'; '.join(named) or 'none'} |")


def main(data):
    print("| Recording | Clips | Flagged | Named |\n|---|---|---|---|")
    motor = {path.stem: packets(path) for path in sorted((data / "bearings").glob("*.flac"))}
    model = stapes.learn(motor.pop("normal"))
    for name, clips in motor.items():
        row(f"bearings/{name}", model, MOTOR, clips)
    for name in ("ims_1", "ims_3"):
        clips = packets(data / "lives" / f"{name}.flac")
        row(f"lives/{name}", stapes.learn(clips[:100]), IMS, clips)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
