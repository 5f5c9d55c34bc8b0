from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.viewing import words

from stapes.server.web.dashboard.charts.svg import Axis
from stapes.server.web.dashboard.local_time import Clock
from stapes.util.units import DAY

ZONES = ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"]


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_an_axis_holds_its_values_and_has_a_few_distinct_labels(values):
    for axis in (Axis.covering(values), Axis.covering(values).snug(values)):
        assert axis.low - 1e-6 <= min(values) <= max(values) <= axis.high + 1e-6
        assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8


@given(st.sampled_from(ZONES), st.integers(1_700_000_000, 1_800_000_000), st.integers(300, 365 * DAY))
def test_time_labels_tell_the_local_time_of_their_places(zone, start, length):
    clock = Clock(ZoneInfo(zone))
    ticks = clock.ticks(start, start + length)
    assert 2 <= len(ticks) <= 9 and all(label in clock.text(at) for at, label in ticks)


@pytest.mark.parametrize("start", [1_711_839_600, 1_729_980_000])
def test_labels_stay_true_in_the_nights_when_clocks_change(start):
    clock = Clock(ZoneInfo("Europe/Berlin"))
    assert all(label in clock.text(at) for at, label in clock.ticks(start, start + 4 * 3_600))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["", "Mars/Base", "../../etc/passwd", "Europe", "zone.tab", "x" * 300])
def test_an_unknown_zone_gives_times_marked_as_utc(client, zone):
    client.cookies["stapes_zone"] = zone
    assert "Times are in UTC" in words(client.get("/"))
