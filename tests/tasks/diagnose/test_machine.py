import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes import Bearing, Machine, SettingError


def test_a_bearings_orders_are_those_that_its_maker_lists():
    """The 6205 of Case Western Reserve University's test rig."""
    expected = {"outer race": 3.5848, "inner race": 5.4152, "ball": 4.7135, "cage": 0.3983}
    assert Bearing.parse("9, 7.94, 39.04").orders == pytest.approx(expected, rel=1e-3)


def test_a_machine_goes_through_json_and_through_its_options():
    machine = Machine.from_options(2000, "16,8.4,71.5,15.17", 6, 31)
    assert machine.bearing.orders["outer race"] * machine.shaft_hz == pytest.approx(236.4, abs=0.1)
    assert Machine.from_json(json.loads(json.dumps(machine.to_json()))) == machine
    assert Bearing.parse(str(machine.bearing)) == machine.bearing
    assert Machine.from_json({"rpm": 1450}) == Machine(1450)
    assert Machine.from_options(None) is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((None, "9,7.94,39.04"), "give the rpm"),
        ((None, None, 5), "give the rpm"),
        ((0,), "speed in rpm"),
        ((float("nan"),), "speed in rpm"),
        ((1797, "9,7,94,39,04"), "decimal points"),
        ((1797, "6205"), "BALLS,BALL_MM,PITCH_MM"),
        ((1797, "9,39.04,7.94"), "do not fit"),
        ((1797, "32,8.4,71.5"), "one row"),
        ((1797, "9.5,7.94,39.04"), "whole number"),
        ((1797, "9,7.94,39.04,inf"), "contact angle"),
        ((1797, None, 1), "vanes"),
        ((1797, None, None, True), "teeth"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(options, words):
    with pytest.raises(SettingError, match=words):
        Machine.from_options(*options)


KEYS = st.sampled_from(["rpm", "bearing", "vanes", "teeth", "balls", "ball_mm", "pitch_mm", "degrees", "x"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.slow
@given(VALUES)
def test_any_json_gives_a_machine_or_a_setting_error(fields):
    try:
        machine = Machine.from_json(fields)
    except SettingError:
        return
    assert Machine.from_json(machine.to_json()) == machine


@given(st.text("0123456789,.-einf ", max_size=16))
def test_any_text_gives_a_bearing_or_a_setting_error(text):
    try:
        bearing = Bearing.parse(text)
    except SettingError:
        return
    assert all(order > 0 for order in bearing.orders.values())
