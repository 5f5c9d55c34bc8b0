import json
import time

import pytest
from support.serving import Machine, Receiver, dead, faulty, healthy
from support.viewing import HOSTILE, alarming, client_of, form_of, logged_in, names, submit, watched, words

from stapes.cli.main import run
from stapes.server.admin import actions
from stapes.server.assets import muting
from stapes.server.notify.channels.webhook import Webhook
from stapes.server.notify.delivery import LONGEST_WAIT, DeliveryWorker


def log_of(client):
    entries = client.get("/api/v1/sensors/1/log").json()
    return [(each["author"], each["action"], each["note"]) for each in reversed(entries)]


@pytest.mark.slow
def test_the_log_tells_who_did_what_by_every_way_in(database, client, capsys):
    alarming(database)
    bob, data = logged_in(database, "bob"), ["--data", str(database.folder)]
    assert client.post("/api/v1/alarms/1/acknowledge", json={"note": "on my way"}).status_code == 204
    client.post("/api/v1/alarms/1/acknowledge?note=there")
    submit(bob, "/alarms/1", "/alarms/1/outcome", outcome="confirmed", note=HOSTILE)
    submit(bob, "/sensors/1/settings", site="North")
    assert run(["sensor", "outcome", "pump", "repaired", "--note", "new\r\nbearing", *data]) == 0
    client.post("/api/v1/sensors/1/relearn")
    client.post("/api/v1/sensors/1/token")
    assert log_of(client)[1:] == [
        (None, "alarm", ""),
        ("ada", "acknowledged", "on my way"),
        ("ada", "note", "there"),
        ("bob", "assessed", HOSTILE),
        ("bob", "changed", ""),
        ("the command line", "assessed", "new\nbearing"),
        ("ada", "relearned", ""),
        ("ada", "token", ""),
    ]
    assert "bob changed site from none to North" in words(page := bob.get("/sensors/1/log"))
    assert "<img" not in page.text and HOSTILE in words(bob.get("/alarms/1"))
    assert names(bob.get("/alarms?outcome=repaired&site=north")) == ["pump"]
    assert not names(bob.get("/alarms?outcome=none")) and not client.get("/api/v1/alarms?site=South").json()
    assert run(["sensor", "log", "pump", "--json", *data]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["text"] == "replaced its token"


def test_a_note_that_cannot_be_kept_refuses_its_action(database, client):
    machine = alarming(database)
    for body in ({"note": "x" * 4_001}, {"note": "a\x00b"}, {"comment": "lost"}):
        assert client.post("/api/v1/alarms/1/acknowledge", json=body).is_client_error
    assert client_of(database, "read").post("/api/v1/alarms/1/notes", json={"note": "hi"}).status_code == 403
    assert machine.alarms[0].acknowledged_at is None and len(log_of(client)) == 2


@pytest.mark.slow
def test_a_note_from_an_old_page_keeps_an_outcome_set_meanwhile(database, client):
    machine, bob = alarming(database), logged_in(database, "bob")
    stale = form_of(bob.get("/alarms/1"), "/alarms/1/outcome")
    client.put("/api/v1/alarms/1/assessment", json={"assessment": "false"})
    bob.post("/alarms/1/outcome", data=stale | {"note": "a lorry"})
    assert machine.alarms[0].assessment == "false" and log_of(client)[-1] == ("bob", "note", "a lorry")


def heard(worker, receiver):
    receiver.messages.clear()
    for _ in range(5):
        worker.deliver(time.time() + LONGEST_WAIT)
    return [(each["event"], each.get("change")) for each in receiver.messages]


def test_a_mute_holds_back_news_and_tells_what_is_still_wrong_when_it_ends(each_database):
    with Receiver() as receiver:
        worker, machine = DeliveryWorker(each_database, Webhook(receiver.url)), Machine(each_database)
        muting.mute(each_database, machine.id, 3_600)
        machine.play(healthy(0, 50) + faulty(10))
        machine.play(dead(3))
        muting.end_due_mutes(each_database, time.time() + 3_000)
        assert heard(worker, receiver) == [] and machine.row.alarm_id
        for _ in "ab":
            muting.end_due_mutes(each_database, time.time() + 3_601)
        assert heard(worker, receiver) == [("alarm", "unmuted"), ("silent", None)]
        assert machine.row.muted_until is None

        muting.mute(each_database, machine.id, 3_600)
        actions.learn_again(each_database, machine.id, "ada")
        assert heard(worker, receiver) == [("alarm_ended", None)]
        muting.unmute(each_database, machine.id)
        assert heard(worker, receiver) == [("resumed", None)]


def test_what_came_and_went_during_a_mute_is_never_told(database, client):
    with Receiver() as receiver:
        worker, machine = DeliveryWorker(database, Webhook(receiver.url)), watched(database)
        assert client.put("/api/v1/sensors/1/mute", json={"seconds": 1e9}).status_code == 400
        client.put("/api/v1/sensors/1/mute", json={"seconds": 7_200, "note": "new seals"})
        assert "Muted until" in words(client.get("/")) and "muted it for 2 h" in words(
            client.get("/sensors/1")
        )
        machine.send(dead(3))
        machine.send(healthy(22, 25))
        assert client.delete("/api/v1/sensors/1/mute").status_code == 204
        assert heard(worker, receiver) == [] and client.delete("/api/v1/sensors/1/mute").status_code == 409
