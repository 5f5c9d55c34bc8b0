from collections import UserList

import numpy as np
import pytest

import stapes
from stapes import Bearing, Machine
from stapes.signal.reading import read_whole
from stapes.tasks.diagnose import HealthyClips, diagnose

RATE = 16_000
BEARING = Bearing(9, 7.94, 39.04)
MOTOR = Machine(1797, BEARING, vanes=7)
SHAFT = MOTOR.shaft_hz
RATES = {part: order * SHAFT for part, order in BEARING.orders.items()}
MODULATION = {"inner race": SHAFT, "ball": RATES["cage"]}


def clip(knocks=None, modulation=0, tones=(), seconds=1, gain=1, seed=0):
    """The 51-byte digest of simulated noise, knocks at a rate, and tones as pairs of Hz and amplitude."""
    random = np.random.default_rng(seed)
    time = np.arange(seconds * RATE) / RATE
    sound = random.normal(0, 0.03, len(time)) + sum(
        size * np.sin(2 * np.pi * hz * time) for hz, size in tones
    )
    if knocks:
        moments, hits = np.arange(0, seconds - 0.001, 1 / knocks), np.zeros(len(time))
        hits[(moments * RATE).astype(int)] = np.maximum(0, np.cos(2 * np.pi * modulation * moments) + 0.6)
        ring = np.exp(-1_200 * time[:64]) * np.sin(2 * np.pi * 3_000 * time[:64])
        sound += np.convolve(hits, 2 * ring / np.sqrt(knocks))[: len(time)]
    return stapes.decode(stapes.encode(gain * sound, RATE))


def healthy(**sound):
    return [clip(seed=seed, **sound) for seed in range(1, 6)]


def part(recent, before=None, machine=MOTOR):
    found = diagnose(machine, recent, HealthyClips(before or healthy()))
    return found and found.part


@pytest.mark.parametrize("speed", [0.97, 1, 1.02])
@pytest.mark.parametrize("faulty", ["outer race", "inner race", "ball"])
def test_a_flaw_is_named_though_the_speed_is_a_little_off(faulty, speed):
    assert part([clip(speed * RATES[faulty], speed * MODULATION.get(faulty, 0))]) == faulty


def test_a_cage_and_a_gear_tooth_are_named():
    assert part([clip(RATES["cage"], seconds=3)], healthy(seconds=3)) == "cage"
    assert part([clip(SHAFT)], machine=Machine(1797, BEARING, teeth=23)) == "gear tooth"


@pytest.mark.parametrize(
    "knocks", [None, SHAFT, 4 * SHAFT, 100, 120, 73, 195, 1000 - RATES["outer race"] * 5]
)
def test_knocks_at_no_parts_rate_name_none(knocks):
    assert part([clip(knocks)]) is None


def test_a_line_with_the_slow_beat_of_syllables_names_none():
    time = np.arange(RATE) / RATE
    noise, pitch = (
        np.random.default_rng(0).normal(0, 0.03, RATE),
        np.cos(2 * np.pi * RATES["inner race"] * time),
    )
    for syllables, expected in [(0, "inner race"), (0.3, None)]:
        sound = noise * (1 + 0.3 * pitch + syllables * np.cos(2 * np.pi * 5 * time))
        assert part([stapes.decode(stapes.encode(sound, RATE))]) == expected


def test_a_line_that_the_healthy_machine_had_names_none():
    assert part([clip(RATES["outer race"])], healthy(knocks=0.98 * RATES["outer race"])) is None


def test_the_evidence_gives_the_rate_that_was_heard_and_the_one_expected():
    found = diagnose(MOTOR, [clip(105), clip(), clip(105)], HealthyClips(healthy()))
    assert str(found).startswith("outer race: impacts 105 times a second, with harmonics, stand ")
    assert found.evidence.endswith("this fault gives 107 at 1797 rpm (in 2 of the last 3 clips)")


def test_clips_that_disagree_or_seldom_name_a_part_name_none():
    outer, inner = clip(RATES["outer race"]), clip(RATES["inner race"], SHAFT)
    assert part([outer, inner, outer, inner]) is None
    assert part([outer, *healthy()]) is None
    assert diagnose(MOTOR, [], HealthyClips(healthy())) is diagnose(MOTOR, [outer], HealthyClips([])) is None


def test_the_healthy_clips_are_read_once_and_only_when_a_line_fits_a_part():
    class Counted(UserList):
        reads = 0

        def __iter__(self):
            Counted.reads += 1
            return iter(self.data)

    before = HealthyClips(Counted(healthy()))
    assert (diagnose(MOTOR, [clip()], before), Counted.reads) == (None, 0)
    parts = [diagnose(MOTOR, [clip(RATES["outer race"], seed=seed)], before).part for seed in (6, 7)]
    assert (parts, Counted.reads) == (["outer race"] * 2, 1)


@pytest.mark.parametrize(
    ("tones", "expected"),
    [
        ([(SHAFT, 0.08)], "unbalance"),
        ([(SHAFT, 0.04), (2 * SHAFT, 0.08)], "misalignment"),
        ([(7 * SHAFT, 0.08)], "vanes"),
        ([(23 * SHAFT, 0.08)], "gear mesh"),
        ([(60, 0.08), (180, 0.03)], None),
        ([(500, 0.08)], None),
        ([(23 * SHAFT, 0.08), (24 * SHAFT, 0.05), (46 * SHAFT, 0.05)], "gear mesh"),
        ([(23 * SHAFT, 0.08), (1_130, 0.08)], None),
    ],
)
def test_a_new_tone_names_the_fault_of_its_order_but_mains_hum_does_not(tones, expected):
    assert part([clip(tones=tones)], machine=Machine(1797, BEARING, 7, 23)) == expected


def test_a_tone_counts_only_if_it_grew_by_more_than_the_rest():
    before = healthy(tones=[(SHAFT, 0.02)])
    assert part([clip(tones=[(SHAFT, 0.02)], gain=4)], before) is None
    assert part([clip(tones=[(SHAFT, 0.1)])], before) == "unbalance"


def test_random_bearings_mostly_get_the_right_part_and_never_a_wrong_one():
    random, before, right = np.random.default_rng(0), healthy(), 0
    for seed in range(40):
        balls = random.integers(7, 18)
        bearing = Bearing(balls, np.pi * 50 / balls * random.uniform(0.45, 0.75), 50)
        machine = Machine(random.choice([740, 980, 1480, 1780, 2950]), bearing)
        shaft = machine.shaft_hz * random.uniform(0.975, 1.015)
        for faulty, order in {"outer race": 0, "inner race": 1, "ball": bearing.orders["cage"]}.items():
            found = part([clip(bearing.orders[faulty] * shaft, order * shaft, seed=seed)], before, machine)
            assert found in (faulty, None)
            right += found == faulty
    assert right >= 90


def seconds_of(path):
    sound = read_whole(path)
    seconds = sound.samples[: int(sound.seconds) * sound.rate].reshape(-1, sound.rate)
    return seconds, sound.rate


def test_every_second_of_a_real_race_fault_is_named_and_no_ball_fault_wrongly(recordings):
    packets = {}
    for path in (recordings / "bearings").glob("*.flac"):
        seconds, rate = seconds_of(path)
        packets[path.stem] = [stapes.encode(second, rate) for second in seconds]
    model = stapes.learn(packets["normal"])
    assert len(packets) == 6
    for name, some in packets.items():
        named = {model.check(packet, Machine(1797, BEARING)).diagnosis for packet in some}
        kind = name.split("_")[0]
        assert named <= {"normal": {None}, "ball": {None, "ball"}}.get(kind, {f"{kind} race"}), name
