"""How a classifier does over backgrounds that it never heard, and how often it says `unknown`.

    python benchmarks/unknown_sound.py ESC-50 STREETS SPEECH MODEL

Unless MODEL exists, it is trained as by `stapes train`, on ESC-50 without fold 1. It is then tested through
mel:400 on that fold, and on sounds that took no part in its training or its thresholds. STREETS is a CSV
of UrbanSound8K clips, or that data set's folder, and only its fold 1 is heard. SPEECH is a folder.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import stapes
from stapes.codecs.registry import make_codec
from stapes.nn.training import Training
from stapes.signal.reading import AUDIO_SUFFIXES, read_whole
from stapes.signal.reading.folders import find_files
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.base import DEFAULT_NETWORK, make_network
from stapes.tasks.classify.datasets.discovery import find_labelled
from stapes.tasks.classify.learning import learn_classifier

TEST_FOLD = "1"
BACKGROUNDS = ("air conditioner", "children playing", "drilling", "jackhammer", "street music")
NOT_IN_ESC50 = (*BACKGROUNDS, "gun shot")
CONFIDENT = 0.8
BINS = 10
RATE, SECONDS = 22_050, 5


def calibration_error(confidence, right):
    """The mean gap between confidence and accuracy, in bins of confidence."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def mixed(event, background, db):
    """The event's mean power over its whole clip stands `db` above that of the background, which loops."""
    samples = np.trim_zeros(background.resampled(event.rate).samples)
    samples = np.resize(samples, len(event.samples))
    return Waveform(
        event.samples + samples * (event.samples.std() / samples.std() / 10 ** (db / 20)), event.rate
    )


def noise(rng, exponent, db):
    """Gaussian noise whose power falls as the frequency to this exponent, from 20 Hz up."""
    hertz = np.fft.rfftfreq(RATE * SECONDS, 1 / RATE)
    samples = np.fft.irfft(
        np.fft.rfft(rng.normal(size=RATE * SECONDS)) / np.maximum(hertz, 20) ** (exponent / 2)
    )
    return (samples / samples.std() * 10 ** (db / 20)).astype(np.float32)


def hiss(rng):
    """Faint, from white to pink."""
    return Waveform(noise(rng, rng.uniform(0, 1), -60), RATE)


def traffic(rng):
    """A rumble, and two vehicles that pass."""
    time = np.arange(RATE * SECONDS, dtype=np.float32) / RATE
    samples = noise(rng, 2, -35)
    for _ in range(2):
        distance = np.hypot(1, (time - rng.uniform(0, SECONDS)) / rng.uniform(0.5, 2))
        samples += noise(rng, rng.uniform(1, 2), -30) / distance
    return Waveform(samples, RATE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("esc50", "streets", "speech", "model"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()

    found, codec = find_labelled(arguments.esc50, print), make_codec("mel:400")
    if not arguments.model.exists():
        training_set = replace(found, entries=[entry for entry in found.entries if entry.fold != TEST_FOLD])
        training = Training(checkpoint=Path(f"{arguments.model}.checkpoint"))
        learn_classifier(training_set, codec, make_network(DEFAULT_NETWORK), training, print).model.save(
            arguments.model
        )
    model = stapes.load(arguments.model)

    def hear(sounds):
        namings = [model.classify(codec.encode(sound)) for sound in sounds]
        return map(np.array, zip(*((*naming.top[0], naming.unknown) for naming in namings), strict=True))

    streets = {label: [] for label in NOT_IN_ESC50}
    for entry in find_labelled(arguments.streets, print).entries:
        if entry.fold == TEST_FOLD and (label := entry.label.replace("_", " ")) in streets:
            streets[label].append(read_whole(entry.path))
    tested = [entry for entry in found.entries if entry.fold == TEST_FOLD]
    events = [read_whole(entry.path) for entry in tested]
    rng = np.random.default_rng(0)
    backgrounds = [sound for label in BACKGROUNDS for sound in streets[label]]
    under = rng.integers(len(backgrounds), size=len(events))

    print("| Its own classes | Clips | Right | Unknown | Right and not unknown | Calibration error |")
    for db in (None, 20, 10, 0):
        pairs = zip(events, under, strict=True)
        labels, confidence, unknown = hear(
            events if db is None else (mixed(event, backgrounds[at], db) for event, at in pairs)
        )
        right = labels == [entry.label for entry in tested]
        shares = right.mean(), unknown.mean(), (right & ~unknown).mean(), calibration_error(confidence, right)
        name = "Alone" if db is None else f"{db} dB over a street"
        print(f"| {name} | {len(right)} |", *(f"{share:.1%} |" for share in shares))

    strange = {
        "speech": map(read_whole, find_files(arguments.speech, AUDIO_SUFFIXES)),
        "simulated hiss": [hiss(rng) for _ in range(30)],
        "simulated traffic": [traffic(rng) for _ in range(30)],
        "the six street classes": [sound for sounds in streets.values() for sound in sounds],
    }
    print(f"\n| Sound of no class | Clips | Unknown | Named with a probability of {CONFIDENT} or more |")
    for name, sounds in (strange | streets).items():
        _, confidence, unknown = hear(sounds)
        confident = ~unknown & (confidence >= CONFIDENT)
        print(f"| {name} | {len(unknown)} | {unknown.mean():.0%} | {confident.mean():.0%} |")


if __name__ == "__main__":
    main()
