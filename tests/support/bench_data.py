"""Simulated machines and a third party's codec, for the tests of the benches."""

import csv
import zlib

import numpy as np
import soundfile

PLUGIN = """
import numpy as np
from tiny_steps import STEP

from stapes.codecs.base import Codec
from stapes.signal.rungs import Waveform


class TinyCodec(Codec):
    name = "tiny"
    rung = Waveform

    def encode_body(self, sound):
        return np.round(sound.resampled(16000).samples[::STEP] * 127).astype(np.int8).tobytes()

    def decode_body(self, body):
        return Waveform(np.frombuffer(body, np.int8).astype(np.float32).repeat(STEP) / 127, 16000)

    @classmethod
    def seconds(cls, body):
        return len(body) * STEP / 16000


class PickyCodec(TinyCodec):
    name = "picky"

    def encode_body(self, sound):
        if sound.samples.max() > 0.3:
            raise ZeroDivisionError("too loud")
        return super().encode_body(sound)
"""


def install_plugin(folder, step=2):
    """A distribution with the codecs `tiny` and `picky`, for a process that has `folder` on its path."""
    info = folder / "tiny_codec-1.0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny-codec\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[stapes.codecs]\ntiny = tiny_codec:TinyCodec\npicky = tiny_codec:PickyCodec\n"
    )
    (folder / "tiny_codec.py").write_text(PLUGIN)
    (folder / "tiny_steps.py").write_text(f"STEP = {step}\n")


def write_clip(path, faulty=False):
    """A second of noise that depends on the file's place. A fault adds a whistle."""
    rng = np.random.default_rng(zlib.crc32(ascii(path.parts[-4:]).encode()))
    samples = rng.normal(0, 0.02, 16_000) + 0.4 * faulty * np.sin(np.arange(16_000) * 0.7)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, 16_000)
    return path


def write_machine(folder, train=12, test=4):
    for number in range(train):
        write_clip(folder / "train" / f"normal_{number}.wav")
    for number in range(test):
        write_clip(folder / "test" / f"normal_{number}.wav")
        write_clip(folder / "test" / f"anomaly_{number}.wav", faulty=True)
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
