import re
from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streets import at

from stapes.errors import SettingError
from stapes.server.air.tables import AirTable
from stapes.signal.reading.timestamps import parse_zone

LONDON = ZoneInfo("Europe/London")


def read(text, zone=LONDON, stamps=None):
    table = AirTable(text.encode(), "air.csv")
    return [each for name, _ in table.stations() for each in table.read(name, zone, stamps)[0]]


def test_a_community_file_is_in_utc_and_pascals_whatever_the_site_keeps():
    text = (
        "sensor_id;sensor_type;location;lat;lon;timestamp;pressure;altitude;pressure_sealevel;P1;durP1;P2\n"
        "7;BME280;3;51.5;-0.1;2024-07-01T12:03:10;101250.00;;102000;11.5;;unavailable\n"
    )
    time = at("2024-07-01 12:03:10")
    assert read(text) == [("pm10", time, 11.5), ("pressure", time, 1012.5)]
    assert list(AirTable(text.encode(), "").stations()) == [("7", (51.5, -0.1))]


def test_a_stations_table_with_notes_units_and_24_00():
    text = (
        "Hourly data\nAll Data GMT hour ending\n\n"
        'Date,time,"Nitrogen dioxide",status,unit,"PM<sub>10</sub> particulate matter (Hourly measured)",'
        "status,unit\n"
        "30-06-2024,23:00,10,R,ppb,-2,R,ugm-3 (FIDAS)\n30-06-2024,24:00,No data,,,-999,R,ugm-3\nEnd\n"
        "01-07-2024,01:00,40,P,ugm-3,7,P,ugm-3\n"
    )
    assert read(text) == [
        ("no2", at("2024-06-30 22:30"), pytest.approx(19.125, abs=0.001)),
        ("no2", at("2024-07-01 00:30"), 40),
        ("pm10", at("2024-06-30 22:30"), -2),
        ("pm10", at("2024-07-01 00:30"), 7),
    ]


@pytest.mark.parametrize(
    ("first", "last", "middle"),
    [("01 01:00", "02 00:00", "00:30"), ("01 23:00", "01 24:00", "22:30"), ("01 00:00", "01 23:00", "00:30")],
)
def test_whole_days_show_which_end_of_its_hour_a_time_marks(first, last, middle):
    found = read(f"DateTime;NO2\n2024-07-{first};1\n2024-07-{last};2,5\n")
    assert (found[0].time, found[1].value) == (at(f"2024-07-01 {middle}", "Europe/London"), 2.5)


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_comes_twice_keeps_both_readings(order):
    rows = [f"2024-10-27 {hour:02}:00,{value}" for value, hour in enumerate([0, 1, 1, 2])][::order]
    found = sorted(read("\n".join(["time,pm2.5", *rows]), stamps="start"))
    assert found == [("pm25", at("2024-10-26 23:30") + 3600 * value, value) for value in range(4)]


def test_units_in_titles_are_converted():
    text = "time,Temperature (°F),Wind speed [km/h],NO₂ (µg/m³),RH %\n2024-07-01T10:10+02:00,50,36,3,80"
    found = {name: (time, round(value, 6)) for name, time, value in read(text, None)}
    values = {"no2": 3, "temperature": 10, "humidity": 80, "wind": 10}
    assert found == {name: (at("2024-07-01 08:10"), value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,no2\n2024-07-01 10:00,1\n2024-07-01 11:00,1", "end or the start"),
        ("time,no2\n01/07/2024 10:10,1", "day or the month"),
        ("time,no2\n2024-03-31 01:10,1", "line 2: the clocks in Europe/London skipped"),
        ("time,no2\n2024-07-01 10:10,high", "line 2: 'high' under 'no2'"),
        ("time;pressure\n2024-07-01 10:10;1,013", "thousands or decimals"),
        ("time,no2 (furlongs)\n2024-07-01 10:10,1", "cannot be read in"),
        ("time,temperature\n2024-07-01 10:10,290", "add the unit"),
        ("date,no2\n2024-07-01,1\n2024-07-02,1", "a reading a day"),
        ("time,no2,NO2\n2024-07-01 10:10,1,2", "two columns"),
        ("time,no2\n2024-10-27 01:00,1\n2024-10-27 02:00,1", "line 2: .* passed this hour twice"),
        ("a,b\n1,2", "no row names a time"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_cause(text, cause):
    with pytest.raises(SettingError, match=cause):
        read(text)


def test_a_row_of_units_named_months_and_thousands():
    found = read("time;pressure;temp\n;Pa;K\n1 Jul 2024 10:10;101.337,5;283,15", ZoneInfo("UTC"))
    time = at("2024-07-01 10:10")
    assert found == [("temperature", time, pytest.approx(10)), ("pressure", time, pytest.approx(1013.375))]


def test_times_without_a_zone_are_not_guessed():
    with pytest.raises(SettingError, match="name no zone"):
        read("time,no2\n2024-07-01 10:10,1", None)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, 110), st.integers(0, 6), st.text('0129:;,-+/. TZe\n"()anif', max_size=8))
def test_a_damaged_file_is_read_or_refused(place, cut, put):
    text = (
        "time;lat;lon;NO2 (ppb);pressure\n2024-10-27 01:10+01:00;1;2;3;1000\n27/10/2024 24:00;1;2;4,5;1001\n"
    )
    with suppress(SettingError):
        assert all(abs(each.value) < 1e4 for each in read(text[:place] + put + text[place + cut :]))


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize(
    ("zone", "winter"), [("Europe/London", "UTC"), ("Europe/Dublin", "UTC"), ("Europe/Paris", "UTC+01:00")]
)
def test_a_file_without_summer_time_is_told_the_zone_that_reads_it(day, zone, winter):
    text = "time,no2\n" + "".join(f"{day} {hour:02}:00,1\n" for hour in range(24))
    with pytest.raises(SettingError, match=f"import it with the zone {re.escape(winter)},"):
        read(text, ZoneInfo(zone))
    assert len(read(text, parse_zone(winter))) == 24
