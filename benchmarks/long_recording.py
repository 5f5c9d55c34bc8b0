"""Time and peak memory of `stapes encode` on simulated recordings of 1 and 10 hours (Linux).

    python benchmarks/long_recording.py

Needs 1.2 GB of temporary disk space.
"""

import os
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np

from stapes.signal.simulate import RATE, Pump


def write_recording(path, hours):
    clip = (Pump().record(10, np.random.default_rng(0)) * 2**15).astype("<i2").tobytes()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for _ in range(360 * hours):
            file.writeframesraw(clip)


def main():
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "long.wav")
        for hours in (1, 10):
            write_recording(recording, hours)
            for codec in ("digest:51", "mel:400"):
                arguments = ["encode", recording, "-o", Path(folder, "long.stapes"), "--codec", codec]
                started = time.perf_counter()
                encoder = subprocess.Popen(
                    [sys.executable, "-m", "stapes", *arguments], stdout=subprocess.DEVNULL
                )
                _, status, usage = os.wait4(encoder.pid, 0)
                if status:
                    sys.exit("stapes encode failed")
                taken = time.perf_counter() - started
                print(f"{hours:2} h  {codec:10} {taken:6.1f} s {usage.ru_maxrss * 1024 / 1e6:5.0f} MB")


if __name__ == "__main__":
    main()
