import html
import re
from datetime import UTC, datetime

from support.streets import Street
from support.viewing import NOON, client_of, logged_in, names, problem, street, submit, words

from stapes.server.admin import actions
from stapes.util.units import DAY, HOUR


def test_a_street_shows_its_sounds_their_share_and_its_calibrated_level(each_database):
    street(each_database, "calibrated", calibration=120)
    street(each_database, "plain", loud=3, quiet=1, began=NOON - HOUR)
    client = client_of(each_database)
    calibrated, plain = (words(client.get(f"/sensors/{number}")) for number in (1, 2))
    # One clip at -24 dB and three at -46 dB.
    assert re.search(
        r"(89|90|91) dB\(A\) LAeq, estimated .* 25% pollution-related <1% of the time heard, 8 s", calibrated
    )
    assert re.search("Rain 75% .* Siren 25% ", calibrated) and "15 Nov 2023 12:00 Rain" in calibrated
    assert "dBFS" not in calibrated and "dB(A)" not in plain and "75% pollution-related" in plain

    city = client.get("/sounds")
    assert "2 sensors 50% pollution-related" in words(city) and "Rain 50% Siren 50%" in words(city)
    assert names(city) == ["plain", "calibrated"] and "plain little heard Siren" in words(city)
    assert names(client.get("/sounds?order=level")) == ["calibrated", "plain"]
    assert names(client.get("/sounds?q=PLA&day=")) == ["plain"]


def test_the_citys_day_is_the_viewers(database, client):
    street(database, "late", began=NOON + DAY / 2 - 600)
    assert names(client.get("/sounds?day=2023-11-15")) == ["late"]
    client.cookies["stapes_zone"] = "Asia/Tokyo"
    assert "No sound was heard in this time" in words(client.get("/sounds?day=2023-11-15"))
    assert names(client.get("/sounds?day=2023-11-16")) == ["late"]


def test_a_classifier_without_the_grouping_shows_no_share_rather_than_none_polluted(database, client):
    street(database, labels=("drill", "hum"))
    for path in ("/sensors/1", "/sounds"):
        assert "Hum 75%" in words(client.get(path)) and "pollution-related" not in words(client.get(path))


def test_labels_that_scoring_again_took_back_are_not_listed(database, client):
    sensor = street(database)
    other = street(database, "other", labels=("engine", "wind"), began=NOON - 9 * DAY)
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE sensors SET classifier_id = {other.row.classifier_id}")
    actions.score_again(database, sensor.id)
    sensor.scorer.drain()
    for path in ("/sensors/1", "/sounds"):
        assert "Wind 75%" in words(client.get(path)) and "Rain" not in words(client.get(path))


def follow(client, response, text):
    """The first link whose markup holds the text."""
    address = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>(?:<title>)?[^<]*{text}', response.text)[1]
    return client.get(html.unescape(address))


def test_little_sound_does_not_rank_as_the_most_polluted_and_none_related_is_no_dash(database, client):
    Street(database, "glimpse").hear([(NOON, 80, "Truck", 5)])
    Street(database, "park").hear((NOON + 60 * turn, 40, "Bird") for turn in range(60))
    Street(database, "road").hear((NOON + 60 * turn, 70, ("Car", "Wind")[turn % 2]) for turn in range(60))
    Street(database, "yard").hear((NOON + 60 * turn, 30, "Echo") for turn in range(60))
    city = client.get("/sounds")
    assert names(city) == names(client.get("/sounds?order=level")) == ["road", "park", "yard", "glimpse"]
    assert "glimpse little heard Truck 80 dB(A) 85 dB(A) 5 s <1% 100%" in words(city)
    assert "45 dB(A) 10 min 1% 0%" in words(city) and "35 dB(A) 10 min 1% 0%" in words(city)


def test_figures_lead_to_their_clips_and_a_chosen_day_is_kept(each_database):
    sounds = [(NOON, 60, "Car"), (NOON + HOUR, 80, "Chirp, tweet"), (NOON + 3 * DAY, 50, "Wind")]
    Street(each_database).hear(sounds)
    Street(each_database, "other").hear(sounds[:1])
    client = client_of(each_database)
    city = client.get("/sounds?day=2023-11-15")
    assert names(follow(client, city, "Chirp")) == names(follow(client, city, "13:00: ")) == ["street"]
    assert "LAeq 80.0" in words(follow(client, city, "85\N{NO-BREAK SPACE}dB"))
    assert f"day={datetime.now(UTC).date()}" in str(follow(client, city, "Today").url)
    page = follow(client, city, "street")
    assert "Chirp, tweet 50%" in words(page) and "Wind 100%" in words(client.get("/sensors/1"))
    assert "LAeq 80.0" in words(follow(client, page, "loudest clip"))
    for text in ("Chirp, tweet</a>", "Animals", "13:00: "):
        assert re.findall(r'href="/clips/(\d+)', follow(client, page, text).text) == ["2"]


def test_an_event_lasts_across_quarters_and_sources_share_the_energy(database, client):
    sounds = [(50, "Car")] * 85 + [(80, "Jackhammer")] * 9 + [(50, "Car")] * 20 + [(70, "Car")]
    Street(database).hear((NOON + 10 * turn, *sound) for turn, sound in enumerate(sounds))
    page = words(client.get("/sensors/1"))
    assert "Construction 98% 80 dB(A) Road 2%" in page
    assert re.search(
        r"12:14:10 Jackhammer construction 1 min 30 s 85 dB\(A\) \w+ 15 Nov 12:19:00 Car road 10 s", page
    )


def test_the_settings_page_sets_up_a_survey(database):
    street, client = Street(database), logged_in(database)
    assert "Europe/Paris" in problem(submit(client, "/sensors/1/settings", zone="Parris"))
    submit(client, "/sensors/1/settings", zone="Asia/Kolkata", night_limit="55", triggered="on")
    assert (street.row.zone, street.row.night_limit, street.row.triggered) == ("Asia/Kolkata", 55, True)
