import re

import pytest
from support.serving import Machine, batch, healthy, rows
from support.viewing import alarming, client_of, words

from stapes.server.db import schema


@pytest.mark.parametrize(
    ("path", "outcome", "state"),
    [("/alarms/1/normal", "normal", "healthy"), ("/sensors/1/relearn", "relearned", "learning")],
)
def test_ending_an_alarm_asks_first_and_notes_who_did(database, client, path, outcome, state):
    pump = alarming(database)
    assert "Cancel" in words(client.get(path)) and pump.state == "alarm"
    assert " by ada" in words(client.post(path))
    assert (pump.alarms[0].outcome, pump.state) == (outcome, state)
    assert client.post("/alarms/1/acknowledge").status_code == 409


def test_a_reader_is_offered_no_action(database):
    alarming(database)
    reader = client_of(database, "read")
    for path in ("/", "/sensors/1", "/clips/30"):
        assert not re.search("/add|/acknowledge|/normal|/relearn|/settings|/replay", reader.get(path).text)


def test_a_replaced_token_works_and_the_old_one_does_not(database, client):
    old = Machine(database).token
    new = re.search("stp_[A-Za-z0-9_-]+", client.post("/sensors/1/token").text)[0]
    sent = [
        client.post("/v1/packets", content=batch(healthy(0, 1)), headers={"Authorization": f"Bearer {each}"})
        for each in (old, new)
    ]
    assert [response.status_code for response in sent] == [401, 200]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"name": "pump"}, "already a sensor"),
        ({"calibration": "loud"}, "a number"),
        ({"calibration": "nan"}, "from -200"),
        ({"dev_eui": "12"}, "16 hex"),
    ],
)
def test_a_wrong_field_is_named_and_what_was_typed_is_kept(database, client, typed, cause):
    Machine(database)
    typed = {"name": "fan", **typed}
    response = client.post("/add", data=typed)
    assert response.is_client_error and cause in response.text and len(rows(database, schema.sensors)) == 1
    assert all(f'value="{value}"' in response.text for value in typed.values())


def test_settings_are_changed_and_cleared_and_a_sensor_is_removed(database, client):
    pump = Machine(database, calibration=0)
    assert 'name="calibration" value="0"' in client.get("/sensors/1/settings").text
    client.post("/sensors/1/settings", data={"name": " fan ", "task": "detect", "calibration": ""})
    assert (pump.row.name, pump.row.task, pump.row.calibration) == ("fan", "detect", None)
    assert "for good" in words(client.get("/sensors/1/remove"))
    assert "No sensors yet" in words(client.post("/sensors/1/remove"))
