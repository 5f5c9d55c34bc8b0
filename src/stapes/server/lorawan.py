"""From a LoRaWAN uplink to a sensor's clip. The frame's payload is the bare packet."""

import hashlib
import time

from sqlalchemy import Connection, select

from stapes.codecs.container import Record
from stapes.errors import StapesError
from stapes.protocol import ProtocolError, Reply
from stapes.server import fleet
from stapes.server.admission import Admitted, Refused, described, is_credible
from stapes.server.database import Database
from stapes.server.ingest import store
from stapes.server.names import MAX_NAME, plain, tidy
from stapes.server.schema import sensors
from stapes.server.sensors import get_sensor, save
from stapes.server.set_aside import put_aside
from stapes.server.uplinks import Uplink, parse_uplink

_SAME_FRAME_SECONDS = 600


def take_uplink(database: Database, body: bytes, enrol_fport: int | None = None) -> Reply:
    """A reply with no counts means that the event was of no concern."""
    uplink = parse_uplink(body)
    if not uplink.payload or uplink.fport not in fleet.FPORTS:  # MAC commands, tests, joins and the like.
        return Reply(time.time())
    if not uplink.dev_eui:
        raise ProtocolError(f"the device {plain(uplink.name, MAX_NAME)} has no DevEUI: give it one")
    dev_eui, clip = fleet.checked_eui(uplink.dev_eui), _clip(uplink)
    with database.write() as connection:
        known = select(sensors.c.id, sensors.c.fport).where(sensors.c.dev_eui == dev_eui)
        sensor_id, fport = connection.execute(known).first() or (None, None)
        if sensor_id is None:
            if isinstance(clip, Refused):  # Some other kind of device, whose data is none of our business.
                return Reply(time.time())
            if uplink.fport != enrol_fport:
                reason = f"{plain(uplink.name, MAX_NAME)} is no sensor: add it with --dev-eui {dev_eui}"
                put_aside(connection, None, [Refused(reason, uplink.payload)], dev_eui)
                return Reply(time.time(), rejected=1)
            sensor_id, fport = _enrol(connection, uplink, dev_eui), uplink.fport
        if fport is None and isinstance(clip, Admitted):
            sensor = get_sensor(connection, sensor_id, lock=True)
            sensor.fport = fport = sensor.fport or uplink.fport
            save(connection, sensor)
        if fport not in (None, uplink.fport):  # A status message can look like a digest.
            clip = Refused(f"it came on FPort {uplink.fport}, and the sensor's is {fport}", uplink.payload)
        if isinstance(clip, Refused):
            return store(connection, sensor_id, [], [clip])
        return store(connection, sensor_id, [clip], [])


def _clip(uplink: Uplink) -> Admitted | Refused:
    if uplink.encrypted:
        return Refused("the payload is still encrypted: let the network server decrypt it", uplink.payload)
    try:
        codec, seconds = described(uplink.payload)
    except StapesError as error:
        return Refused(str(error), uplink.payload)
    # A frame is the same one if its session, counter, bytes and rough time are. So it is stored once however
    # it comes, while a device whose counter starts over, with a join or without, loses nothing.
    period = (uplink.time or 0) // _SAME_FRAME_SECONDS
    named = f"{uplink.session} {period:.0f} ".encode(errors="replace") + uplink.payload
    stream = int.from_bytes(hashlib.sha256(named).digest()[:8])
    began = uplink.time - seconds if uplink.time and is_credible(uplink.time, time.time()) else None
    return Admitted(Record(uplink.payload, stream, uplink.counter, began, 0, seconds), codec, seconds)


def _enrol(connection: Connection, uplink: Uplink, dev_eui: str) -> int:
    name = plain(tidy(uplink.name), MAX_NAME - 17).strip()
    if not name or connection.scalar(select(sensors.c.id).where(sensors.c.name == name)):
        name = f"{name} {dev_eui}"
    return fleet.create(connection, name, "lorawan", dev_eui=dev_eui, fport=uplink.fport).id
