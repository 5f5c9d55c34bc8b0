"""Storing what sensors send. A reply is made only after the commit, and nothing here waits for scoring."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from sqlalchemy import Connection, bindparam, select, update

from stapes.protocol import Heartbeat, Kind, ProtocolError, Reply
from stapes.server.db.database import Database
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, contacts, sensors, signed, tokens
from stapes.server.fleet.liveness import next_gap
from stapes.server.ingest.commits import Write, commit_alone, in_turns
from stapes.server.ingest.contacts import Contact, lock_contacts, save_contacts
from stapes.server.ingest.new_clips import add_clips
from stapes.server.ingest.replays import add_replays, wanted_of
from stapes.server.ingest.set_aside import put_aside
from stapes.server.ingest.validation import Admitted, Arrival, Location, Refused, is_stapes_file, read_message

_NAME = Prepared(select(sensors.c.name).where(sensors.c.id == bindparam("sensor")))
_NOTE_HEARTBEAT = Prepared(update(contacts).where(contacts.c.sensor_id == bindparam("sensor")))


def take(database: Database, sensor_id: int, kind: Kind, body: bytes) -> Reply:
    return commit_alone(database, checked(sensor_id, kind, body))


def take_packets(database: Database, sensor_id: int, body: bytes, location: Location | None = None) -> Reply:
    return commit_alone(database, checked(sensor_id, "packets", body, location))


def checked(sensor_id: int, kind: Kind, body: bytes, location: Location | None = None) -> Write:
    """One message of the sensor protocol, from a sensor that has proven itself."""
    if kind == "heartbeat":
        return Write(store_all, Arrival(sensor_id, is_expected=False, heartbeat=Heartbeat.parse(body)))
    admitted, refused = read_message(body)
    if kind == "replay":
        return Write(store_all, Arrival(sensor_id, refused=refused, is_expected=False, replayed=admitted))
    if not admitted and not is_stapes_file(body):
        raise ProtocolError("the body is not a .stapes file: make one with stapes encode")
    return Write(store_all, Arrival(sensor_id, admitted, refused, location))


def store(
    connection: Connection,
    sensor_id: int,
    admitted: list[Admitted],
    refused: list[Refused],
    location: Location | None = None,
) -> Reply:
    return store_all(connection, [Arrival(sensor_id, admitted, refused, location)])[0]


def store_all(connection: Connection, arrivals: Sequence[Arrival]) -> list[Reply]:
    return in_turns(store_turn, connection, arrivals, [each.sensor_id for each in arrivals])


def store_turn(connection: Connection, arrivals: Sequence[Arrival]) -> list[Reply]:
    """No two are of one sensor."""
    now = time.time()
    locked = lock_contacts(connection, [each.sensor_id for each in arrivals], now)
    added = add_clips(connection, locked, arrivals, now)
    now = time.time()  # A sensor may set its clock by the reply, and many clips take a while.
    counts = [
        _note(connection, locked[arrival.sensor_id], arrival, new, others, now)
        for arrival, (new, others) in zip(arrivals, added, strict=True)
    ]
    save_contacts(connection, locked.values())
    wanted = wanted_of(connection, locked.values(), now)
    replies = []
    for arrival, (stored, duplicates, rejected) in zip(arrivals, counts, strict=True):
        reply = Reply(now, stored, duplicates, rejected, wanted.get(arrival.sensor_id, ()))
        beat = arrival.heartbeat
        replies.append(_with_identity(connection, arrival.sensor_id, beat, reply) if beat else reply)
    return replies


def store_late(connection: Connection, sensor_id: int, clip: Admitted, received_at: float) -> None:
    """Store a clip that arrived earlier. It is a sign of life then, not now."""
    locked = lock_contacts(connection, [sensor_id], received_at)
    add_clips(connection, locked, [Arrival(sensor_id, [clip])], received_at)
    contact = locked[sensor_id]
    contact.seen_at, contact.refused = max(contact.seen_at, received_at), 0
    contact.clip_at = max(contact.clip_at or 0, received_at)
    save_contacts(connection, [contact])


def _note(
    connection: Connection, contact: Contact, arrival: Arrival, new: int, others: list[Refused], now: float
) -> tuple[int, int, int]:
    """Take in all but its clips, and the sign of life. Gives how many are stored, duplicates and rejected."""
    sensor_id, duplicates = contact.sensor_id, len(arrival.admitted) - new - len(others)
    contact.gap, contact.seen_at = next_gap(contact.gap, now - contact.seen_at), now
    if new:
        contact.clip_at, contact.refused = now, 0
    elif arrival.is_expected and not duplicates:
        contact.refused += 1
    if arrival.heartbeat:
        contact.heartbeat = asdict(arrival.heartbeat)
        del contact.heartbeat["earlier"]
        _NOTE_HEARTBEAT.run(connection, {"sensor": sensor_id, "heartbeat": contact.heartbeat})
    if arrival.replayed:
        new, duplicates, others = add_replays(connection, sensor_id, arrival.replayed)
    put_aside(connection, sensor_id, refused := [*arrival.refused, *others])
    return new, duplicates, len(refused)


def _with_identity(connection: Connection, sensor_id: int, beat: Heartbeat, reply: Reply) -> Reply:
    own = tuple(each for each in beat.earlier if _owns(connection, sensor_id, each))
    return replace(reply, sensor=_NAME.first(connection, {"sensor": sensor_id}).name, own=own)


def _owns(connection: Connection, sensor_id: int, earlier: str) -> bool:
    """Whether this is one of the sensor's tokens, even if revoked, or a stream that is no other's."""
    if len(earlier) == 12:
        return bool(connection.scalar(select(tokens.c.sensor_id).where(tokens.c.id == earlier)) == sensor_id)
    its = clips.c.sensor_id == sensors.c.id, clips.c.stream == signed(int(earlier, 16))
    senders = connection.scalars(select(sensors.c.id).where(select(clips.c.id).where(*its).exists())).all()
    return not senders or sensor_id in senders
