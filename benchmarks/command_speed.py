"""CPU time and peak memory of the commands, beside the same work through the Python API (Linux).

    python benchmarks/command_speed.py [CLIPS]

Each takes one simulated clip, and then many. The rows on `tags` use the tagger that `stapes listen` would.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Before NumPy loads.

import subprocess
import sys
import time
import wave
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import stapes
from stapes.signal.simulate import RATE, Pump, street_sound

SECONDS, BASELINE = 2, 50
SOUNDS = "engine", "siren", "car_horn", "church_bells"

# A process inherits its parent's peak memory, so a small one starts the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


def cost_of(*arguments):
    """A command's CPU seconds and peak megabytes."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, "-m", "stapes", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr)
    return tuple(map(float, ended.stdout.split()))


def write_sound(path, clips):
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for clip in clips:
            file.writeframesraw((clip * 2**15).astype("<i2").tobytes())


def write_packets(path, packets):
    """A clip a minute."""
    records = (
        stapes.Record(packet, 1, at, 1.7e9 + 60 * at, 60 * at, SECONDS) for at, packet in enumerate(packets)
    )
    stapes.write_records(path, records)


def packets_of(path):
    return [record.packet for record in stapes.read_records(path)]


def prepare(clips):
    """The pump wears in the last tenth of its clips."""
    random = np.random.default_rng(0)
    wears = [float(at > 0.9 * clips) for at in range(clips)]
    write_sound("many.wav", (Pump(bearing_wear=wear).record(SECONDS, random) for wear in wears))
    write_sound("one.wav", [Pump().record(SECONDS, random)])
    digests = [record.packet for record in stapes.encode_file("many.wav", clip_seconds=SECONDS)]
    stapes.learn(digests[:BASELINE]).save("pump.model")
    write_packets("one.stapes", digests[:1])
    write_packets("many.stapes", digests)
    write_packets("one-baseline.stapes", digests[:BASELINE])
    write_packets("many-baseline.stapes", digests[: min(2_000, int(0.9 * clips))])
    tags = []
    for sound in SOUNDS:
        own = [stapes.encode(0.02 * street_sound(sound, SECONDS, random), RATE, "tags") for _ in range(25)]
        tags += own
        for size, count in (("one", 5), ("many", clips // len(SOUNDS))):
            (folder := Path(f"{size}-labelled", sound)).mkdir(parents=True)
            for at, packet in enumerate(islice(cycle(own), count)):
                record = stapes.Record(packet, random.integers(2**62).item(), 0, None, 0, SECONDS)
                stapes.write_records(folder / f"{at}.stapes", [record])
    write_packets("one-tags.stapes", tags[:1])
    write_packets("many-tags.stapes", islice(cycle(tags), clips))


def check_all():
    model, machine = stapes.load("pump.model"), stapes.Machine(1470)
    return [model.check(packet, machine) for packet in packets_of("many.stapes")]


def watch_all():
    monitor = stapes.Monitor(stapes.load("pump.model"), machine=stapes.Machine(1470))
    return monitor.feed(stapes.read_records("many.stapes"))


# Each command, where {} is "one" or "many", and the same work on many in Python.
JOBS = {
    "--help": None,
    "info {}.stapes": lambda: packets_of("many.stapes"),
    f"encode {{}}.wav -o out.stapes --clip {SECONDS}": lambda: list(
        stapes.encode_file("many.wav", clip_seconds=SECONDS)
    ),
    "decode {}.stapes -o out.npy": lambda: list(map(stapes.decode, packets_of("many.stapes"))),
    "learn {}-baseline.stapes -o out.model": lambda: stapes.learn(packets_of("many-baseline.stapes")),
    "check pump.model {}.stapes --rpm 1470": check_all,
    "watch {}.stapes --model pump.model --rpm 1470": watch_all,
    "listen {}-tags.stapes": lambda: list(map(stapes.listen, packets_of("many-tags.stapes"))),
    "train {}-labelled --codec tags -o site.model": None,
    "classify site.model {}-tags.stapes": None,
}


def main():
    clips = int(sys.argv[1]) if len(sys.argv) > 1 else 4_000
    with TemporaryDirectory() as folder, chdir(folder):
        prepare(clips)
        print(f"{'CPU time and peak memory':24} {'One clip':>15} {f'{clips:,} clips':>15} {'In Python':>10}")
        for command, function in JOBS.items():
            costs = (cost_of(*command.format(size).split()) for size in ("one", "many"))
            row = " ".join(f"{seconds:6.2f} s {megabytes:3.0f} MB" for seconds, megabytes in costs)
            if function:
                began = time.process_time()
                function()
                row += f" {time.process_time() - began:8.2f} s"
            print(f"{command.split()[0]:24} {row}", flush=True)


if __name__ == "__main__":
    main()
