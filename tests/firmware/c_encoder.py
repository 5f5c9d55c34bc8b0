"""The C encoder, built for this machine, for tests and benchmarks."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "csrc"
SOURCES = [
    *sorted((CSRC / "core").glob("*.c")),
    *sorted((CSRC / "encoder").glob("*.c")),
]
WARNINGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wdouble-promotion", "-Werror"]
WHOLE_CLIP = 470
"""Enough spans for the longest clip."""


class RefusedError(Exception):
    """The library returned an error; the text is its own."""


def build(folder, main, *flags):
    """The program of a C file beside this one. The library is compiled once for each folder."""
    gcc = ["gcc", *WARNINGS, *flags, "-I", CSRC / "encoder" / "include"]
    objects = [folder / f"{source.stem}.o" for source in SOURCES]
    if not objects[-1].exists():
        subprocess.run([*gcc, "-c", *SOURCES], cwd=folder, check=True)
    program = folder / Path(main).stem
    subprocess.run([*gcc, Path(__file__).with_name(main), *objects, "-lm", "-o", program], check=True)
    return program


@dataclass(frozen=True)
class CEncoder:
    driver: Path

    def __call__(self, samples, rate, spec, *, block=1024, spans=WHOLE_CLIP, capacity=None):
        """The packet of `int16` or float samples, for a spec such as `mel:400`."""
        codec, value = spec.split(":")
        if capacity is None:
            ceiling = int(value) * (len(samples) * 1000 // rate) // 8000
            capacity = int(value) if codec == "digest" else max(10, ceiling)
        kind, samples = ("int16", samples) if samples.dtype == np.int16 else ("float", samples.astype("f4"))
        words = map(str, [self.driver, codec, rate, value, kind, block, spans, capacity])
        result = subprocess.run(list(words), input=samples.tobytes(), capture_output=True, timeout=600)
        if result.returncode or result.stderr:
            raise RefusedError(result.stderr.decode())
        return result.stdout
