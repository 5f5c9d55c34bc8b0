import time

import httpx
from support.brokers import wait_until
from support.mail import MailServer
from support.serving import Machine, Receiver, Server, dead, faulty, healthy, minutely, rows
from support.viewing import HOSTILE, PASSWORD, client_of, submit, words

from stapes.server.admin import manage
from stapes.server.admin.housekeeping import tidy_up
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import changing
from stapes.server.notify.channels import open_channel
from stapes.server.notify.delivery import DeliveryWorker
from stapes.tasks.monitor import Severity
from stapes.util.units import DAY


def test_the_readmes_path_to_a_first_mailed_alarm(tmp_path):
    with (
        MailServer() as mail,
        Server(tmp_path / "data", STAPES_ADMIN_PASSWORD=PASSWORD) as server,
        httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60) as browser,
    ):
        assert "Notifications" in words(browser.post("/login", data={"name": "admin", "password": PASSWORD}))
        submit(browser, "/notifications/add/email", **mail.form("nobody@example.org, ada@example.org"))
        assert "The test was sent" in words(submit(browser, "/notifications", "/notifications/2/test"))
        with Database.open(tmp_path / "data") as database:
            sensor_id, token = manage.add_sensor(database, "pump-1")
        server.post(token, minutely(healthy(0, 50) + faulty(10)))
        wait_until(lambda: len(mail.messages) == 2, "the alarm")
        wait_until(lambda: "550 No such mailbox" in browser.get("/").text, "the failure")
    assert mail.subjects[0] == "Stapes: a test" and mail.subjects[1].startswith("pump-1: alarm (")
    assert f"{server.url}/sensors/{sensor_id}" in mail.messages[1].get_content()


def test_a_secret_is_never_shown_and_is_kept_only_for_its_receiver(database):
    client = client_of(database)
    form = {
        "to": "ada@example.org",
        "from": "me@example.org",
        "server": "mail.invalid",
        "mode": "ssl",
        "user": "me",
    }
    pages = [client.post("/notifications/add/email", data=form | {"password": "s3cr3t"}) for _ in "ab"]
    assert [page.status_code for page in pages] == [200, 409]
    pages.append(client.post("/notifications/1", data=form | {"least_severity": "danger", "name": HOSTILE}))
    assert "Dangers only" in words(pages[-1]) and "<img" not in pages[-1].text
    pages.append(client.post("/notifications/1", data=form | {"server": "other.invalid"}))
    assert pages[-1].status_code == 400
    pages += [client.get(path) for path in ("/notifications/1", "/api/v1/channels")]
    assert not any("s3cr3t" in page.text for page in pages)
    assert "me:s3cr3t@mail.invalid" in rows(database, schema.channels)[0].address
    assert client_of(database, "read").get("/notifications").status_code == 403


def test_events_are_routed_by_group_and_severity(each_database):
    client = client_of(each_database)
    routes = [{}, {"group_names": ["north"]}, {"group_names": ["South"]}, {"least_severity": "danger"}]
    for at, route in enumerate(routes):
        added = client.post("/api/v1/channels", json={"address": f"http://hook.invalid/{at}", **route})
        assert added.status_code == 201
    machine = Machine(each_database)
    with changing(each_database, machine.id) as (_, sensor):
        sensor.group_name = "North"
    machine.play(healthy(0, 50) + faulty(10))
    (alarm,) = machine.alarms

    def queued_after(kind, **columns):
        with each_database.write() as connection:
            connection.execute(schema.deliveries.delete())
            changed = connection.execute(
                schema.alarms.update().values(columns).returning(schema.alarms)
            ).one()
            record_event(connection, machine.row, kind, "", changed, change="raised")
        return [channel["queued"] for channel in client.get("/api/v1/channels").json()]

    assert queued_after("alarm", severity=Severity.WARNING, danger_at=None) == [1, 1, 0, 0]
    assert queued_after("alarm", severity=Severity.DANGER) == [1, 1, 0, 1]
    assert queued_after("alarm_ended", severity=Severity.WARNING, danger_at=alarm.last_at) == [1, 1, 0, 1]


def test_what_is_refused_or_too_late_is_shown_and_can_be_sent_again(each_database):
    client = client_of(each_database)
    with Receiver(400) as receiver:
        client.post("/notifications/add/webhook", data={"url_password": receiver.url})
        worker = DeliveryWorker(each_database, open_channel(receiver.url), "http://plant", 1)
        machine = Machine(each_database)
        machine.send(dead(3))
        worker.deliver(time.time())
        machine.send(healthy(0, 1))
        tidy_up(each_database, time.time() + 8 * DAY)
        assert "Alarms are not reaching" in words(client.get("/"))
        page = words(client.get("/notifications"))
        assert "2 notifications did not arrive" in page and "status 400" in page and "in 7 days" in page
        client.post("/notifications/1/undelivered/resend")
        while worker.deliver(time.time()):
            pass
    told = [(message["event"], message["url"]) for message in receiver.messages]
    assert told == [(event, f"http://plant/sensors/{machine.id}") for event in ("silent", "resumed")]
    assert "not reaching" not in words(client.get("/"))
    assert "Nobody is told" in words(client.post("/notifications/1/remove"))
