import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from support.audio_files import motor
from support.machines import pump_packets
from threadpoolctl import threadpool_info, threadpool_limits

import stapes
from stapes.cli.common import parallel_records
from stapes.cli.main import run
from stapes.codecs import _entropy
from stapes.codecs.mel import MelCodec
from stapes.util.child_process import ChildProcess


@pytest.fixture
def children(tmp_path, monkeypatch):
    """Those that a command starts for a folder of recordings, of which one is bad and one holds packets."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    random = np.random.default_rng(0)
    for at in range(14):
        sound = motor(2 + at % 3, 16_000)
        sf.write(f"in/20260301_10{at:02}00.wav", sound + random.normal(0, 0.01, len(sound)), 16_000)
    Path("in/20260301_100450.wav").write_text("<html>")
    stapes.write_records(
        "in/20260301_100550.stapes", stapes.encode_file("in/20260301_100000.wav", clip_seconds=1)
    )
    started = []

    def start(*arguments, **options):
        started.append(ChildProcess(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(parallel_records, "ChildProcess", start)
    monkeypatch.setattr(parallel_records, "cores", lambda: 2)
    return started


def hurry(monkeypatch):
    monkeypatch.setattr(parallel_records, "SECONDS_A_WORKER", 1e-9)
    monkeypatch.setattr(parallel_records, "_TRIAL_SECONDS", 0)


def written():
    return {path.name: path.read_bytes() for path in Path("out").glob("*")}


@pytest.mark.slow
@pytest.mark.parametrize("line", ["encode in -o out", "learn in -o out/model", "listen in --json"])
def test_workers_change_no_byte_and_no_message(children, monkeypatch, capsys, tagger, line):
    arguments = [*line.split(), "--clip", "1"]
    monkeypatch.setattr(parallel_records, "SECONDS_A_WORKER", 1e9)
    alone = run(arguments), capsys.readouterr(), written()
    assert alone[0] == 1 and "100450.wav" in alone[1].err and (alone[1].out or alone[2]) and not children
    for path in Path("out").glob("*"):
        path.unlink()
    hurry(monkeypatch)
    assert (run(arguments), capsys.readouterr(), written()) == alone
    assert len(children) == 2 and not any(child.is_running for child in children)


def test_a_small_job_starts_no_process(children):
    run(["encode", "in", "-o", "out"])
    assert len(written()) == 15 and not children


@pytest.mark.slow
def test_a_file_that_ends_its_worker_harms_no_other(children, monkeypatch, capsys):
    hurry(monkeypatch)
    crashing = (
        "import os, stapes.cli.common.parallel_records as p; real = p.records_of;"
        "p.records_of = lambda path, *rest: os._exit(9) if '100700' in path.name else real(path, *rest);"
        "p._serve()"
    )
    monkeypatch.setattr(parallel_records, "_COMMAND", [sys.executable, "-c", crashing])
    assert run(["encode", "in", "-o", "out"]) == 1
    assert "100700.wav: the process that encoded it ended with status 9" in capsys.readouterr().err
    assert len(written()) == 14


def test_an_interrupt_ends_workers_that_hang(children, monkeypatch, capsys):
    hurry(monkeypatch)
    hanging = f"import os, time; time.sleep(0.3); os.kill({os.getpid()}, {signal.SIGINT:d}); time.sleep(600)"
    commands = [[sys.executable, "-c", "import time; time.sleep(600)"], [sys.executable, "-c", hanging]]
    start = parallel_records.ChildProcess
    monkeypatch.setattr(parallel_records, "ChildProcess", lambda _, **more: start(commands.pop(0), **more))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run(["encode", "in", "-o", "out"]) == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not any(child.is_running for child in children)
    assert not any(name.endswith(".part") for name in written())


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no such setting")
def test_encoders_use_one_blas_thread_and_give_the_callers_setting_back(monkeypatch):
    seen = []
    monkeypatch.setattr(MelCodec, "encode_body", lambda *_: seen.append(blas_threads()) or b"")
    with threadpool_limits(2):
        stapes.encode(motor(1, 16_000), 16_000, "mel")
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(stapes.encode, [motor(1, 16_000)] * 20, [16_000] * 20))
        assert (seen, blas_threads()) == ([{1}], {2})


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no such setting")
def test_fitting_judging_and_feeding_use_one_blas_thread(monkeypatch):
    packets, seen, decode = pump_packets(5, seed=0), [], _entropy.decode_digest
    model = stapes.learn(packets)
    monkeypatch.setattr(_entropy, "decode_digest", lambda *args: seen.append(blas_threads()) or decode(*args))
    with threadpool_limits(2):
        model.threshold(11)
        model.judge(packets[:1])
        stapes.Monitor(model).feed(packets[:1])
    assert set().union(*seen) == {1}


def test_the_program_limits_blas_before_numpy_loads():
    check = "import sys, stapes.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
