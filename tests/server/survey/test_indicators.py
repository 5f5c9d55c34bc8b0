"""The worked example of docs/guides/noise-survey.md, and what must not pass for an average."""

import json
import math
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sqlalchemy import delete
from support.serving import rows
from support.streets import CALIBRATION, Street, at
from support.viewing import NOON, client_of, words

from stapes.cli.main import run
from stapes.codecs.container import triggered_stream
from stapes.errors import SettingError
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.survey import percentiles
from stapes.server.survey.indicators import by_day
from stapes.server.survey.summing import shared_seconds

BY_HOUR = [50] * 6 + [68] + [65] * 10 + [72] * 2 + [60] * 4 + [50]


def example(database, day, zone):
    """A minute in each quarter hour, for two days and a half from the day's midnight."""
    times = range(at(day, zone), at(day, zone) + 60 * 3_600, 900)
    clips = ((time, BY_HOUR[datetime.fromtimestamp(time, ZoneInfo(zone)).hour], "Car", 60) for time in times)
    return Street(database, zone=zone).hear(clips)


def noise(database, capsys, style="--json"):
    assert run(["noise", "--data", str(database.folder), *filter(None, [style])]) == 0
    out, err = capsys.readouterr()
    return [json.loads(line) if style == "--json" else line for line in out.splitlines()], err


def days_of(street):
    with street.database.read() as connection:
        return list(by_day(connection, street.row))


# Each figure was worked out by hand, from the Directive's formula.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("day", "zone", "lnight", "lden", "next_laeq"),
    [
        ("2025-06-14", "Europe/Paris", 59.4, 67.8, 64.9),
        ("2025-03-29", "Europe/Paris", 59.9, 68.1, 65.1),
        ("2025-10-25", "Europe/Paris", 59.0, 67.6, 64.7),
        ("2025-06-14", "Asia/Kolkata", 59.4, 67.8, 64.9),
        ("2025-06-14", "Asia/Kathmandu", 59.4, 67.8, 64.9),
        ("2025-11-01", "America/St_Johns", 59.0, 67.6, 64.7),
    ],
)
def test_the_worked_example(database, capsys, day, zone, lnight, lden, next_laeq):
    example(database, day, zone)
    (before, whole, after, _), remarks = noise(database, capsys)
    levels = {"lday": 67.2, "levening": 60, "lnight": lnight, "lden": lden}
    assert (whole, remarks) == ({"sensor": "street", "day": day, **levels, "coverage": 0.066667}, "")
    assert (before["lday"], before["lden"]) == (None, None)

    client = client_of(database, "read")
    page = words(client.get(f"/sensors/1?day={after['day']}"))
    assert "65 dB(A) LAeq 68 dB(A) L10 50 dB(A) L90 77 dB(A) LAFmax" in page and "7% of the time" in page
    assert f"67.2 7% 60.0 7% {lnight:.1f} 7% {lden:.1f} 7%" in page and " 06:00 Car 68.0 dB(A)" in page
    assert "L10 and L90 come from each clip" in page
    span = {"since": at(after["day"], zone), "until": at(after["day"] + "T23:59", zone), "limit": 1_000}
    heard = [clip["laeq"] for clip in client.get("/api/v1/sensors/1/clips", params=span).json()]
    assert 10 * math.log10(np.mean(np.power(10, np.divide(heard, 10)))) == pytest.approx(next_laeq, abs=0.05)


def test_overlapping_clips_count_their_time_once_and_a_clip_is_split_at_a_periods_end(each_database):
    street, seven = Street(each_database), at("2025-06-14T19:00")
    street.hear([(seven - 20, 80, "Car", 10), (seven - 10, 60, "Car", 30)])
    street.hear([(seven - 20, 80, "Car", 10)], stream=2)
    (day,) = days_of(street)
    assert day.lday == pytest.approx((10 * math.log10((1e8 + 1e6) / 2) - CALIBRATION, 20 / 43_200))
    assert day.levening == pytest.approx((60 - CALIBRATION, 20 / 14_400))


@pytest.mark.parametrize("seed", range(5))
def test_shares_and_percentiles_match_a_count_second_by_second(seed):
    random = np.random.default_rng(seed)
    begins = random.integers(0, 300, 40)
    ends, levels = begins + random.integers(1, 30, 40), random.integers(-900, -200, 40) / 10
    covers = (begins[:, None] <= np.arange(330)) & (np.arange(330) < ends[:, None])
    assert shared_seconds(begins, ends) == pytest.approx((covers / covers.sum(0).clip(1)).sum(1))
    packed = [percentiles.packed(levels[half::2], (ends - begins)[half::2]) for half in (0, 1)]
    below = np.quantile(-np.repeat(levels, ends - begins), [0.1, 0.9], method="inverted_cdf")
    assert percentiles.exceeded(packed, 10, 90) == pytest.approx(-below)


def test_clips_that_loudness_chose_give_events_and_a_maximum_but_no_average(database, capsys):
    loud = [(NOON + 100, 90, "Siren"), (NOON + 110, 92, "Siren")]
    street = Street(database).hear(loud, stream=triggered_stream(5))
    client = client_of(database)
    page = words(client.get("/sensors/1"))
    assert "97 dB(A) LAFmax" in page and "Siren alarms 20 s" in page and "because it was loud" in page
    assert "L90" not in page and "Lden" not in page and client.get("/api/v1/clips/1").json()["triggered"]
    (row,), remarks = noise(database, capsys)
    assert (row["lday"], row["coverage"]) == (None, 0) and "only loud moments" in remarks

    street.hear([(NOON + 200, 50)])
    assert noise(database, capsys)[0][0]["lday"] == 50
    manage.configure(database, street.id, triggered=True)
    assert noise(database, capsys)[0][0]["lday"] is None and "L90" not in words(client.get("/sensors/1"))
    assert client.get("/api/v1/sensors/1/hours").json()[0]["laeq"] is None


def test_an_uncalibrated_level_is_never_given_as_sound_pressure(database, capsys):
    Street(database, "=park", calibration=None).hear([(NOON, 60)])
    lines, remarks = noise(database, capsys, "--csv")
    assert lines == ["sensor,day,lday,levening,lnight,lden,coverage", "'=park,2023-11-15,,,,,0.000116"]
    assert "no --calibration" in remarks and "Lday -60.0" in (text := noise(database, capsys, None)[0][0])
    assert "dBFS(A)  <0.1% heard" in text and "dB(A)" not in words(client_of(database).get("/sensors/1"))


def test_the_sums_outlive_their_clips_and_scoring_again_leaves_them(database):
    street = example(database, "2025-06-14", "UTC")
    before = days_of(street)
    actions.score_again(database, street.id)
    street.scorer.drain()
    with database.write() as connection:
        connection.execute(delete(schema.clips))
    assert days_of(street) == before and "67.8" in words(client_of(database).get("/sensors/1"))


def test_a_late_clip_does_not_replace_the_sums_of_deleted_ones(database):
    street = Street(database).hear([(NOON, 60), (NOON + 10, 60)])
    with database.write() as connection:
        connection.execute(delete(schema.clips))
    street.hear([(NOON + 20, 60)])
    assert [row.seconds for row in rows(database, schema.quarters)] == [20]


def test_a_zone_is_set_by_command_or_api_and_changes_the_past_too(database, capsys):
    street = Street(database).hear([(NOON, 60)])
    assert run(["sensor", "set", "street", "--zone", " asia/tokyo", "--data", str(database.folder)]) == 0
    assert street.row.zone == "Asia/Tokyo" and noise(database, capsys)[0][0]["levening"] == 60
    assert client_of(database).patch("/api/v1/sensors/1", json={"zone": "America/Los Angeles"}).is_success
    assert noise(database, capsys)[0][0]["lnight"] == 60
    for wrong in ("Europe/Nowhere", "", "../etc", "UTC+1:10"):
        with pytest.raises(SettingError, match="zone"):
            manage.configure(database, street.id, zone=wrong)
