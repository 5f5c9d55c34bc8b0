import re

from support.viewing import NOON, client_of, names, street, words

from stapes.server.admin import actions
from stapes.server.web.dashboard.local_time import DAY, HOUR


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
