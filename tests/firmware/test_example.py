"""The example firmware on an emulated Cortex-M4F."""

import json
import subprocess
import sys

import numpy as np
import pytest
from firmware.conformance import assert_conforms, pcm_of
from firmware.emulator import TOOLS, build_example, output_of, run
from support.machines import pump_packets

import stapes
from stapes.codecs.container import read_records
from stapes.signal.reading import read_whole
from stapes.signal.simulate import Pump


@pytest.fixture(scope="module")
def built(needs, tmp_path_factory):
    needs(*TOOLS)
    return build_example(tmp_path_factory.mktemp("firmware"))


def checked(model, sounds, built, folder):
    """Whether `stapes check` finds a fault in each clip that the board hears."""
    serial = run(built / "digest.elf", np.rint(32768 * np.concatenate(sounds)), 16_000).serial
    model.save(folder / "machine.model")
    (folder / "board.stapes").write_bytes(bytes.fromhex(serial))
    command = [sys.executable, "-m", "stapes", "check", "machine.model", "board.stapes", "--json"]
    lines = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout.splitlines()
    return [(verdict["start"], verdict["anomaly"]) for verdict in map(json.loads, lines)]


def test_check_finds_the_worn_bearing_that_the_board_heard(built, tmp_path):
    random = np.random.default_rng(1)
    sounds = [Pump(bearing_wear=wear).record(10, random) for wear in (0, 1)]
    model = stapes.learn(pump_packets(25, seed=0, seconds=10))
    assert checked(model, sounds, built, tmp_path) == [(0, False), (10, True)]


def test_check_finds_the_faulty_valve_that_the_board_heard(built, recordings, tmp_path):
    valve = recordings / "machines" / "valve"
    model = stapes.learn(
        stapes.encode(read_whole(path).samples, 16_000) for path in sorted((valve / "train").glob("*.flac"))
    )
    sounds = [read_whole(min((valve / "test").glob(f"*{kind}*"))).samples for kind in ("normal", "anomaly")]
    assert checked(model, sounds, built, tmp_path) == [(0, False), (10, True)]


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_a_digest_fits_a_small_chip(built, encode_fast, rate):
    pcm = pcm_of("pump", rate, 10)
    result = run(built / "digest.elf", pcm, rate)
    (record,) = read_records(bytes.fromhex(result.serial))
    assert (result.status, record.seconds, record.time) == (0, 10, None)
    assert record.packet[:30] == encode_fast(pcm, rate, "digest:30")
    assert result.statics + result.stack <= 32_000
    assert result.flash <= 48_000
    assert 1e6 < result.instructions / 10 <= 10e6


def test_mel_from_the_board_conforms(built):
    pcm = pcm_of("calls", 16_000, 5)
    (record,) = read_records(bytes.fromhex(run(built / "mel.elf", pcm, 16_000).serial))
    assert_conforms(record.packet, stapes.encode(pcm, 16_000, "mel:400"), pcm, 16_000)


def test_the_board_says_why_it_has_no_packet(built):
    result = run(built / "digest.elf", np.zeros(8_000), 8_000)
    assert (result.status, result.serial) == (3, "# the sample rate must be from 16,000 to 96,000\n")


@pytest.mark.parametrize("firmware", ["digest.elf", "mel.elf"])
def test_no_heap_and_no_double_precision_is_linked(built, firmware):
    symbols = output_of("arm-none-eabi-nm", built / firmware)
    assert "stapes_code" in symbols
    assert [word for word in ("malloc", "sbrk", "__aeabi_d", "__aeabi_f2d") if word in symbols] == []
