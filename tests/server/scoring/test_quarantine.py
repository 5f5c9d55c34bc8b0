import sys
import threading

import numpy as np
import pytest
from support.brokers import wait_until
from support.classifiers import WEIGHTS
from support.serving import Machine, batch, healthy, rows

import stapes
from stapes.archive import Archive
from stapes.codecs.container import read_records
from stapes.server import worker
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.fleet.export import records_of
from stapes.server.ingest import store
from stapes.server.scoring import quarantine
from stapes.server.scoring.scheduler import Scorer
from stapes.server.settings import Settings
from stapes.tasks.detect.nearest.detector import NearestDetector
from stapes.tasks.monitor import feed_all

# The real scoring process, whose decoder dies of one packet and then hangs on it.
FRAIL = """
import os, pathlib, sys, time
from stapes.server import worker
from stapes.tasks.detect.model import Model

def read(model, packets, results, whole=Model._read, crashes=pathlib.Path(sys.argv[2])):
    if bytes.fromhex(sys.argv[1]) in packets:
        if len(crashes.read_text()) == 2:
            crashes.write_text("hangs")
            time.sleep(3_600)
        crashes.write_text(crashes.read_text() + "x")
        os.kill(os.getpid(), 9)
    return whole(model, packets, results)

Model._read = read
worker.main()
"""


@pytest.mark.slow
def test_a_packet_that_crashes_or_hangs_its_decoder_is_set_aside_alone(
    database, monkeypatch, tmp_path, caplog
):
    machine, (harmful,), crashes = Machine(database, baseline_clips=20), healthy(22, 23), tmp_path / "crashes"
    machine.send(healthy(0, 20))
    machine.send(healthy(20, 25), score=False)
    crashes.touch()
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", FRAIL, harmful.hex(), crashes])
    stopping = threading.Event()
    supervisor = threading.Thread(target=worker.supervise, args=[Settings(database.folder), stopping])
    supervisor.start()
    try:
        wait_until(lambda: crashes.read_text() == "hangs")
        with monkeypatch.context() as impatient:
            impatient.setattr(quarantine, "PATIENCE_SECONDS", 0)
            wait_until(lambda: caplog.text.count("at clip 23") == 2)
        wait_until(lambda: not machine.clips[-1].pending)
    finally:
        stopping.set()
        supervisor.join()
    assert [clip.sequence for clip in machine.clips[20:] if clip.score is None] == [22]
    assert store.take_packets(database, machine.id, batch([harmful], 22)).rejected == 1
    (kept,) = rows(database, schema.set_aside)
    assert [record.packet for record in read_records(kept.data)] == [harmful]
    actions.score_again(database, machine.id)
    machine.scorer.drain()
    assert (machine.clips[22].verdict, machine.clips[22].reason) == ("refused", kept.reason)
    assert len(list(records_of(database, machine.id, healthy=False))) == 24


def test_no_suspect_is_current_while_a_model_is_fitted(database, monkeypatch):
    """A large one takes seconds and much memory, so that is when a scorer gets killed."""
    machine, current, whole = Machine(database, baseline_clips=20), [], NearestDetector.__init__
    machine.send(healthy(0, 20))
    machine.send([*healthy(20, 22), healthy(22, 23)[0][:24]], score=False)
    scorer = Scorer(database, quarantine.CurrentClipMarker(suspects=[clip.id for clip in machine.clips]))

    def fit(*arguments, **options):
        current.append(scorer.cache.marker.clip_id)
        whole(*arguments, **options)

    monkeypatch.setattr(NearestDetector, "__init__", fit)
    scorer.drain()
    assert current == [0, 0] and all(clip.score is not None for clip in machine.clips[20:])


# The real scoring process, which is killed the first two times that it makes one of these.
KILLED = """
import os, pathlib, pkgutil, sys
from stapes.server import worker

opened, kills = pkgutil.resolve_name(sys.argv[1]), pathlib.Path(sys.argv[2])

def opening(*arguments, whole=opened.__init__, **options):
    if len(kills.read_text()) < 2:
        kills.write_text(kills.read_text() + "x")
        os.kill(os.getpid(), 9)
    whole(*arguments, **options)

opened.__init__ = opening
worker.main()
"""


def score_despite_two_kills(machine, opened, monkeypatch, kills):
    kills.touch()
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", KILLED, opened, kills])
    monkeypatch.setattr(worker, "_RETRY_SECONDS", 0)
    stopping = threading.Event()
    supervisor = threading.Thread(target=worker.supervise, args=[Settings(machine.database.folder), stopping])
    supervisor.start()
    try:
        wait_until(lambda: not machine.clips[-1].pending)
    finally:
        stopping.set()
        supervisor.join()
    assert kills.read_text() == "xx" and rows(machine.database, schema.set_aside) == []


@pytest.mark.slow
def test_two_kills_while_a_detector_opens_cost_no_digest(database, monkeypatch, tmp_path):
    machine = Machine(database, baseline_clips=20)
    machine.send(healthy(0, 20))
    machine.send(healthy(20, 21), score=False)
    score_despite_two_kills(
        machine, "stapes.tasks.detect.nearest.detector:NearestDetector", monkeypatch, tmp_path / "k"
    )
    assert machine.clips[-1].score is not None


@pytest.mark.slow
def test_two_kills_while_a_learned_codec_loads_cost_no_packet(database, monkeypatch, tmp_path):
    machine, weights = Machine(database), Archive.load(WEIGHTS)
    actions.attach(database, weights, "weights")
    machine.scorer.drain()
    noise = np.random.default_rng(0).normal(0, 0.05, 16_000)
    machine.send([stapes.encode(noise, 16_000, "twostage", weights=weights)], score=False)
    score_despite_two_kills(machine, "stapes.nn.runtime:Graph", monkeypatch, tmp_path / "k")
    assert machine.clips[-1].level is not None


def test_after_a_crash_in_a_group_the_marker_shows_each_sensors_own_clip(database, monkeypatch):
    machines, shown = [Machine(database, name, baseline_clips=20) for name in "abc"], []
    for machine in machines:
        machine.send(healthy(0, 20))

    def send():
        for machine in machines:
            machine.send(healthy(20, 21), score=False)
        return [machine.clips[-1].id for machine in machines]

    def noting(feeds):
        shown.append((scorer.cache.marker.clip_id, len(feeds)))
        return feed_all(feeds)

    suspect, *others = send()
    scorer = Scorer(database, quarantine.CurrentClipMarker(suspects=[suspect]))
    monkeypatch.setattr("stapes.server.scoring.feeding.feed_all", noting)
    scorer.drain()
    assert sorted(shown[:2]) == [(each, 1) for each in others]
    send()
    scorer.drain()
    assert [size for _, size in shown[2:]] == [1, 3]
