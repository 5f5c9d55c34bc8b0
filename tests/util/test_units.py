import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.errors import SettingError
from stapes.util.units import duration, parse_allowance, parse_bytes, parse_seconds


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *((text, 5_000_000) for text in ["5MB", "5mb", " 5 M ", "5000 kB", "0.005GB", "5\xa0MB"]),
        *((text, 4_100_000) for text in ["4.1 MB", "4,1 MB"]),
        ("1MiB", 1 << 20),
        ("0", 0),
    ],
)
def test_sizes_are_read_as_people_type_them(text, count):
    assert parse_bytes(text) == count


@pytest.mark.parametrize(
    "text", ["5", "", "MB", "-5MB", "5 Mbit", "1,000 kB", "nan MB", "1e9B", "9" * 400 + "B"]
)
def test_an_unclear_size_is_refused(text):
    with pytest.raises(SettingError):
        parse_bytes(text)


def test_an_allowance_is_for_a_month_unless_it_names_a_period():
    assert {parse_allowance(text) for text in ["31MB", "31 MB/month", "31MB a month", "1 MB per day"]} == {
        1e6
    }
    assert parse_allowance("500 MB for 10 years") == pytest.approx(137e3, rel=1e-3)
    with pytest.raises(SettingError, match="period"):
        parse_allowance("5MB/m")


def test_durations_are_read_as_people_type_them():
    assert {parse_seconds(text) for text in ["5400", "90m", "90 min", "1.5H", "1,5 hours", "1h 30m"]} == {
        5400
    }
    for text in ["", "soon", "1h30", "-5s", "5ms", "1:30"]:
        with pytest.raises(SettingError):
            parse_seconds(text)


@given(st.integers(0, 31 * 86_400_0))
def test_a_printed_duration_reads_back(tenths):
    assert parse_seconds(duration(tenths / 10)) == tenths / 10
