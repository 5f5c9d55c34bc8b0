"""How much faster than libopus `stapes.encode` codes a 10 s clip on one core.

    python benchmarks/encode_speed.py [RECORDING]

Without a recording, a simulated pump is coded. The codecs take turns, so that all meet the same machine:
first 20 calls at a time, and then clip by clip, where each call follows libopus and finds cold caches.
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
import soxr

import stapes
from stapes.signal.reading import read_clips
from stapes.signal.simulate import RATE, Pump

ROUNDS = 10
CALLS_A_ROUND = 20
OPUS = "libopus, 6 kbit/s"


def libopus(samples):
    """The bare encoder at its default settings, with no container and none of our code around it."""
    encoder = av.CodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = RATE, "mono", "flt", 6_000
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = RATE
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))


def timed(encode):
    started = time.process_time()
    encode()
    return time.process_time() - started


def main():
    if len(sys.argv) > 1:
        samples = next(read_clips(Path(sys.argv[1]))).sound.resampled(RATE).samples
    else:
        samples = Pump().record(10, np.random.default_rng(0))
    encoders = {OPUS: partial(libopus, samples)}
    for codec in ("digest:51", "digest:222", "mel:400"):
        for rate in (RATE, 48_000):
            sound = soxr.resample(samples, RATE, rate)
            encoders[f"{codec}, {rate // 1000} kHz"] = partial(stapes.encode, sound, rate, codec)

    in_runs, in_turns = ({name: [] for name in encoders} for _ in range(2))
    for _ in range(ROUNDS):
        for name, encode in encoders.items():
            in_runs[name] += [timed(encode) for _ in range(CALLS_A_ROUND)]
            for _ in range(CALLS_A_ROUND // 4):
                in_turns[OPUS].append(timed(encoders[OPUS]))
                in_turns[name].append(timed(encode))

    print(f"{len(samples) / RATE:g} s; median CPU time in runs of {CALLS_A_ROUND} calls, and clip by clip")
    for name, encode in encoders.items():
        taken = [(median(seconds[name]), median(seconds[OPUS])) for seconds in (in_runs, in_turns)]
        columns = (f"{1e3 * ours:7.2f} ms {anchor / ours:5.1f}x" for ours, anchor in taken)
        print(f"{name:19} {len(encode()):5} bytes", *columns)


if __name__ == "__main__":
    main()
