"""The figures of the sister comparison in docs/methods/sisters.md, from packets alone.

    python benchmarks/sisters.py DATA

DATA has `machines/compressor`, `machines/valve` and `lives`. It needs the `test` extra.
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import stapes
from stapes.tasks.detect.digests import decode_digest
from stapes.tasks.diagnose.sisters import Profile, compare

CLIPS, HEALTHY_GROUPS, FAULTY_GROUPS = 24, 500, 30
HEALTHY = "healthy"


def machines(data):
    """Each one's family, condition, bearing if the family has separate ones, and clips."""
    for family in ("compressor", "valve"):
        files = defaultdict(list)
        for path in sorted((data / "machines" / family).glob("*/*.flac")):
            fault = path.stem.split("_")[-1 if family == "compressor" else 2]
            domain = fault if family == "valve" else ""
            files[HEALTHY if "normal" in path.name else fault, domain].append(path)
        for (condition, _), paths in files.items():
            for at in range(0, len(paths) - CLIPS + 1, CLIPS):
                yield family, condition, None, [soundfile.read(path) for path in paths[at : at + CLIPS]]
    for life in csv.DictReader((data / "lives" / "lives.csv").read_text().splitlines()):
        samples, rate = soundfile.read(data / "lives" / life["file"], dtype="float32")
        name, count = Path(life["file"]).stem, int(life["clips"])
        clips = samples[: count * int(float(life["clip_seconds"]) * rate)].reshape(count, -1)
        starts = [(HEALTHY, 5), (HEALTHY, int(life["healthy_clips"]) - CLIPS)]
        if name.startswith("ims"):
            family, bearing = "IMS", None
            starts += [(f"{name} at three quarters", count * 3 // 4 - CLIPS // 2)]
            starts += [(f"{name} near its end", count - CLIPS - 3)]
        else:
            family, bearing = "FEMTO", name
            starts += [("near the end of each life", count - CLIPS - 3)]
        for condition, at in starts:
            yield family, condition, bearing, [(clip, rate) for clip in clips[at : at + CLIPS]]


def mounting(rng, rate):
    """A filter with a gain, a tilt and two resonances."""
    hertz = np.linspace(0, rate / 2, 513)
    octaves = np.log2(np.maximum(hertz, 50) / 1000)
    gain = rng.uniform(-12, 0) + rng.uniform(-2, 2) * octaves
    for _ in range(2):
        gain += rng.uniform(-8, 8) / (1 + ((octaves - rng.uniform(-2, 2.7)) / 0.25) ** 2)
    # `minimum_phase` takes the square root of the response.
    return signal.minimum_phase(signal.firwin2(511, hertz, 10 ** (gain / 10), fs=rate))


def profiles(clips, rng):
    """As recorded, and through two mountings."""
    rate = clips[0][1]
    heard = [[clip for clip, _ in clips]]
    for taps in (mounting(rng, rate), mounting(rng, rate)):
        heard.append([signal.oaconvolve(clip, taps)[: len(clip)] for clip, _ in clips])
    return [Profile.of([decode_digest(stapes.encode(clip, rate)) for clip in each]) for each in heard]


def main(data):
    rng, pick = np.random.default_rng(0), random.Random(0)
    healthy, faulty = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for at, (family, condition, bearing, clips) in enumerate(machines(data)):
        if condition == HEALTHY:
            healthy[family][bearing or at] += profiles(clips, rng)
        else:
            faulty[family, condition].append(profiles(clips, rng))

    def sisters(family, count):
        return [pick.choice(each) for each in pick.sample(list(healthy[family].values()), count)]

    wrong = [
        max(compare(sisters(family, size))).size > 1
        for family in healthy
        for size in (4, 6, 8)
        if size <= len(healthy[family])
        for _ in range(HEALTHY_GROUPS)
    ]
    print(f"A machine stood out in {sum(wrong)} of {len(wrong):,} healthy groups.\n")
    print("| Fault | Among 4 | Among 8 |\n|---|---|---|")
    for (family, condition), cases in faulty.items():
        shares = []
        for size in (4, 8):
            trials = cases * FAULTY_GROUPS if size <= len(healthy[family]) else []
            found = [compare([pick.choice(case), *sisters(family, size - 1)])[0].size > 1 for case in trials]
            shares.append(f"{np.mean(found):.0%}" if found else "")
        print(f"| {family}, {condition} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
