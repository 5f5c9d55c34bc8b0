"""Tables of docs/results/encoders.md: what the C encoder costs, and how its packets compare with Python's.

    python benchmarks/c_encoder.py cost
    python benchmarks/c_encoder.py detect MACHINE...
    python benchmarks/c_encoder.py classify MODEL ESC50 FOLD BITRATE...

Each MACHINE is a folder with `train` and `test`; a faulty clip has `anomaly` in its name. MODEL is a
classifier that has not learned from FOLD. Nothing here depends on the clock. Needs the [lab] extra, gcc, and
the example firmware's tools.
"""

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import stapes
from stapes.codecs.mel import clamped
from stapes.signal.reading import AUDIO_SUFFIXES, read_whole
from stapes.signal.reading.folders import find_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from firmware.c_encoder import CEncoder, build
from firmware.conformance import pcm_of
from firmware.emulator import build_example, run


def table(*names):
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def cost(folder):
    build_example(folder)
    table("Codec", "Rate", "Flash", "RAM (of it, stack)", "Instructions a second", "Longest call")
    for codec in ("digest", "mel"):
        for rate in (16_000, 32_000, 44_100, 48_000):
            result = run(folder / f"{codec}.elf", pcm_of("pump", rate, 10), rate)
            ram = f"{result.statics + result.stack:,} ({result.stack:,})"
            millions = (
                f"{count / 1e6:.1f} million" for count in (result.instructions / 10, result.longest_pause)
            )
            row(f"`{codec}`", f"{rate:,}", f"{result.flash:,}", ram, *millions)


def packets(encoder, sounds, rate):
    return [encoder(sound.resampled(rate).samples, rate, "digest:51") for sound in sounds]


def detect(folder, *machines):
    in_c = CEncoder(build(folder, "driver.c", "-O2"))
    table(
        "Machine", "Learned from", "Checked", "Same bytes", "AUC", "pAUC", "Flagged at 5%, healthy / faulty"
    )
    for machine in map(Path, machines):
        train_files, test_files = (find_files(machine / part, AUDIO_SUFFIXES) for part in ("train", "test"))
        train, test = ([read_whole(path) for path in files] for files in (train_files, test_files))
        faulty = np.array(["anomaly" in path.name for path in test_files])
        encoders = {"Python": (stapes.encode, 16_000), "C": (in_c, 16_000), "C, 48 kHz": (in_c, 48_000)}
        checked = {name: packets(encoder, test, rate) for name, (encoder, rate) in encoders.items()}
        for learned, names in [("Python", list(encoders)), ("C", ["C", "Python"])]:
            model = stapes.learn(packets(encoders[learned][0], train, 16_000), 0.05)
            for name in names:
                verdicts = [model.check(packet) for packet in checked[name]]
                scores, flagged = (
                    np.array([getattr(each, key) for each in verdicts]) for key in ("score", "anomaly")
                )
                same = np.mean(
                    [ours == theirs for ours, theirs in zip(checked[name], checked["Python"], strict=True)]
                )
                aucs = (f"{roc_auc_score(faulty, scores, max_fpr=limit):.3f}" for limit in (None, 0.1))
                rates = f"{flagged[~faulty].mean():.0%} / {flagged[faulty].mean():.0%}"
                row(machine.name, learned, name, f"{same:.0%}", *aucs, rates)


def classify(folder, model_path, esc50, fold, *bitrates):
    in_c, model = CEncoder(build(folder, "driver.c", "-O2")), stapes.load(model_path)
    with (Path(esc50) / "meta" / "esc50.csv").open() as file:
        clips = [clip for clip in csv.DictReader(file) if clip["fold"] == fold]
    encoders = {
        "Python": (stapes.encode, None),
        "C": (in_c, None),
        "C, 48 kHz": (in_c, 48_000),
        "C, one span": (partial(in_c, spans=1), None),
    }
    results = {(bitrate, name): [] for bitrate in bitrates for name in encoders}
    for clip in clips:
        sound = read_whole(Path(esc50) / "audio" / clip["filename"])
        exact = clamped(sound).db
        for (bitrate, name), rows in results.items():
            encoder, rate = encoders[name]
            heard = sound.resampled(rate or sound.rate)
            packet = encoder(heard.samples, heard.rate, f"mel:{bitrate}")
            error = np.sqrt(np.mean((stapes.decode(packet).db - exact) ** 2))
            rows.append(
                (8 * len(packet) / sound.seconds, error, model.classify(packet).label == clip["category"])
            )
    table("Ceiling", "Encoder", "bit/s", "Error, dB", "Accuracy", "Clips won / lost")
    for (bitrate, name), rows in results.items():
        spent, error, accuracy = np.mean(rows, axis=0)
        change = np.array(rows)[:, 2] - np.array(results[bitrate, "Python"])[:, 2]
        row(
            bitrate,
            name,
            f"{spent:.0f}",
            f"{error:.2f}",
            f"{accuracy:.2%}",
            f"{sum(change > 0)} / {sum(change < 0)}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"cost": cost, "detect": detect, "classify": classify}[sys.argv[1]](Path(scratch), *sys.argv[2:])
