import json
import time
from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.serving import healthy, rows, sounds
from support.taggers import RATE, tone

import stapes
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.errors import TooOftenError
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.phone import links, messages, rate_limit


def packets(count):
    return [stapes.encode(tone(label), RATE, "tags") for label in ("Truck", "Dog", "Train")[:count]]


def sketches(count):
    return sounds(None, 3, codec="mel:400")[:count]


def test_a_clip_is_stored_once_with_its_own_place(each_database, volunteer):
    phone = volunteer(each_database)
    assert phone.send(packets(1), place=[59.3293, 18.0686]).json()["stored"] == 1
    reply = phone.send(packets(2)).json()
    assert (reply["stored"], reply["duplicates"], reply["rejected"]) == (1, 1, 0)
    assert [(clip.packet, clip.latitude, clip.longitude) for clip in rows(each_database, schema.clips)] == [
        (packets(2)[0], 59.3293, 18.0686),
        (packets(2)[1], None, None),
    ]


def test_tags_are_named_with_their_level_and_no_classifier(each_database, volunteer):
    phone = volunteer(each_database, sound=True)
    phone.send([*packets(1), *sketches(1)])
    Scorer(each_database).drain()
    truck, sketch = sorted(phone.send(asking=[0, 1, 2]).json()["results"], key=lambda each: each["sequence"])
    assert (truck["state"], truck["label"], truck["calibrated"]) == ("named", "Truck", False)
    assert truck["laeq"] == pytest.approx(-23 + 1.2, abs=0.2)  # A sine of 0.1 at 2 kHz.
    assert sketch == {"sequence": 1, "state": "unnamed"}
    manage.configure(each_database, rows(each_database, schema.sensors)[0].id, calibration=100)
    [calibrated] = phone.send(asking=[0]).json()["results"]
    assert calibrated["calibrated"] and calibrated["laeq"] == pytest.approx(truck["laeq"] + 100)


def test_a_link_takes_no_sound_unless_made_for_it_and_nothing_of_it_is_kept(database, volunteer):
    phone = volunteer(database)
    earlier = copy(phone)  # As 0.1.0 made them, with no row in phone_links.
    earlier.token = manage.add_sensor(database, "old walk", "phone")[1]
    for each in phone, earlier:
        assert each.get("survey").json()["sound"] is False
        for other in sketches(1)[0], b"RIFF":
            response = each.send([*packets(1), other])
            assert response.status_code == 403 and "no sound" in response.json()["error"]
    assert rows(database, schema.clips) == rows(database, schema.set_aside) == []
    assert earlier.send(packets(1)).json()["stored"] == 1
    assert earlier.get("survey").json()["sound"] is False


def test_clips_that_move_to_a_new_sensor_keep_their_times_and_are_stored_once(each_database, volunteer):
    volunteer(each_database).send(packets(1), age=86_400)
    reply = volunteer(each_database, "another walk").send(packets(2), age=86_400).json()
    assert (reply["stored"], reply["duplicates"], len(reply["results"])) == (1, 1, 2)
    stored = rows(each_database, schema.clips)
    assert [clip.sequence for clip in stored] == [0, 1] and stored[0].sensor_id != stored[1].sensor_id
    assert [clip.time for clip in stored] == pytest.approx([time.time() - 86_400] * 2, abs=120)


def test_only_its_own_phone_withdraws_a_place_and_can_after_the_link_is_revoked(each_database, volunteer):
    phone = volunteer(each_database)
    phone.send(packets(3), place=[59, 18])
    other, forger = copy(phone), copy(phone)
    other.key, forger.token = "1" * 32, phone.token[:17] + "0" * 40
    assert [each.withdraw(0).status_code for each in (other, forger)] == [200, 401]
    links.revoke_links(each_database, "walk")
    assert phone.withdraw(1, 7).json() == {"withdrawn": 2}
    assert phone.withdraw(*range(51)).status_code == 400
    places = {clip.sequence: (clip.latitude, clip.longitude) for clip in rows(each_database, schema.clips)}
    assert places == {0: (59, 18), 1: (None, None), 2: (59, 18)}


def test_a_key_names_its_stream_for_good():
    assert messages.Message(version=1, key="0123456789abcdef" * 2).stream == 0xA30069D0C70C71E0


def test_phones_on_one_link_neither_see_nor_displace_each_others_clips(database, volunteer):
    first = volunteer(database)
    second = copy(first)
    second.key = "1" * 32
    first.send(packets(1))
    assert second.send(asking=[0]).json()["results"] == []
    assert second.send(packets(2)[1:]).json()["stored"] == 1
    assert first.send(asking=[0]).json()["results"] == [{"sequence": 0, "state": "pending"}]


def test_opening_the_page_leaves_no_trace(database, volunteer):
    assert volunteer(database).send().status_code == 200
    assert rows(database, schema.contacts) == []


@pytest.mark.slow
@pytest.mark.parametrize(("age", "dated"), [(3_600, True), (-50, False), (1e9, False), (None, False)])
def test_a_clip_is_dated_by_its_age_unless_that_cannot_be(database, volunteer, age, dated):
    phone = volunteer(database)
    before = time.time()
    phone.send(packets(1), age=age)
    [clip] = rows(database, schema.clips)
    assert before <= clip.time + (age if dated else clip.seconds) <= time.time()
    assert (clip.sensor_time is not None) == dated


def test_anything_but_a_short_tags_or_mel_packet_is_set_aside(database, volunteer):
    long = stapes.encode(np.zeros(11 * RATE), RATE, "mel:100")
    reply = volunteer(database, sound=True).send([b"\x02", b"RIFF", *healthy(0, 1), long, *packets(1)]).json()
    assert (reply["stored"], reply["rejected"]) == (1, 4)
    assert len(rows(database, schema.set_aside)) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        {"place": [91, 0]},
        {"place": [0, float("nan")]},
        {"place": [1]},
        {"age": float("inf")},
        {"start": -1},
        {"sequence": 1 << 32},
        {"packet": "é"},
        {"packet": ""},
        {"packet": "A" * 700},
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(database, volunteer, fields):
    response = volunteer(database).send(packets(1), **fields)
    assert response.status_code == 400 and f"clips.0.{next(iter(fields))}" in response.json()["error"]
    assert rows(database, schema.clips) == []


def test_a_message_is_bounded_and_versioned(database, volunteer):
    phone = volunteer(database, sound=True)
    assert phone.send(packets(1) * 51).status_code == phone.send(asking=range(51)).status_code == 400
    assert phone.post(b" " * (2 << 20)).status_code == 413
    assert phone.post(b"\xff").status_code == 400
    assert "version" in phone.post(json.dumps({"version": 2, "key": phone.key})).json()["error"]
    assert phone.send([b"x" * messages.MAX_PACKET_BYTES] * 50, place=[-33.8688, 151.2093]).status_code == 200


def test_a_revoked_link_takes_and_tells_nothing(database, volunteer):
    phone = volunteer(database)
    phone.send(packets(1))
    assert links.revoke_links(database, "walk") == 1
    assert phone.send(packets(2), asking=[0]).status_code == 401
    assert len(rows(database, schema.clips)) == 1


def test_a_flood_is_refused_whole(database, volunteer, monkeypatch):
    monkeypatch.setattr(rate_limit, "ADDRESS", rate_limit.Rate(1e-6, 4))
    phone = volunteer(database)
    assert [phone.send(packets(3), first).status_code for first in (0, 3)] == [200, 429]
    assert len(rows(database, schema.clips)) == 3


def spent(limits, address, clips, now, link="link"):
    try:
        limits.spend(link, address, clips, now)
    except TooOftenError:
        return 0
    return clips


def test_one_subscriber_cannot_use_up_a_link():
    limits = rate_limit.Allowance()
    assert sum(spent(limits, f"2001:db8::{host:x}", 50, 0) for host in range(200)) == 1_000
    assert sum(spent(limits, f"::ffff:192.0.2.{host}", 50, 0) for host in range(200)) == 3_000
    assert spent(limits, "192.0.2.1", 50, 0, "another link") == spent(limits, "2001:db8::1", 50, 5) == 50


@given(st.lists(st.tuples(st.floats(0, 90), st.integers(1, 1_000))))
def test_an_address_never_gets_more_than_its_rate(requests):
    limits, now, total = rate_limit.Allowance(), 0, 0
    for pause, clips in requests:
        now += pause
        total += spent(limits, "192.0.2.1", clips, now)
        assert total <= rate_limit.ADDRESS.at_once + rate_limit.ADDRESS.a_second * now + 1
