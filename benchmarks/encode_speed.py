"""How much faster than libopus `stapes.encode` codes a 10 s clip on one core.

    python benchmarks/encode_speed.py [RECORDING]

Without a recording, a simulated pump is coded. The codecs take turns, so that all meet the same machine.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Before NumPy loads.

import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import av
import numpy as np

import stapes
from stapes.signal.reading import read_clips
from stapes.signal.simulate import RATE, Pump

ROUNDS = 10
CALLS_A_ROUND = 20  # The first few after another codec find cold caches.


def libopus(samples):
    """The bare encoder at its default settings, with no container and none of our code around it."""
    encoder = av.CodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = RATE, "mono", "flt", 6_000
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = RATE
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))


def main():
    if len(sys.argv) > 1:
        samples = next(read_clips(Path(sys.argv[1]))).sound.resampled(RATE).samples
    else:
        samples = Pump().record(10, np.random.default_rng(0))
    encoders = {"libopus, 6 kbit/s": partial(libopus, samples)}
    for codec in ("digest:51", "digest:222", "mel:400"):
        encoders[codec] = partial(stapes.encode, samples, RATE, codec)

    seconds = {name: [] for name in encoders}
    for _ in range(ROUNDS):
        for name, encode in encoders.items():
            for _ in range(CALLS_A_ROUND):
                started = time.perf_counter()
                encode()
                seconds[name].append(time.perf_counter() - started)

    print(f"{len(samples) / RATE:g} s at {RATE} Hz, median of {ROUNDS * CALLS_A_ROUND} calls")
    anchor = median(seconds["libopus, 6 kbit/s"])
    for name, encode in encoders.items():
        taken = median(seconds[name])
        print(f"{name:18} {len(encode()):5} bytes {1e3 * taken:7.2f} ms {anchor / taken:6.1f}x")


if __name__ == "__main__":
    main()
