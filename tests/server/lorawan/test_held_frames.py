"""Finding a device's port, and what becomes of the frames that came before it was found."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.serving import (
    DEV_EUI,
    SECONDS,
    Machine,
    chirpstack,
    dead,
    healthy,
    rows,
    sounds,
    take_uplink,
    told,
)
from support.streets import tags

import stapes
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.ingest.validation import Admitted, Refused
from stapes.server.lorawan import lookalikes
from stapes.server.lorawan.held_frames import Frame
from stapes.signal.simulate import RATE

CAYENNE = bytes.fromhex("016701100268500302014a")
MORNING = datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp()


class Device:
    """It sends a frame a minute."""

    def __init__(self, database):
        self.database, self.sent = database, []

    def send(self, packets, fport=2):
        for packet in packets:
            when = datetime.fromtimestamp(MORNING + 60 * len(self.sent), UTC).isoformat()
            self.sent.append(chirpstack(packet, len(self.sent), fport, when=when))
            take_uplink(self.database, self.sent[-1])


def statuses(count):
    """The worst kind: a fixed layout whose head is a real digest's, with a reading at its end."""
    frames = [healthy(99, 100)[0][:14] + bytes([number, 0, 0]) for number in range(count)]
    assert lookalikes.is_convincing(frames[0]) and not any(map(lookalikes.why_foreign, frames))
    return frames


def packets_of(machine):
    return [clip.packet for clip in machine.clips]


@pytest.mark.parametrize("fport", [1, 2])
@pytest.mark.parametrize("status", [CAYENNE, bytes.fromhex("0102014a02685003670110040001")], ids=bytes.hex)
def test_a_cayenne_frame_is_no_clip_on_any_port(each_database, status, fport):
    machine, device = Machine(each_database, dev_eui=DEV_EUI), Device(each_database)
    for packet in healthy(0, 3):
        device.send([status], fport)
        device.send([packet])
    assert (packets_of(machine), machine.row.fport) == (healthy(0, 3), 2)
    assert "Cayenne" in rows(each_database, schema.set_aside)[0].reason


def test_a_cayenne_device_is_neither_enrolled_nor_kept(database):
    take_uplink(database, chirpstack(CAYENNE), 2)
    assert rows(database, schema.sensors) == rows(database, schema.set_aside) == []


@pytest.mark.parametrize("before", [1, 25])
def test_a_look_alike_that_took_the_port_gives_it_back_and_leaves_no_trace(each_database, before):
    machine, device = Machine(each_database, dev_eui=DEV_EUI, baseline_clips=20), Device(each_database)
    device.send(statuses(before), 1)
    machine.scorer.drain()
    for packet, status in zip(healthy(0, 30), statuses(30), strict=True):
        device.send([packet])
        device.send([status], 1)
    machine.scorer.drain()
    assert (packets_of(machine), machine.row.fport, machine.state) == (healthy(0, 30), 2, "healthy")
    assert set(machine.scorer.cache.detector(machine.row.model_id).healthy) <= set(healthy(0, 30))
    assert sum(hour.clips for hour in rows(each_database, schema.hours)) == 30
    assert (told(each_database), len(rows(each_database, schema.set_aside))) == ([], before + 30)


def test_look_alikes_alone_never_reach_a_model(database):
    machine, device = Machine(database, dev_eui=DEV_EUI), Device(database)
    actions.attach(database, stapes.learn(healthy(0, 30)).to_archive(), "given", machine.id)
    device.send(statuses(10), 1)
    assert machine.clips == []


def test_status_messages_do_not_take_the_port_of_a_sensor_that_has_gone_quiet(database):
    machine, device = Machine(database, dev_eui=DEV_EUI), Device(database)
    device.send(healthy(0, 5))
    device.send(statuses(20), 1)
    assert (packets_of(machine), machine.row.fport) == (healthy(0, 5), 2)


def test_a_lone_frame_of_another_codec_does_not_start_the_baseline_over(database):
    machine, device = Machine(database, dev_eui=DEV_EUI, baseline_clips=20), Device(database)
    for first in (0, 15):
        device.send([*healthy(first, first + 15), *sounds(count=1, codec="mel:100")])
    machine.scorer.drain()
    assert (packets_of(machine), machine.state) == (healthy(0, 30), "healthy")


def test_a_status_message_on_the_packets_own_port_is_held(each_database):
    machine, device = Machine(each_database, dev_eui=DEV_EUI), Device(each_database)
    for count, packet in enumerate(healthy(0, 5)):
        status = CAYENNE + bytes([count])  # With a counter, it is no longer Cayenne's.
        assert not lookalikes.why_foreign(status)
        device.send([packet, status])
    assert packets_of(machine) == healthy(0, 5)


def tones(count, codec, amplitude=0.3):
    """So steady that neither one frame nor a few in a row show them to be packets."""
    tone = amplitude * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
    return [stapes.encode(tone, RATE, codec)] * count


@pytest.mark.parametrize("sound", [("digest:11",), ("digest:24",), ("mel:200",), ("mel:200", 0)], ids=str)
def test_a_steady_sound_finds_its_port_in_the_end(database, sound):
    machine, packets = Machine(database, dev_eui=DEV_EUI), tones(12, *sound)
    assert not lookalikes.is_convincing(packets[0])
    Device(database).send(packets)
    assert packets_of(machine) == packets


def test_a_steady_sound_is_heard_at_once_when_its_data_rate_drops(database):
    machine, packets = (
        Machine(database, dev_eui=DEV_EUI, fport=2),
        tones(2, "digest:51") + tones(1, "digest:11"),
    )
    Device(database).send(packets)
    assert packets_of(machine) == packets


def test_a_steady_sound_of_another_codec_is_heard_in_the_end(database):
    machine, packets = Machine(database, dev_eui=DEV_EUI, fport=2), healthy(0, 2) + tones(11, "mel:200")
    Device(database).send(packets)
    assert packets_of(machine) == packets


def test_held_status_messages_do_not_become_clips_along_with_packets(database):
    device, packets = Device(database), [packet[:11] for packet in healthy(0, 2)] + healthy(2, 4)
    device.send([CAYENNE + b"1", *packets, CAYENNE + b"2"])
    machine = Machine(database, dev_eui=DEV_EUI)
    assert packets_of(machine) == packets
    device.send(tones(10, "digest:11"))
    assert packets_of(machine) == packets + tones(10, "digest:11")


def test_a_port_that_an_earlier_release_took_on_cayenne_frames_is_given_up_at_once(database):
    machine = Machine(database, dev_eui=DEV_EUI)
    machine.send([CAYENNE], score=False)
    with database.write() as connection:
        connection.execute(schema.sensors.update().values(fport=1))
    Device(database).send(healthy(0, 1))
    assert (packets_of(machine), machine.row.fport) == (healthy(0, 1), 2)


def test_a_device_that_moves_to_another_port_is_followed(each_database):
    machine, device = Machine(each_database, dev_eui=DEV_EUI), Device(each_database)
    device.send(healthy(0, 5))
    device.send(healthy(5, 10), 3)
    assert (packets_of(machine), machine.row.fport) == (healthy(0, 10), 3)


@pytest.mark.slow
def test_the_shortest_digests_find_their_port(database):
    machine, packets = Machine(database, dev_eui=DEV_EUI), [packet[:11] for packet in healthy(0, 10)]
    Device(database).send(packets)
    assert packets_of(machine) == packets


def test_a_new_dev_eui_forgets_the_port_and_the_same_one_does_not(database):
    machine = Machine(database, dev_eui=DEV_EUI, fport=9)
    manage.configure(database, machine.id, dev_eui=f"eui-{DEV_EUI}")
    assert machine.row.fport == 9
    manage.configure(database, machine.id, dev_eui="1" * 16)
    assert (machine.row.fport, machine.row.fport_given) == (None, False)


@pytest.mark.parametrize(
    ("wrong", "mended"),
    [
        (None, None),
        ({"dev_eui": "1" * 16}, {"dev_eui": DEV_EUI}),
        ({"dev_eui": DEV_EUI, "fport": 9}, {"fport": 2}),
        ({"dev_eui": DEV_EUI, "fport": 9}, {"fport": None}),
    ],
    ids=["added late", "mistyped device", "port mended", "port cleared"],
)
def test_frames_become_clips_once_each_with_their_own_times(each_database, wrong, mended):
    device, packets = Device(each_database), healthy(0, 4) + healthy(0, 1)
    machine = wrong and Machine(each_database, **wrong)
    device.send(packets)
    device.send(statuses(5), 1)
    arrived = time.time()
    if machine:
        assert machine.clips == []
        manage.configure(each_database, machine.id, **mended)
    machine = machine or Machine(each_database, dev_eui=DEV_EUI)
    assert rows(each_database, schema.contacts)[0].seen_at < arrived
    assert [take_uplink(each_database, body).duplicates for body in device.sent[:5]] == [1] * 5
    assert packets_of(machine) == packets
    ends = [clip.time + SECONDS - MORNING for clip in machine.clips]
    assert ends == pytest.approx([0, 60, 120, 180, 240], abs=0.1)
    left = {(row.sensor_id, row.dev_eui, row.reason) for row in rows(each_database, schema.set_aside)}
    assert left == {(machine.id, None, "it came on FPort 1, and the sensor's is 2")}


def test_enrolling_brings_the_earlier_frames(database):
    Device(database).send(healthy(0, 2))
    take_uplink(database, chirpstack(healthy(2, 3)[0], 2), 2)
    assert [clip.packet for clip in rows(database, schema.clips)] == healthy(0, 3)


def test_a_dead_microphone_is_heard_from_its_first_frame(database):
    machine = Machine(database, dev_eui=DEV_EUI)
    Device(database).send(dead(3))
    machine.scorer.drain()
    assert machine.state == "silent"


@given(st.floats(20, 7_000), st.floats(-80, 0), st.floats(-120, -10))
def test_no_tone_is_taken_for_a_foreign_frame_at_any_size(hertz, tone_db, noise_db):
    tone = 10 ** (tone_db / 20) * np.sin(2 * np.pi * hertz * np.arange(RATE) / RATE)
    packet = stapes.encode(np.random.default_rng(0).normal(tone, 10 ** (noise_db / 20)), RATE, "digest:60")
    assert not any(lookalikes.why_foreign(packet[:size]) for size in range(11, 61))


@given(st.integers(0, 9), st.binary(max_size=230))
def test_any_frame_is_judged_without_an_error(first, rest):
    packet = bytes([first]) + rest
    if not isinstance(Frame(DEV_EUI, 1, 0, 0, None, packet).clip(), Refused):
        assert lookalikes.is_convincing(packet) in (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(11, 11), (51, 51), (51, 11)], ids=str)
@pytest.mark.parametrize("name", ["valve", "compressor"])
def test_every_digest_of_a_real_machine_becomes_a_clip(database, recordings, name, sizes):
    files = sorted((recordings / "machines" / name / "train").iterdir())[:20]
    packets = [
        stapes.encode(*soundfile.read(file), max_bytes=sizes[at >= 5]) for at, file in enumerate(files)
    ]
    machine, device = Machine(database, dev_eui=DEV_EUI), Device(database)
    device.send(statuses(1), 1)
    device.send(packets)
    assert sorted(packets_of(machine)) == sorted(packets)


def test_tags_are_named_and_their_look_alikes_are_not(database):
    street, device = Machine(database, dev_eui=DEV_EUI), Device(database)
    real = [tags(60, "Car", 10, "Vehicle"), tags(70, "Speech")[:11], tags(65, "Dog", 10, "Bark")]
    protobuf = b"\x0a\x0fbattery 3.6 V ok"
    device.send([real[0], tags(135), protobuf, *real[1:]])
    street.scorer.drain()
    assert packets_of(street) == real and [clip.label for clip in street.clips] == ["Car", "Speech", "Dog"]


def test_random_bytes_seldom_convince_as_tags():
    random = np.random.default_rng(0)
    frames = [Frame("", 1, 0, 0, None, b"\x0a" + random.bytes(10 + turn % 40)) for turn in range(2_000)]
    taken = [frame.packet for frame in frames if isinstance(frame.clip(), Admitted)]
    assert len(taken) < 200 and sum(map(lookalikes.is_convincing, taken)) < 30
