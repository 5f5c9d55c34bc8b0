"""What holds for every form."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import update
from starlette.datastructures import FormData
from support.serving import DEV_EUI, Machine, Receiver, rows
from support.viewing import HOSTILE, PASSWORD, alarming, form_of, logged_in, problem, submit, words

from stapes.server.access import submissions
from stapes.server.access.tokens import token_caller
from stapes.server.admin import actions, housekeeping, manage
from stapes.server.db import schema
from stapes.server.notify import management
from stapes.server.notify.channels import open_channel
from stapes.server.web.app import create_app
from stapes.server.web.dashboard.forms import once
from stapes.server.web.dashboard.forms.refill import refilled
from stapes.server.web.dashboard.forms.submission import Submission
from stapes.tasks.monitor import Severity

SETTINGS = "/sensors/1/settings"


@pytest.fixture
def client(database):
    return logged_in(database)


def token_in(response):
    return re.search("stp_[A-Za-z0-9_-]+", response.text)[0]


def end_sessions(database):
    with database.write() as connection:
        connection.execute(update(schema.sessions).values(expires_at=0))


def test_a_form_sent_to_several_servers_at_once_takes_effect_once_and_all_show_its_token(each_database):
    client = logged_in(each_database)
    form = form_of(client.get("/add"), "/add") | {"name": "fan"}
    servers = [TestClient(create_app(each_database), cookies=client.cookies) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        [token] = set(pool.map(lambda server: token_in(server.post("/add", data=form)), servers))
    assert len(rows(each_database, schema.sensors)) == len(rows(each_database, schema.tokens)) == 1
    with each_database.read() as connection:
        assert token_caller(connection, token).sensor_id == 1


def test_the_same_form_with_other_text_is_another_submission(database, client):
    form = form_of(client.get("/add"), "/add")
    for name in ("fan", "pump", "fan"):
        assert f"token of {name}" in words(client.post("/add", data=form | {"name": name}))
    assert len(rows(database, schema.sensors)) == 2


def test_a_token_is_shown_for_an_hour_to_its_maker_alone_and_is_never_stored_readable(database, client):
    Machine(database)
    form = form_of(client.get("/sensors/1/token"), "/sensors/1/token")
    shown = client.post("/sensors/1/token", data=form)
    token = token_in(shown)
    assert token_in(client.get(shown.url)) == token
    assert token[17:].encode() not in b"".join(file.read_bytes() for file in database.folder.iterdir())
    assert logged_in(database, "bob").get(shown.url).status_code == 410
    housekeeping.tidy_up(database, time.time() + submissions.ANSWER_SECONDS + 1)
    for late in (client.get(shown.url), client.post("/sensors/1/token", data=form)):
        assert late.status_code == 410 and "took effect" in late.text and token not in late.text
    assert len(rows(database, schema.tokens)) == 2


def test_removing_twice_ends_on_the_fleet(database, client):
    Machine(database)
    form = form_of(client.get("/sensors/1/remove"), "/sensors/1/remove")
    assert [client.post("/sensors/1/remove", data=form).url.path for _ in range(2)] == ["/", "/"]


def test_a_form_whose_server_died_is_not_carried_out_again(database, client, monkeypatch):
    monkeypatch.setattr(submissions, "finish", lambda *_: None)
    monkeypatch.setattr(once, "PATIENCE_SECONDS", 0)
    Machine(database)
    form = form_of(client.get("/sensors/1/token"), "/sensors/1/token")
    client.post("/sensors/1/token", data=form)
    assert "already sent" in problem(client.post("/sensors/1/token", data=form))
    assert len(rows(database, schema.tokens)) == 2


def test_a_refused_form_can_be_sent_again(database, client):
    Machine(database)
    form = form_of(client.get("/add"), "/add") | {"name": "pump"}
    assert "already a sensor" in problem(client.post("/add", data=form))
    manage.remove_sensor(database, 1)
    assert "token of pump" in words(client.post("/add", data=form))


def test_an_old_form_saves_only_what_was_changed_even_after_a_refusal(database, client):
    pump = Machine(database, rpm=1470)
    form = form_of(client.get(SETTINGS), SETTINGS)
    manage.configure(database, pump.id, dev_eui=DEV_EUI, calibration=120)
    back = client.post(SETTINGS, data=form | {"name": HOSTILE, "rpm": "", "fport": "0"})
    assert "from 1 to 223" in problem(back) and "<img" not in back.text.replace('value="<img', "")
    manage.configure(database, pump.id, calibration=121)
    client.post(SETTINGS, data=form_of(back, SETTINGS) | {"fport": "7"})
    row = pump.row
    assert (row.name, row.rpm, row.fport) == (HOSTILE, None, 7)
    assert (row.dev_eui, row.calibration) == (DEV_EUI.lower(), 121)


def test_what_was_typed_outlives_the_login_and_a_wrong_password(database, client):
    pump = Machine(database)
    form = form_of(client.get(SETTINGS), SETTINGS) | {"name": "Lüfter", "task": "detect"}
    end_sessions(database)
    page = client.post(SETTINGS, data=form)
    assert "nothing was saved" in problem(page)
    for password in ("wrong", PASSWORD):
        page = client.post("/login", data=form_of(page, "/login") | {"name": "ada", "password": password})
    assert "send it again" in problem(page) and pump.row.name == "pump"
    client.post(SETTINGS, data=form_of(page, SETTINGS))
    assert (pump.row.name, pump.row.task) == ("Lüfter", "detect")


def test_a_form_from_an_earlier_login_comes_back(database, client):
    form = form_of(client.get("/add"), "/add") | {"name": "fan"}
    client.post("/login", data={"name": "ada", "password": PASSWORD})
    back = client.post("/add", data=form)
    assert "earlier login" in problem(back) and not rows(database, schema.sensors)
    assert "token of fan" in words(client.post("/add", data=form_of(back, "/add")))


def test_a_stale_button_leads_back_to_its_page(database, client):
    alarming(database)
    form = form_of(client.get("/sensors/1"), "/alarms/1/acknowledge")
    actions.learn_again(database, 1, "bob")
    back = client.post("/alarms/1/acknowledge", data=form)
    assert (back.status_code, problem(back)) == (409, "Alarm 1 has already ended.")
    assert 'id="status"' in back.text


def test_an_error_with_no_form_to_return_to_keeps_the_navigation(database, client):
    Machine(database)
    form = form_of(client.get(SETTINGS), SETTINGS)
    submit(client, "/sensors/1/remove")
    for page in (client.post(SETTINGS, data=form), client.get("/sensors/1"), client.get("/nowhere?q=1")):
        assert page.status_code == 404 and 'href="/alarms"' in page.text and "Log out" in page.text


def test_a_mistyped_export_comes_back_on_its_form(client):
    asked = {"sensor": "pmup", "since": "2026-03-01", "until": ""}
    back = client.get("/export.csv", params=asked, headers={"Referer": "http://testserver/export"})
    assert "pmup" in problem(back) and form_of(back, "/export.csv") == asked


def test_every_kind_of_field_is_filled_again_but_a_password():
    class Page:
        text = """<main><form action="/a"><input name="password" type="password">
            <textarea name="note">old</textarea><select name="day"><option selected>1<option>2</select>
            <input type="checkbox" name="was" checked><input type="checkbox" name="is">
            <input type="hidden" name="situation" value="5"></form></main>"""

    typed = {"note": "</textarea>\n&amp;", "day": "2", "is": "on"}
    for shown in ({}, {"form_shown": '{"was": true, "is": false, "day": "1"}'}):
        sent = Submission.of("/a", FormData(typed | shown | {"password": PASSWORD, "situation": "4"}))
        back = Page()
        back.text = refilled(Page.text, sent, "No")
        assert "password" not in sent.typed
        assert form_of(back, "/a") == typed | {"password": "", "situation": "5"}


@pytest.mark.slow
@pytest.mark.parametrize("field", ["form_shown", "form_page", "form_id"])
@pytest.mark.parametrize("text", ["", "[1]", '{"name": []}', "//a.invalid", "/%00?%ff", "\0", "/export.csv"])
def test_a_damaged_hidden_field_is_no_server_error(client, field, text):
    assert submit(client, "/add", **{field: text}).status_code == 400


def test_an_old_form_of_a_channel_keeps_the_route_that_was_set_meanwhile(database, client):
    page = "/notifications/1"
    with Receiver() as receiver:
        management.add(database, [(open_channel(receiver.url), None)], management.Route(), "")
    old = form_of(client.get(page), page)
    management.change(database, 1, management.Route(Severity.DANGER, ["Line 1"]))
    client.post(page, data=old | {"name": "Night shift"})
    [row] = rows(database, schema.channels)
    assert (row.name, row.least_severity, row.group_names) == ("Night shift", "danger", ["Line 1"])
    unticked = {name: value for name, value in form_of(client.get(page), page).items() if name != "group"}
    client.post(page, data=unticked)
    assert rows(database, schema.channels)[0].group_names is None
