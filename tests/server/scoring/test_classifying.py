"""Classifiers and learned codecs on the server."""

import math
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from support.classifiers import WEIGHTS, classifier_for, rain, whistles
from support.serving import LAST_YEAR, RATE, Machine, healthy, rows

import stapes
from stapes.archive import Archive
from stapes.server.access.tokens import add_token
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.web.app import create_app

NOON = 1_700_000_000 // 3_600 * 3_600


@pytest.fixture
def attach(tmp_path):
    def attach(database, sensor_id=None, labels=("siren", "rain")):
        classifier_for(labels).save(tmp_path / "city.model")
        actions.attach(database, Archive.load(tmp_path / "city.model"), "city.model", sensor_id)

    return attach


def test_sounds_are_named_and_summed_by_the_hour_with_calibrated_levels(each_database, attach):
    attach(each_database)
    street = Machine(each_database, calibration=120)
    street.send(whistles(1) + rain(3), began=NOON)
    assert [clip.label for clip in street.clips] == ["siren", "rain", "rain", "rain"]
    assert (street.state, street.row.model_id, street.row.label) == ("listening", None, "rain")
    with each_database.write() as connection:
        headers = {"Authorization": f"Bearer {add_token(connection, 'test', 'read')}"}
    (hour,) = (
        TestClient(create_app(each_database))
        .get(f"/api/v1/sensors/{street.id}/hours", headers=headers)
        .json()
    )
    assert (hour["hour"], hour["pollution_share"], hour["labels"]) == (NOON, 0.25, {"siren": 1, "rain": 3})
    loud, quiet = 1.5 * 0.05**2, 0.005**2
    assert hour["level"] == pytest.approx(120 + 10 * math.log10((loud + 3 * quiet) / 4), abs=1.5)
    assert hour["pollution_level"] == pytest.approx(120 + 10 * math.log10(loud), abs=1.5)


@pytest.mark.parametrize(("task", "verdict"), [("classify", "waiting"), ("auto", "learning")])
def test_clips_are_named_once_a_classifier_comes(each_database, attach, task, verdict):
    street = Machine(each_database, task=task)
    street.send(whistles(1) + rain(3), began=NOON)
    assert {clip.verdict for clip in street.clips} == {verdict}
    attach(each_database)
    street.scorer.drain()
    assert [clip.label for clip in street.clips] == ["siren", "rain", "rain", "rain"]
    assert [(hour.clips, hour.named) for hour in rows(each_database, schema.hours)] == [(4, 4)]
    assert street.state == "listening"


def test_a_sensors_own_classifier_can_name_its_history_anew(database, attach):
    attach(database)
    street = Machine(database)
    street.send(rain(3), began=NOON)
    attach(database, street.id, labels=("siren", "engine"))
    actions.score_again(database, street.id)
    street.scorer.drain()
    assert {row.label: row.clips for row in rows(database, schema.hour_labels)} == {"rain": 0, "engine": 3}
    assert [(hour.related, hour.unrelated) for hour in rows(database, schema.hours)] == [(3, 0)]


def test_a_classifier_for_all_stops_no_machine_being_watched(database, attach):
    pump, radio = Machine(database, baseline_clips=20), Machine(database, "radio")
    pump.send(rain(20), began=LAST_YEAR)
    attach(database)
    pump.send(whistles(10), began=LAST_YEAR + 30 * 86_400, every=60)
    radio.send(healthy(0, 3))
    assert (pump.state, pump.clips[-1].label, radio.state) == ("alarm", "siren", "learning")


def test_packets_wait_for_the_weights_with_their_fingerprint(each_database):
    weights, machine = Archive.load(WEIGHTS), Machine(each_database)
    noise = np.random.default_rng(0).normal(0, 0.05, RATE)
    machine.send([stapes.encode(noise, RATE, "twostage", weights=weights)] * 3)
    assert machine.state == "no_data" and "weights" in machine.row.detail
    for archive, verdict in [
        (replace(weights, facts={**weights.facts, "other": 1}), "waiting"),
        (weights, "learning"),
    ]:
        actions.attach(each_database, archive, "weights")
        machine.scorer.drain()
        assert {clip.verdict for clip in machine.clips} == {verdict}
    assert (machine.state, machine.row.detail) == ("learning", "3 of 50 clips")
    assert sum(hour.clips for hour in rows(each_database, schema.hours)) == 3
