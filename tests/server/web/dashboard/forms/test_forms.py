import re
import time

import pytest
from support import plant
from support.serving import DEV_EUI, Machine, batch, chirpstack, healthy, rows, sounds
from support.viewing import alarming, client_of, submit, watched, words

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
    response = submit(client, "/add", **typed)
    assert response.is_client_error and cause in response.text and len(rows(database, schema.sensors)) == 1
    assert all(f'value="{value}"' in response.text for value in typed.values())


def test_settings_are_changed_and_cleared_and_a_sensor_is_removed(database, client):
    pump = Machine(database, calibration=0)
    assert 'name="calibration" value="0"' in client.get("/sensors/1/settings").text
    client.post("/sensors/1/settings", data={"name": " fan ", "task": "detect", "calibration": ""})
    assert (pump.row.name, pump.row.task, pump.row.calibration) == ("fan", "detect", None)
    assert "for good" in words(client.get("/sensors/1/remove"))
    assert "No sensors yet" in words(client.post("/sensors/1/remove"))


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/alarms/1/normal", "/sensors/1/relearn"])
def test_a_confirmation_from_before_the_alarm_grew_is_refused(database, client, path):
    pump = Machine(database)
    pump.play(plant.baseline() + plant.packets(12, extra="hum"))
    shown = {"situation": re.search(r'name="situation" value="(\d+)"', client.get(path).text)[1]}
    pump.play(plant.packets(2, extra="hum", wear=8))
    refused = client.post(path, data=shown)
    assert (refused.status_code, pump.row.severity) == (409, "danger") and "look again" in refused.text


@pytest.mark.slow
def test_a_marking_is_shown_first_listed_and_undone(database, client):
    pump = alarming(database)
    assert pump.alarms[0].markable[1:] in words(client.get("/alarms/1/normal"))
    undo = re.search('action="([^"]*/undo)"', client.post("/alarms/1/normal").text)[1]
    assert "Marked as normal" in words(client.get("/sensors/1")) and "/undo" not in client.post(undo).text
    assert client.post(undo).status_code == 404


def test_a_machine_is_described_in_its_settings(database, client):
    pump, typed = Machine(database), {"name": "pump", "rpm": "1470", "bearing": "9,7.94,39.04", "vanes": "6"}
    assert "give the rpm" in client.post("/sensors/1/settings", data=typed | {"rpm": ""}).text
    client.post("/sensors/1/settings", data=typed)
    assert (pump.row.machine.rpm, pump.row.machine.bearing.balls, pump.row.machine.vanes) == (1470, 9, 6)
    assert all(f'value="{value}"' in client.get("/sensors/1/settings").text for value in typed.values())


def test_a_lorawan_device_is_given_the_address_and_the_token_that_its_uplinks_need(database, client):
    page = submit(client, "/add", name="pump", dev_eui=DEV_EUI, fport="7")
    assert "stp_" not in page.text and "http://testserver/v1/lorawan" in words(page)
    header = re.search(r"Bearer stp_[\w-]+", submit(client, page.url.path, "/access/tokens").text)[0]
    uplink = chirpstack(healthy(0, 1)[0], fport=7)
    assert "will still be stored" in words(client.get("/sensors/1/token"))
    client.post("/sensors/1/token")
    assert client.post("/v1/lorawan", content=uplink, headers={"Authorization": header}).json()["stored"] == 1
    submit(client, "/sensors/1/settings", dev_eui="70B3D57ED0069999")
    assert rows(database, schema.sensors)[0].fport == 7


def test_learning_again_says_what_it_waits_for(database, client):
    pump = watched(database, began=time.time() - 100)
    assert "must be running" in words(client.get("/sensors/1/relearn"))
    submit(client, "/sensors/1/relearn")
    pump.send(healthy(0, 3), began=time.time() - 50)
    assert "0 of 20 clips, since those that now arrive are from before" in words(client.get("/sensors/1"))
    pump.send(healthy(3, 5), began=time.time() + 1)
    assert pump.row.detail == "2 of 20 clips"


def test_a_change_of_codec_comes_with_advice_that_works(database, client):
    pump, other = watched(database), sounds(count=3, codec="mel:400")
    pump.send(other)
    assert "codec back to digest:51, or learn again" in words(client.get("/sensors/1"))
    submit(client, "/sensors/1/relearn")
    pump.send(other)
    assert pump.row.detail == "3 of 20 clips"


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ({"since": "2026-03-01"}, "all-sensors-from-2026-03-01-to"),
        ({"sensor": 'Kühler "2"/;'}, "Kuhler-2-to"),
    ],
)
def test_an_export_is_named_for_what_it_holds(database, client, asked, name):
    Machine(database, 'Kühler "2"/;')
    for path in ("/export.csv", "/api/v1/export.csv"):
        header = client.get(path, params=asked | {"until": "2026-03-07"}).headers["content-disposition"]
        assert f'filename="stapes-clips-{name}-2026-03-07.csv";' in header
