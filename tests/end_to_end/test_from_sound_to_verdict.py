"""Real recordings from a sensor's folder to the server. The tiny models show the path, not its accuracy."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from support.brokers import wait_until
from support.browsers import chromium, log_in, visiting
from support.labelled_sounds import write_backbone
from support.serving import rows
from support.twostage_weights import tiny_weights

import stapes
from stapes.codecs.fcm.geometry import unit_scaled
from stapes.codecs.files.records import records_of
from stapes.nn.training import Training
from stapes.papers.feature_coding.codec_training.presets import PRESETS, Widths
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.signal.grid import PAPER_GRID
from stapes.signal.reading import read_whole
from stapes.signal.spectrum import log_mel

CLASSES = ("sea_waves", "siren")


def machine(recordings, name):
    """Its training clips, its later healthy clips, and its faulty ones."""
    folder = recordings / "machines" / name
    return [sorted(folder.glob(pattern)) for pattern in ("train/*.flac", "test/*normal*", "test/*anomaly*")]


def packet_of(path, model):
    (record,) = records_of(path, model.codec)
    return record.packet


@pytest.fixture(scope="module")
def page(site):
    with chromium() as browser, visiting(browser, site.server.url) as opened:
        log_in(opened, "admin", site.password)
        yield opened


@pytest.mark.parametrize("transport", ["http", "mqtt"])
@pytest.mark.parametrize("name", ["valve", "compressor"])
def test_a_real_machine_is_learned_stays_healthy_and_raises_one_alarm_when_faulty(
    site, page, recordings, name, transport
):
    training, healthy, faulty = machine(recordings, name)
    sensor = site.add(f"{name}-{transport}", transport)
    sensor.send(training + healthy[::2])
    assert (sensor.status()["state"], sensor.alarms()) == ("healthy", [])
    clips = sensor.send(faulty[:20])
    (alarm,) = sensor.alarms()
    assert sensor.status()["state"] == "alarm" and alarm["clip_id"] in [clip["id"] for clip in clips]
    assert {(clip["codec"], clip["bytes"]) for clip in sensor.clips()} == {("digest", 51)}
    page.goto("/")
    row = page.get_by_role("row").filter(has_text=sensor.name).inner_text().lower()
    assert alarm["severity"] in row and alarm["explanation"].lower() in row


def test_an_alarming_clip_comes_again_as_sound_where_the_owner_allows_it(site, recordings):
    training, _, faulty = machine(recordings, "compressor")
    sensor = site.add("replay", "mqtt")
    sensor.send(training[:55])
    sensor.record(faulty[:10])
    with sensor.running("--replay", "opus"), Database.open(site.data, create=False) as database:
        worst = wait_until(sensor.alarms, "the alarm")[0]["clip_id"]
        met = schema.replays.c.clip_id == worst, schema.replays.c.packet.is_not(None)
        (replay,) = wait_until(lambda: rows(database, schema.replays, *met), "the replay")
    heard = stapes.decode(replay.packet).samples
    likeness = [np.corrcoef(heard, read_whole(path).samples)[0, 1] for path in faulty[:10]]
    assert np.argmax(likeness) == [clip["id"] for clip in sensor.clips()[55:]].index(worst)


def test_fcm_reaches_the_papers_detector(site, recordings, command, tmp_path, monkeypatch):
    from stapes.papers.feature_coding.codec_training.backbone import load_backbone
    from stapes.papers.feature_coding.codec_training.fit import fit
    from stapes.papers.feature_coding.detector import network as paper_network

    training, _, faulty = machine(recordings, "compressor")
    levels = [log_mel(read_whole(path), PAPER_GRID).db for path in training[:16]]
    small = replace(
        PRESETS["quick"], widths=Widths(12, 24, 48, 1), start_batches=4, epochs=1, fresh_batches=1
    )
    backbone = load_backbone(str(write_backbone(tmp_path / "backbone")))
    pictures = [unit_scaled(db, db.min(), db.max()) for db in levels]
    fit(pictures, backbone, "hevc", small, Training()).save(tmp_path / "weights")
    monkeypatch.setitem(paper_network.PRESETS, "quick", replace(paper_network.PRESETS["quick"], examples=8))
    codec = ["--codec", "fcm", "--weights", tmp_path / "weights"]
    command("learn", *training[:25], "-o", tmp_path / "model", "--detector", "paper", *codec)

    sensor = site.add("fcm", "mqtt", "--model", tmp_path / "model")
    clips, model = sensor.send(faulty[:4], *codec), stapes.load(tmp_path / "model")
    assert model.detector_name == "paper" and {clip["codec"] for clip in clips} == {"fcm"}
    expected = [model.check(packet_of(path, model)).score for path in faulty[:4]]
    assert [clip["score"] for clip in clips] == pytest.approx(expected, rel=1e-3)


@pytest.fixture
def esc50(recordings, tmp_path):
    """A folder of two classes from one fold, and another fold's clips with their classes."""
    later = {}
    with (recordings / "esc50" / "meta" / "esc50.csv").open() as sheet:
        for row in csv.DictReader(sheet):
            path, kind = recordings / "esc50" / "audio" / row["filename"], row["category"]
            if kind in CLASSES and row["fold"] == "1":
                (tmp_path / "sounds" / kind).mkdir(parents=True, exist_ok=True)
                (tmp_path / "sounds" / kind / path.name).symlink_to(path)
            elif kind in CLASSES and row["fold"] == "3":
                later[path] = kind
    return tmp_path / "sounds", later


@pytest.mark.parametrize(("codec", "transport"), [("mel", "http"), ("twostage", "mqtt")])
def test_esc50_clips_arrive_as_labels(site, esc50, command, tmp_path, monkeypatch, codec, transport):
    from stapes.papers.two_stage.classifiers import waveform_training
    from stapes.tasks.classify.backbone import training as finetuning

    sounds, later = esc50
    later = dict(list(later.items())[:: 1 if codec == "mel" else 2])
    if codec == "mel":
        options, network = ["--bitrate", "400"], write_backbone(tmp_path / "backbone")
        monkeypatch.setitem(finetuning._SCENE_EPOCHS, "quick", 3)
    else:
        tiny_weights().save(tmp_path / "weights")
        options, network = ["--codec", "twostage", "--weights", tmp_path / "weights"], "cnn-compressed"
        plan = waveform_training.QUICK[network]
        monkeypatch.setitem(
            waveform_training.QUICK, network, replace(plan, recipe=replace(plan.recipe, epochs=2), batch=6)
        )
    command("train", sounds, "-o", tmp_path / "model", "--network", network, *options)

    sensor = site.add(f"street-{codec}", transport, "--model", tmp_path / "model")
    clips, model = sensor.send(later, *options), stapes.load(tmp_path / "model")
    guesses = [model.classify(packet_of(path, model)).top[0] for path in later]
    assert [(clip["label"], pytest.approx(clip["probability"], abs=1e-3)) for clip in clips] == guesses
    if codec == "mel":  # The other model trains too little to be right.
        assert (
            np.mean([clip["label"] == kind for clip, kind in zip(clips, later.values(), strict=True)]) > 0.6
        )
