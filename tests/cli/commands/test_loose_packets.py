"""Packets that come from a network rather than from a recording: bare, or each in a stream of its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.audio_files import motor

import stapes
from stapes.cli.main import run
from stapes.codecs.container import Record, to_bytes

RATE = 16_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decoded(data):
    Path("in").write_bytes(data)
    assert run(["decode", "in", "-o", "out.npy"]) == 0
    return np.load("out.npy")


@pytest.mark.parametrize(
    "counters", [range(1_500), range(70_000, 700_000, 9_000), [5, 6, 7, 0, 1, 2**32 - 1]]
)
def test_each_lorawan_frame_gives_one_row_whatever_its_counter(counters):
    packet = stapes.encode(motor(1), RATE)
    frames = [Record(packet, n, counter, 1.7e9 + 900 * n, 0, 1) for n, counter in enumerate(counters)]
    rows = decoded(to_bytes(frames))
    assert len(rows) == len(counters) and np.isfinite(rows).all()


def test_clips_lost_before_a_long_last_one_keep_their_rows():
    rows = decoded(to_bytes([Record(stapes.encode(motor(1.5), RATE), 1, 100, None, 100, 1.5)]))
    assert np.isnan(rows[:, 0, 0]).tolist() == [True] * 100 + [False]


@pytest.mark.parametrize("codec", ["digest", "mel", "raw", "opus"])
def test_a_bare_packet_decodes_as_it_does_in_a_stapes_file(codec):
    packet = stapes.encode(motor(2), RATE, codec)
    np.testing.assert_array_equal(decoded(packet), decoded(to_bytes([Record(packet, 1, 0, None, 0, 2)])))


def test_a_bare_packet_can_be_checked_but_is_not_written_over(capsys):
    packet = stapes.encode(motor(2), RATE)
    stapes.learn([packet] * 5).save("model")
    Path("packet").write_bytes(packet)
    assert run(["check", "model", "packet", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["state"] == "healthy"
    Path("x.stapes").write_bytes(to_bytes([Record(packet, 1, 0, None, 0, 2)]))
    assert run(["encode", "x.stapes", "-o", "packet"]) != 0
    assert Path("packet").read_bytes() == packet


def test_a_stapes_file_whose_damaged_start_looks_like_a_packet_gives_its_own_packets(capsys):
    packet = stapes.encode(motor(1), RATE)
    Path("x.stapes").write_bytes(packet + to_bytes([Record(packet, 7, 3, None, 3, 1)]))
    assert run(["info", "x.stapes", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["sequence"] == 3


@pytest.mark.parametrize(("gain", "description"), [(1, "digest:51"), (0, "digest")])
def test_info_names_a_digests_budget_only_if_the_packet_tells_it(gain, description, capsys):
    Path("packet").write_bytes(stapes.encode(gain * motor(2), RATE, "digest:51"))
    assert run(["info", "packet", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["description"] == description
