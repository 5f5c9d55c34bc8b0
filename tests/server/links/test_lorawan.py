import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import pump_packets
from support.serving import (
    DEV_EUI,
    LAST_YEAR,
    Machine,
    chirpstack,
    faulty,
    healthy,
    rows,
    take_uplink,
    things_stack,
)

from stapes.errors import StapesError
from stapes.protocol import ProtocolError
from stapes.server.admin.sensor_settings import checked_eui
from stapes.server.db import schema
from stapes.server.links.lorawan import checked_uplink
from stapes.server.lorawan.messages import parse_uplink
from stapes.server.text import iso

both = pytest.mark.parametrize("event", [chirpstack, things_stack])


def counts(database, body, enrol_fport=None):
    reply = take_uplink(database, body, enrol_fport)
    return reply.stored, reply.duplicates, reply.rejected


@both
def test_an_uplink_by_two_routes_is_one_clip_that_ends_at_its_time(each_database, event):
    machine, body = Machine(each_database, dev_eui=DEV_EUI), event(healthy(0, 1)[0])
    assert [counts(each_database, body) for _ in "ab"] == [(1, 0, 0), (0, 1, 0)]
    (clip,) = machine.clips
    assert (clip.packet, clip.sequence) == (healthy(0, 1)[0], 0)
    assert clip.time + clip.seconds == pytest.approx(
        datetime(2026, 3, 1, 9, 34, 15, 775_000, UTC).timestamp(), abs=0.01
    )


@both
def test_a_counter_that_starts_over_loses_nothing(database, event):
    Machine(database, dev_eui=DEV_EUI)
    first, second = healthy(0, 2)
    frames = [
        event(first),
        event(first, session="joined"),
        event(second),
        event(first, when="2026-03-01T10:00:00Z"),
    ]
    assert [counts(database, frame) for frame in frames] == [(1, 0, 0)] * 4


@both
def test_frames_of_no_concern_change_nothing(database, event):
    machine = Machine(database, dev_eui=DEV_EUI)
    for frame in (event(b"", 5, fport=0), event(b"", 6), event(healthy(0, 1)[0], 7, fport=224)):
        assert counts(database, frame) == (0, 0, 0)
    assert machine.clips == rows(database, schema.set_aside) == []


@both
def test_only_the_port_of_the_first_packet_is_heard(each_database, event):
    machine, packet = Machine(each_database, dev_eui=DEV_EUI), healthy(0, 1)[0]
    frames = [event(b"\x63\x10", 0, fport=1), event(packet, 1, fport=7), event(packet, 2, fport=1)]
    assert [counts(each_database, frame) for frame in frames] == [(0, 0, 1), (1, 0, 0), (0, 0, 1)]
    assert machine.row.fport == 7 and "FPort 1" in rows(each_database, schema.set_aside)[1].reason


@both
def test_a_stranger_becomes_a_sensor_only_on_the_enrolling_port(database, event):
    packet = healthy(0, 1)[0]
    assert counts(database, event(b"21.5 C"), 2) == (0, 0, 0)
    assert counts(database, event(packet)) == counts(database, event(packet), 9) == (0, 0, 1)
    assert [row.dev_eui for row in rows(database, schema.set_aside)] == [DEV_EUI.lower()]
    Machine(database, "North pump")
    assert counts(database, event(packet, 1), 2) == (1, 0, 0)
    assert rows(database, schema.sensors)[1].name == f"North pump {DEV_EUI.lower()}"


def test_a_fault_is_heard_while_the_network_changes_the_payloads_size(database):
    machine = Machine(database, dev_eui=DEV_EUI, baseline_clips=20)
    packets = healthy(0, 20) + [packet[:size] for packet in healthy(20, 25) + faulty(5) for size in (51, 24)]
    for counter, packet in enumerate(packets):
        take_uplink(database, chirpstack(packet, counter, when=f"2026-03-01T09:{counter:02}:00Z"))
    machine.scorer.drain()
    assert machine.state == "alarm"


def test_an_encrypted_payload_is_not_taken_for_a_packet(database):
    Machine(database, dev_eui=DEV_EUI)
    event = json.loads(things_stack(healthy(0, 1)[0]))
    event["uplink_message"]["app_s_key"] = {"kek_label": "plant"}
    assert counts(database, json.dumps(event).encode()) == (0, 0, 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\x0a\x24protobuf", "encoding to JSON"),
        (b"[" * 100_000, "encoding to JSON"),
        (b'{"devEUI": "AQEBAQEBAQE=", "data": "qg=="}', "ChirpStack v4"),
        (b'{"deviceInfo": {}, "fCnt": -1}', "fCnt"),
        (b'{"deviceInfo": {}, "data": "q"}', "data"),
        (b'{"other": ' + b"[" * 100_000, "encoding to JSON"),
        (b'{"deviceInfo": {"deviceName": "\xff"}}', "encoding to JSON"),
        (b'{"end_device_ids": {}, "uplink_message": {"f_port": 256}}', "uplink_message.f_port"),
        (b'{"end_device_ids": {}, "uplink_message": {"f_port": 1, "frm_payload": "qg=="}}', "no DevEUI"),
    ],
    ids=range(9),
)
def test_what_is_no_uplink_is_refused_with_the_cause(database, body, cause):
    with pytest.raises(ProtocolError, match=cause):
        take_uplink(database, body)


@both
@given(data=st.data())
def test_any_field_may_hold_anything_without_a_crash(event, data):
    fields = inner = json.loads(event(b"\x01" * 20, 1))
    while isinstance(inner[name := data.draw(st.sampled_from(sorted(inner)))], dict) and data.draw(
        st.booleans()
    ):
        inner = inner[name]
    times = st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.9999999Z", "\ud800"])
    plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | times
    inner[name] = data.draw(plain | st.lists(plain) | st.dictionaries(st.text(), plain))
    with suppress(StapesError):
        assert checked_uplink(json.dumps(fields).encode(), None)


@pytest.mark.parametrize(
    "when", ["2026-03-01T09:34:15Z", "2026-03-01T10:34:15.000+01:00", "2026-03-01 09:34:15", 1_772_357_655]
)
def test_a_time_and_a_counter_are_read_however_they_are_written(when):
    uplink = parse_uplink(chirpstack(b"packet", "7", when=when))
    assert (uplink.time, uplink.counter) == (1_772_357_655, 7)


def test_receptions_that_are_null_count_as_none():
    body = chirpstack(b"packet", 7)
    assert parse_uplink(json.dumps(json.loads(body) | {"rxInfo": None}).encode()) == parse_uplink(body)


@pytest.mark.parametrize(
    "written", ["70-B3-D5-7E-D0-06-12-34", " eui-70b3d57ed0061234", "70 B3 D5 7E D0 06 12 34"]
)
def test_a_dev_eui_is_read_as_consoles_show_it(written):
    assert checked_eui(written) == DEV_EUI.lower()


@pytest.mark.parametrize("gateway", ["2006-07-16T09:34:15+00:00", "2026-03-01T09:04:15+00:00", None])
def test_the_network_servers_clock_is_believed_over_a_gateways(database, gateway):
    machine, event = (
        Machine(database, dev_eui=DEV_EUI),
        json.loads(chirpstack(healthy(0, 1)[0], when=gateway)),
    )
    event["rxInfo"] = [{"gwTime": gateway}, {"nsTime": "2026-03-01T09:34:15.000000001+00:00"}]
    take_uplink(database, json.dumps(event).encode())
    (clip,) = machine.clips
    assert clip.time + clip.seconds == pytest.approx(
        datetime(2026, 3, 1, 9, 34, 15, 0, UTC).timestamp(), abs=0.01
    )


@pytest.mark.slow
def test_a_sensor_that_is_upgraded_to_version_2_keeps_its_baseline(database):
    pinned = Path(__file__).parents[2] / "tasks" / "detect" / "version_1_pump.txt"
    old = [bytes.fromhex(line) for line in pinned.read_text().split()]
    new, worn = (pump_packets(count, seed=1, bearing_wear=wear) for count, wear in ((40, 1), (12, 2)))
    machine = Machine(database, dev_eui=DEV_EUI)
    for counter, packet in enumerate(old + new + worn):
        take_uplink(database, chirpstack(packet, counter, when=iso(LAST_YEAR + 600 * counter)))
    machine.scorer.drain()
    severities = [clip.severity for clip in machine.clips]
    assert len(severities) == len(old + new + worn) and rows(database, schema.set_aside) == []
    assert not any(each.is_alarm for each in severities[: -len(worn)]) and severities[-1].is_alarm
    assert [clip.verdict for clip in machine.clips].count("learning") == 50
