"""The CPU time that a monitor takes for a digest, and the size and opening time of a large model.

    python benchmarks/monitor_speed.py

The sound is a simulated pump's.
"""

import time
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import stapes
from stapes.archive import Archive
from stapes.signal.simulate import RATE, Pump
from stapes.tasks.monitor import Clip, feed_all

CLIPS = 2_000
MONITORS, CLIPS_EACH = 200, 80


def packets(count, random, **pump):
    return [stapes.encode(Pump(**pump).record(2, random), RATE) for _ in range(count)]


def microseconds_a_clip(model, clips, batch):
    monitor, timed = stapes.Monitor(model), [(packet, 60.0 * at) for at, packet in enumerate(clips)]
    began = time.process_time()
    for first in range(0, len(timed), batch):
        monitor.feed(timed[first : first + batch])
    return 1e6 * (time.process_time() - began) / len(clips), len(monitor.state())


def microseconds_in_a_fleet(model, clips, batch):
    """Each monitor has its own clips and its own copy of the model, which an untimed clip opens."""
    fleet, archive = [], model.to_archive()
    for first in np.linspace(0, len(clips) - CLIPS_EACH - 1, MONITORS, dtype=int):
        own = [Clip(packet, 60.0 * at) for at, packet in enumerate(clips[first : first + CLIPS_EACH + 1])]
        monitor = stapes.Monitor(stapes.Model.from_archive(archive))
        monitor.feed(own[:1])
        fleet.append((monitor, own[1:]))
    began = time.process_time()
    for first in range(0, CLIPS_EACH, batch):
        for fed in feed_all([(monitor, own[first : first + batch]) for monitor, own in fleet]):
            if isinstance(fed, Exception):
                raise fed
    return 1e6 * (time.process_time() - began) / (MONITORS * CLIPS_EACH), len(monitor.state())


def opened(data, packet):
    monitor = stapes.Monitor(stapes.Model.from_archive(Archive.from_bytes(data)))
    monitor.feed([packet] * 24)
    return monitor


def main():
    random = np.random.default_rng(0)
    healthy, faulty = packets(CLIPS, random), packets(CLIPS // 4, random, bearing_wear=1)
    model = stapes.learn(healthy[:50])
    print("| Machine | Clips a batch | CPU a digest | State |\n|---|---|---|---|")
    for name, clips in (("healthy", healthy[50:]), ("in alarm", faulty * 2)):
        for batch in (1, 20, 500):
            cost, state = microseconds_a_clip(model, clips, batch)
            print(f"| {name} | {batch} | {cost:.0f} µs | {state / 1e3:.1f} kB |")
    for batch in (1, 20):
        cost, state = microseconds_in_a_fleet(model, healthy[50:], batch)
        print(f"| {MONITORS} healthy ones at once | {batch} | {cost:.0f} µs | {state / 1e3:.1f} kB |")

    print("\n| Baseline | File | Memory | Opening and 24 clips |\n|---|---|---|---|")
    for count in (50, CLIPS):
        data = stapes.learn(healthy[:count]).to_archive().to_bytes()
        began = time.process_time()
        opened(data, healthy[0])
        seconds = time.process_time() - began
        tracemalloc.start()
        monitor = opened(data, healthy[0])
        memory, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        clips = len(monitor.model.healthy)
        print(
            f"| {clips:,} clips | {len(data) / 1e3:.0f} kB | {memory / 1e6:.2f} MB | {1e3 * seconds:.0f} ms |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
