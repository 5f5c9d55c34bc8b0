import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.edge.budget.lorawan import REGIONS, region, safe_spacing
from stapes.edge.budget.plan import DataPlan, Packets, plan_data, plan_radio
from stapes.errors import SettingError

PLACES = [*REGIONS, *(place.without_dwell() for place in REGIONS if place.lifted)]
EVERY_RATE = [(place, rate) for place in PLACES for rate in place.rates]


@pytest.mark.parametrize(
    ("rate", "payload", "seconds", "frames"),
    [
        ("SF7", 222, 0.369, 81),
        ("SF7", 51, 0.118, 254),
        ("SF9", 115, 0.677, 44),
        ("SF10", 51, 0.698, 42),
        ("SF12", 51, 2.793, 10),
    ],
)
def test_airtime_matches_the_published_table(rate, payload, seconds, frames):
    airtime = region("EU868").rate(rate).airtime(payload)
    assert (round(airtime, 3), 30 // airtime) == (seconds, frames)


def test_payloads_match_the_regional_parameters():
    assert [rate.payload for rate in region("eu863-870").rates] == [51, 51, 51, 115, 222, 222, 222, 222]
    assert [rate.payload for rate in region("US_902_928").rates] == [11, 53, 125, 222, 222]
    assert [rate.number for rate in region("AS923-2").rates] == [2, 3, 4, 5, 6, 7]
    assert region("US915").rate("sf8 bw500").number == 4
    assert [rate.payload for rate in region("CN_470_510").rates] == [23, 86, 164, 222, 222, 222, 222]
    assert [rate.payload for rate in region("AU915").without_dwell().rates] == [51] * 3 + [115] + [222] * 3
    for name in ("EU_433", "RU864-870"):
        assert (region(name).rates, region(name).duty_cycle) == (region("EU868").rates, 0.01)


def test_a_payload_under_222_bytes_is_the_most_that_the_dwell_time_allows():
    for place, rate in EVERY_RATE:
        if place.dwell:
            assert rate.airtime(rate.payload) <= place.dwell
            is_full = rate.payload == 222 or rate.airtime(rate.payload + 1) > place.dwell
            assert is_full or (place.name, rate.number) == ("CN470", 3)  # Its makers differ: 164 or 184.


@pytest.mark.parametrize("fair_use", [True, False])
def test_even_a_backlog_keeps_within_every_limit_of_the_radio(fair_use):
    for place, rate in EVERY_RATE:
        plan = plan_radio(place, rate, None, 10, None, fair_use)
        assert plan.packets.bytes == min(51, rate.payload)
        assert plan.every > plan.spacing >= plan.airtime / (place.duty_cycle or 1)
        assert not fair_use or -(-86_400 // plan.spacing) * plan.airtime <= 30
        assert safe_spacing(plan.packets.bytes) >= 100 * plan.airtime


def test_a_fixed_interval_gets_the_largest_digest_that_fits():
    place = region("US915")
    plan = plan_radio(place, place.rate("3"), None, 10, 240, True)
    assert 360 * plan.airtime <= 30 < 360 * plan.rate.airtime(plan.packets.bytes + 1)
    with pytest.raises(SettingError, match="fair use"):
        plan_radio(place, place.rate("3"), None, 10, 60, True)


def test_a_connection_is_billed_in_the_carriers_steps():
    digest = Packets.of("digest", 10)
    assert DataPlan(digest, 3600, 3600, 10_000).daily_bytes == 24 * 10_000
    assert DataPlan(digest, 60, 3600, 10_000).daily_bytes == 24 * 20_000


@given(st.floats(4.5, 9), st.sampled_from([0, 1_000, 10_000]), st.sampled_from(["digest:51", "mel:400"]))
def test_a_data_plan_leaves_a_reserve(exponent, rounding, spec):
    plan = plan_data(10**exponent, rounding, Packets.of(spec, 10), 10, None)
    assert plan.daily_bytes <= 0.9 * 10**exponent
    assert 10 <= plan.every <= plan.batch <= 86_400
