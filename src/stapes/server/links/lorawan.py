"""From a LoRaWAN uplink to a sensor's clip. The frame's payload is the bare packet."""

import hashlib
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, select

from stapes.protocol import ProtocolError, Reply
from stapes.server.admin import manage
from stapes.server.admin.sensor_settings import FPORTS, checked_eui
from stapes.server.db.blocks.lookup import SAME_FRAME_SECONDS
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import sensors
from stapes.server.db.sets import among
from stapes.server.fleet.sensor import save
from stapes.server.ingest.commits import Write, in_turns
from stapes.server.ingest.contacts import lock_existing
from stapes.server.ingest.store import store_turn
from stapes.server.ingest.validation import Admitted, Arrival, Refused, is_credible
from stapes.server.lorawan import held_frames
from stapes.server.lorawan.frame_counts import count_frames
from stapes.server.lorawan.held_frames import Frame
from stapes.server.lorawan.lookalikes import sure_digests
from stapes.server.lorawan.messages import Uplink, parse_uplink
from stapes.server.text import MAX_NAME, printable, tidy

_ENCRYPTED = "the payload is still encrypted: let the network server decrypt it"
_SENSORS = Prepared(
    lambda dialect: select(*sensors.c["dev_eui", "id", "fport"]).where(among(dialect, sensors.c.dev_eui))
)


class _Event(NamedTuple):
    device: str
    uplink: Uplink
    enrol_fport: int | None
    frame: Frame | None
    """None if it cannot hold a packet."""


class _Payload(NamedTuple):
    clip: Admitted | Refused
    is_sure: bool
    """Whether it is a digest that no status message could be."""


def checked_uplink(body: bytes, enrol_fport: int | None) -> Write | Reply:
    """A reply with no counts means that the event was of no concern."""
    uplink = parse_uplink(body)
    if not uplink or not (uplink.dev_eui or _may_be_a_packet(uplink)):
        return Reply(time.time())
    device = _device(uplink)
    frame = _frame(device, uplink) if _may_be_a_packet(uplink) else None
    return Write(_store_all, _Event(device, uplink, enrol_fport, frame))


def _may_be_a_packet(uplink: Uplink) -> bool:
    """Not MAC commands, nor a test."""
    return bool(uplink.payload) and uplink.fport in FPORTS


def _device(uplink: Uplink) -> str:
    if not uplink.dev_eui:
        raise ProtocolError(f"the device {printable(uplink.name, MAX_NAME)} has no DevEUI: give it one")
    return checked_eui(uplink.dev_eui)


def _store_all(connection: Connection, events: Sequence[_Event]) -> list[Reply]:
    store = partial(_store_turn, payloads=_payloads(events))
    return in_turns(store, connection, events, [event.device for event in events])


def _payloads(events: Sequence[_Event]) -> dict[Frame, _Payload]:
    """Of the frames that are not encrypted."""
    frames = [event.frame for event in events if event.frame and not event.uplink.encrypted]
    clips = held_frames.clips_of(frames)
    sure = sure_digests([clip.record.packet for clip in clips if isinstance(clip, Admitted)])
    return {frame: _Payload(clip, frame.packet in sure) for frame, clip in zip(frames, clips, strict=True)}


def _store_turn(
    connection: Connection, events: Sequence[_Event], payloads: dict[Frame, _Payload]
) -> list[Reply]:
    """No two are of one device."""
    by_device = {event.device: event for event in events}
    known = {row[0]: row[1:] for row in _SENSORS.all(connection, {"ids": list(by_device)})}
    count_frames(connection, {known[device][0]: (device, by_device[device].uplink) for device in known})
    if connection.dialect.name != "sqlite":  # In their order, before a held frame takes one out of it.
        lock_existing(connection, [sensor_id for sensor_id, _ in known.values()])
    replies: dict[str, Reply] = {}
    arrivals: dict[str, Arrival] = {}
    for device in sorted(by_device):  # Servers that add devices in one order cannot deadlock.
        taken = _take(connection, by_device[device], payloads, *known.get(device, (None, None)))
        if isinstance(taken, Arrival):
            arrivals[device] = taken
        else:
            replies[device] = taken
    if arrivals:
        replies.update(zip(arrivals, store_turn(connection, list(arrivals.values())), strict=True))
    return [replies[device] for device in by_device]


def _take(
    connection: Connection,
    event: _Event,
    payloads: dict[Frame, _Payload],
    sensor_id: int | None,
    fport: int | None,
) -> Arrival | Reply:
    """What is to be stored as its sensor's, or the reply if the frame is held or of no concern."""
    device, uplink, enrol_fport, frame = event
    if frame is None:
        return Reply(time.time())
    clip, is_sure = (Refused(_ENCRYPTED, frame.packet), False) if uplink.encrypted else payloads[frame]
    if isinstance(clip, Refused):  # The data of some other kind of device is none of our business.
        if sensor_id is None:
            return Reply(time.time())
        return Arrival(sensor_id, refused=[clip], is_expected=fport in (None, uplink.fport))
    if sensor_id is None:
        if uplink.fport != enrol_fport:
            reason = f"{printable(uplink.name, MAX_NAME)} is no sensor: add it with --dev-eui {device}"
            held_frames.hold(connection, None, frame, reason)
            return Reply(time.time(), rejected=1)
        sensor_id, fport = _enrol(connection, uplink, device), uplink.fport
        count_frames(connection, {sensor_id: (device, uplink)})
    is_usual = is_sure or held_frames.is_usual(connection, sensor_id, frame.packet)
    if fport == uplink.fport and is_usual:
        return Arrival(sensor_id, [clip])
    held_frames.hold(connection, sensor_id, frame, held_frames.why_held(uplink.fport, fport))
    stored = held_frames.review(connection, sensor_id, device, uplink.fport, frame.packet[:1])
    is_missed = not stored and fport is not None and (fport == uplink.fport or is_usual)
    (reply,) = store_turn(connection, [Arrival(sensor_id, is_expected=is_missed)])
    return Reply(reply.time, stored=int(stored), rejected=int(not stored))


def _frame(device: str, uplink: Uplink) -> Frame:
    # A frame is the same one if its session, counter, bytes and rough time are. So it is stored once however
    # it comes, while a device whose counter starts over, with a join or without, loses nothing.
    period = (uplink.stated_time or 0) // SAME_FRAME_SECONDS
    named = f"{uplink.session} {period:.0f} ".encode(errors="replace") + uplink.payload
    stream = int.from_bytes(hashlib.sha256(named).digest()[:8])
    when = uplink.time if is_credible(uplink.time, time.time()) else None
    return Frame(device, uplink.fport, stream, uplink.counter, when, uplink.payload)


def _enrol(connection: Connection, uplink: Uplink, device: str) -> int:
    name = printable(tidy(uplink.name), MAX_NAME - 17).strip()
    if not name or connection.scalar(select(sensors.c.id).where(sensors.c.name == name)):
        name = f"{name} {device}"
    sensor = manage.create(connection, name, "lorawan", dev_eui=device)
    sensor.fport = uplink.fport
    save(connection, sensor)
    held_frames.adopt(connection, sensor.id)
    return sensor.id
