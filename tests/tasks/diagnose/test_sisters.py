import numpy as np
import pytest
import soundfile
from scipy import signal
from support.machines import pump_packets

import stapes
from stapes.tasks.detect.digests import decode_digest
from stapes.tasks.diagnose.sisters import Profile, compare

CLIPS = 24


def mounted(clips, seed):
    """Real clips as heard through a simulated mounting: a gain, a tilt and two resonances."""
    random, rate = np.random.default_rng(seed), clips[0][1]
    hertz = np.linspace(0, rate / 2, 513)
    octaves = np.log2(np.maximum(hertz, 50) / 1_000)
    db = random.uniform(-12, 0) + random.uniform(-2, 2) * octaves
    for _ in range(2):
        db += random.uniform(-8, 8) / (1 + ((octaves - random.uniform(-2, 2.7)) / 0.25) ** 2)
    taps = signal.minimum_phase(signal.firwin2(511, hertz, 10 ** (db / 10), fs=rate))
    heard = (signal.oaconvolve(samples, taps)[: len(samples)] for samples, _ in clips)
    return Profile.of([decode_digest(stapes.encode(samples, rate)) for samples in heard])


def check(healthy, faulty):
    sisters = [mounted(clips, seed) for seed, clips in enumerate(healthy)]
    assert max(each.size for each in compare(sisters)) < 1
    found = compare([mounted(faulty, 99), *sisters])
    assert max(each.size for each in found[1:]) < min(1, found[0].size)
    return found[0]


def faulty_among_healthy(recordings, machine, fault):
    folder = recordings / "machines" / machine
    healthy = [soundfile.read(path) for path in sorted(folder.glob("*/*normal*"))[: 4 * CLIPS]]
    faulty = [soundfile.read(path) for path in sorted(folder.glob(f"test/{fault}"))[:CLIPS]]
    return check([healthy[first : first + CLIPS] for first in range(0, len(healthy), CLIPS)], faulty)


def test_a_leaking_compressor_stands_out_and_no_healthy_one_does(recordings):
    assert faulty_among_healthy(recordings, "compressor", "*_liv.flac").size > 1


@pytest.mark.slow
def test_a_faulty_valve_comes_first_and_near_the_limit(recordings):
    assert faulty_among_healthy(recordings, "valve", "*target*anomaly*").size > 0.8


def test_a_simulated_pump_that_only_runs_slower_does_not_stand_out():
    pumps = [pump_packets(12, seed, 2, shaft_hz=24.5 if seed else 23.3) for seed in range(4)]
    slow = compare([Profile.of(list(map(decode_digest, packets))) for packets in pumps])[0]
    assert slow.size < 1 and "slower" in slow.text


def test_one_simulated_whistle_stands_out():
    random, whistle = np.random.default_rng(0), 0.1 * np.sin(2 * np.pi * 2_000 * np.arange(16_000) / 16_000)
    machines = [
        [(random.normal(tone, 0.05, 16_000), 16_000) for _ in range(12)] for tone in (whistle, 0, 0, 0, 0)
    ]
    assert "a tone near 2,000 Hz" in check(machines[1:], machines[0]).text


def test_a_damaged_race_stands_out_by_its_impacts(recordings):
    def clips(name, first):
        path = recordings / "lives" / f"{name}.flac"
        rate = soundfile.info(path).samplerate
        return [soundfile.read(path, rate, at * rate) for at in range(first, first + CLIPS)]

    healthy = [clips(name, first) for name in ("ims_1", "ims_3") for first in (5, 500)]
    assert "impacts at 236 Hz" in check(healthy, clips("ims_1", 726)).text
