"""Simulated classes of sound, and a tiny untrained backbone, for the tests of classification."""

import numpy as np
import soundfile

RATE = 16_000
CLASSES = ("hiss", "ticks", "whistle")


def simulated(kind, seed, seconds=1.0):
    rng = np.random.default_rng([seed, len(kind)])
    time = np.arange(round(seconds * RATE)) / RATE
    noise = rng.normal(0, 1, len(time))
    sounds = {
        "hiss": np.diff(noise, prepend=0) / 2,
        "ticks": noise * (time * rng.uniform(4, 6) % 1 < 0.08),
        "whistle": np.sin(2 * np.pi * rng.uniform(900, 1100) * time),
        "sweep": np.sin(2 * np.pi * rng.uniform(2000, 3500) * time**2),
    }
    return (rng.uniform(0.05, 0.2) * (sounds[kind] + 0.003 * rng.normal(0, 1, len(time)))).astype("f4")


def write_sound(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


def write_classes(folder, counts=(10, 10, 10)):
    for kind, count in zip(CLASSES, counts, strict=True):
        for number in range(count):
            write_sound(folder / kind / f"{number}.wav", simulated(kind, number))
    return folder


def write_backbone(folder, width=8):
    import timm
    import torch

    torch.manual_seed(0)
    shape = {"channels": (width, width, width, 3 * width), "stem_width": width}
    timm.models.save_for_hf(
        timm.create_model("test_resnet", **shape), folder, model_args=shape, safe_serialization=True
    )
    return folder
