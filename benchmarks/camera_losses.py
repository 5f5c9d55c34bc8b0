"""How many clips are flagged when a camera loses 64 ms every 1.5 s. Give a folder with `train` and `test`."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import stapes
from stapes.edge.sources.segmenter import BLOCK_SECONDS, AudioBlock, Loudness, Segmenter
from stapes.util.arrays import Floats

CLIP, PERIOD, LOST = 2.0, 1.5, 0.064


def pieces(sound: Floats, rate: int, first: float) -> Iterator[tuple[int, Floats]]:
    start = 0
    for end in range(round(first * rate), len(sound) + round(PERIOD * rate), round(PERIOD * rate)):
        yield start, sound[start:end]
        start = end + round(LOST * rate)


def versions(path: Path, first: float) -> dict[str, bytes]:
    sound, rate = soundfile.read(path, dtype="float32")
    size, step = round(CLIP * rate), round(BLOCK_SECONDS * rate)
    segmenter = Segmenter(
        CLIP, CLIP, Loudness(None, None)
    )  # All is loud, so it joins from the first loss on.
    joined = [
        clip.samples
        for start, piece in pieces(sound, rate, first)
        for at in range(0, len(piece) - step + 1, step)
        for clip in segmenter.feed(AudioBlock(piece[at : at + step], rate, (start + at) / rate, not at))
    ]
    cut = np.concatenate([piece for _, piece in pieces(sound, rate, first)])
    sounds = {"No loss": sound, "Holes cut out": cut, "Joined": joined[0]}
    return {name: stapes.encode(each[:size], rate) for name, each in sounds.items()}


def main(machine: Path) -> None:
    logging.disable()
    random = np.random.default_rng(0)
    model = stapes.learn([versions(path, 1)["No loss"] for path in sorted(machine.glob("train/*"))])
    for label in ("normal", "anomaly"):
        paths = sorted(machine.glob(f"test/*{label}*"))
        clips = [versions(path, random.uniform(BLOCK_SECONDS, PERIOD)) for path in paths]
        for name in clips[0]:
            flagged = sum(bool(model.check(clip[name]).anomaly) for clip in clips)
            print(f"{label:<9}{name:<15}{flagged} of {len(clips)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
