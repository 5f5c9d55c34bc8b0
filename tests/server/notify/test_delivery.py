import time

import pytest
from support.serving import Machine, Receiver, dead, faulty, healthy, rows

from stapes.errors import SettingError
from stapes.server.admin.housekeeping import tidy_up
from stapes.server.db import schema
from stapes.server.notify.channels.webhook import Webhook
from stapes.server.notify.delivery import LONGEST_WAIT, DeliveryWorker
from stapes.util.units import DAY


def deliver(courier, tries=5):
    for _ in range(tries):
        courier.deliver(time.time() + LONGEST_WAIT)


def test_events_wait_for_a_webhook_and_then_come_in_order(each_database):
    with Receiver(500, 302) as receiver:
        courier = DeliveryWorker(each_database, Webhook(receiver.url))
        machine = Machine(each_database, "<!channel> pump")
        machine.play(healthy(0, 50) + faulty(10))
        machine.send(dead(3))
        assert not courier.deliver(time.time())
        assert not courier.deliver(0) and len(receiver.requests) == 1
        deliver(DeliveryWorker(each_database, Webhook(receiver.url)))
    alarm, silent = receiver.messages
    assert (alarm["event"], silent["event"], alarm["sensor"]) == ("alarm", "silent", "<!channel> pump")
    assert alarm["alarm"]["id"] == machine.row.alarm_id and alarm["text"].startswith(
        "&lt;!channel&gt; pump: alarm"
    )
    assert {path for path, _ in receiver.requests} == {"/hook"}
    assert rows(each_database, schema.deliveries) == []


def test_a_message_that_is_refused_as_such_holds_up_no_other(database):
    with Receiver(400) as receiver:
        courier, machine = DeliveryWorker(database, Webhook(receiver.url)), Machine(database)
        machine.send(dead(3))
        machine.send(healthy(0, 1))
        deliver(courier)
    assert [message["event"] for message in receiver.messages] == ["resumed"]


def test_one_server_at_a_time_sends_and_another_takes_over_from_a_dead_one(each_database, monkeypatch):
    with Receiver() as receiver:
        first, second = (DeliveryWorker(each_database, Webhook(receiver.url)) for _ in "ab")
        Machine(each_database).send(dead(3))
        monkeypatch.setattr(first.outlet, "send", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            first.deliver(began := time.time())
        assert not second.deliver(began + 1)
        deliver(second)
    assert len(receiver.messages) == 1


def test_a_webhooks_secrets_reach_it_and_nothing_else(database, caplog):
    with Receiver(503) as receiver:
        courier = DeliveryWorker(
            database, Webhook(receiver.url.replace("//", "//me:hunter%402@") + "/hunter 3")
        )
        Machine(database).send(dead(3))
        deliver(courier, 1)
    assert receiver.requests == [("/hook/hunter%203", "Basic bWU6aHVudGVyQDI=")]
    assert "503" in caplog.text and "hunter" not in caplog.text + str(rows(database, schema.channels))


def test_a_channel_that_no_server_names_is_given_up_after_a_week(each_database):
    with Receiver() as receiver:
        DeliveryWorker(each_database, Webhook(receiver.url))
    Machine(each_database).send(dead(3))
    for days, left in [(6, 1), (8, 0)]:
        tidy_up(each_database, time.time() + days * DAY)
        assert (
            len(rows(each_database, schema.deliveries)) == len(rows(each_database, schema.channels)) == left
        )


@pytest.mark.parametrize("url", ["example.org/hook", "file:///hook", "http://", "http://example.org:port/"])
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(SettingError):
        Webhook(url)
