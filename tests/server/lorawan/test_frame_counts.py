import json

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support.serving import DEV_EUI, Machine, chirpstack, healthy, take_uplink, things_stack

from stapes.server.access.tokens import add_token
from stapes.server.lorawan.frame_counts import count
from stapes.server.web.app import create_app


def totals(frames):
    """Received and lost, of frames that are each a session, a counter and a time."""
    runs = []
    return tuple(map(sum, zip(*(count(runs, *frame) for frame in frames), strict=True)))


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([("a", 500, 0), ("a", 501, 1), ("a", 505, 5)], (3, 3)),
        ([("a", 8, 0), ("b", 0, 1), ("b", 1, 2)], (3, 0)),
        ([("a", 8, 0), ("b", 1, 1)], (2, 0)),
        ([("a", 8, 0), ("b", 4, 1)], (2, 3)),
        ([("a", 0, 0), ("a", 1, 1), ("a", 2, 2), ("a", 0, 3), ("a", 2, 5)], (5, 1)),
        ([("a", 1, 1), ("a", 3, 3), ("b", 0, 5), ("a", 2, 2), ("a", 4, 4), ("b", 1, 6)], (6, 0)),
        ([("a", 1, 1), ("a", 1, 3)], (1, 0)),
        ([("a", 1, 1), ("a", 1 << 20, 2)], (2, 0)),
    ],
    ids=["gap", "join", "join from 1", "gap after a join", "reset", "late over a join", "repeat", "jump"],
)
def test_only_gaps_count_as_lost(frames, expected):
    assert totals(frames) == expected


@given(st.lists(st.integers(0, 80), min_size=1))
def test_order_and_repeats_change_no_count(counters):
    heard = len(set(counters))
    assert totals([("a", each, each) for each in counters]) == (
        heard,
        max(counters) - min(counters) + 1 - heard,
    )


@pytest.mark.parametrize("event", [chirpstack, things_stack])
def test_lost_frames_show_in_the_api_the_metrics_and_the_page(each_database, event):
    machine, packet = Machine(each_database, dev_eui=DEV_EUI), healthy(0, 1)[0]
    join = {name: value for name, value in json.loads(event(b"", 0, 0)).items() if name != "uplink_message"}
    others = [event(b"", 11, fport=0), event(b"21.5 C", 12, fport=1), json.dumps(join).encode()]
    for body in [event(packet, 10), *others, event(packet, 17), event(packet, 14), event(packet, 14)]:
        take_uplink(each_database, body)
    with each_database.write() as connection:
        headers = {"Authorization": f"Bearer {add_token(connection, 'reader', 'read')}"}
    with TestClient(create_app(each_database), headers=headers) as client:
        sensor = client.get(f"/api/v1/sensors/{machine.id}").json()
        assert (sensor["received_frames"], sensor["lost_frames"]) == (5, 3)
        assert 'stapes_sensor_lost_frames{sensor="pump"} 3.0' in client.get("/metrics").text
        assert "Lost frames<dd>3 of 8 (37.5%)" in client.get(f"/sensors/{machine.id}").text
