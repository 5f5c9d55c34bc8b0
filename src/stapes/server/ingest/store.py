"""Storing what sensors send. A reply is made only after the commit, and nothing here waits for scoring."""

import time
from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from stapes.codecs.container import Record, pack_record
from stapes.protocol import MAX_WANTED, REPLAY_CODECS, Heartbeat, Kind, ProtocolError, Reply, Wanted
from stapes.server.db.database import Database, upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, contacts, replays, sensors, signed, tokens, unsigned
from stapes.server.fleet.liveness import FIRST_GAP, next_gap
from stapes.server.ingest.commits import Write, commit_alone
from stapes.server.ingest.dating import dated
from stapes.server.ingest.set_aside import put_aside
from stapes.server.ingest.tombstones import not_deleted
from stapes.server.ingest.validation import Admitted, Refused, is_stapes_file, read_message

Location = tuple[float, float]
"""Latitude and longitude, in degrees."""

_OWN = contacts.c.sensor_id == bindparam("sensor")
_CONTACT = Prepared(select(contacts).where(_OWN).with_for_update())
_TOUCH = Prepared(update(contacts).where(_OWN))
_ADD_CLIP = Prepared(lambda dialect: upsert(dialect, clips).on_conflict_do_nothing())


def take(database: Database, sensor_id: int, kind: Kind, body: bytes) -> Reply:
    return commit_alone(database, lambda _: checked(sensor_id, kind, body))


def take_packets(database: Database, sensor_id: int, body: bytes, location: Location | None = None) -> Reply:
    return commit_alone(database, lambda _: checked(sensor_id, "packets", body, location))


def checked(sensor_id: int, kind: Kind, body: bytes, location: Location | None = None) -> Write:
    """One message of the sensor protocol, from a sensor that has proven itself."""
    order = sensor_id, "sensor"
    if kind == "heartbeat":
        return Write(order, partial(_store_heartbeat, sensor_id=sensor_id, beat=Heartbeat.parse(body)))
    admitted, refused = read_message(body)
    if kind == "replay":
        return Write(order, lambda connection: _store_replays(connection, sensor_id, admitted, refused))
    if not admitted and not is_stapes_file(body):
        raise ProtocolError("the body is not a .stapes file: make one with stapes encode")
    return Write(order, lambda connection: store(connection, sensor_id, admitted, refused, location))


def _store_heartbeat(connection: Connection, sensor_id: int, beat: Heartbeat) -> Reply:
    heartbeat = asdict(beat)
    del heartbeat["earlier"]
    reply = _reply(connection, sensor_id, heartbeat=heartbeat)
    name = connection.scalar(select(sensors.c.name).where(sensors.c.id == sensor_id)) or ""
    own = tuple(each for each in beat.earlier if _owns(connection, sensor_id, each))
    return replace(reply, sensor=name, own=own)


def _owns(connection: Connection, sensor_id: int, earlier: str) -> bool:
    """Whether this is one of the sensor's tokens, even if revoked, or a stream that is no other's."""
    if len(earlier) == 12:
        return bool(connection.scalar(select(tokens.c.sensor_id).where(tokens.c.id == earlier)) == sensor_id)
    its = clips.c.sensor_id == sensors.c.id, clips.c.stream == signed(int(earlier, 16))
    senders = connection.scalars(select(sensors.c.id).where(select(clips.c.id).where(*its).exists())).all()
    return not senders or sensor_id in senders


def store(
    connection: Connection,
    sensor_id: int,
    admitted: list[Admitted],
    refused: list[Refused],
    location: Location | None = None,
    is_expected: bool = True,
) -> Reply:
    """`is_expected` says that the message should have brought a clip, as a battery report should not."""
    now = time.time()
    contact = _contact(connection, sensor_id, now)
    new, others = _add_clips(
        connection, sensor_id, not_deleted(connection, contact, admitted, now), now, location
    )
    put_aside(connection, sensor_id, refused + others)
    counts = new, len(admitted) - new - len(others), len(refused) + len(others)
    news: dict[str, Any] = {"clip_at": now, "refused": 0} if new else {}
    if is_expected and len(others) == len(admitted):
        news["refused"] = contact.refused + 1
    return _reply(connection, sensor_id, *counts, contact=contact, **news)


def store_late(connection: Connection, sensor_id: int, clip: Admitted, received_at: float) -> None:
    """Store a clip that arrived earlier. It is a sign of life then, not now."""
    contact = _contact(connection, sensor_id, received_at)
    _add_clips(
        connection, sensor_id, not_deleted(connection, contact, [clip], received_at), received_at, None
    )
    times = {name: max(getattr(contact, name) or 0, received_at) for name in ("seen_at", "clip_at")}
    _TOUCH.run(connection, {"sensor": sensor_id, "refused": 0, **times})


def _add_clips(
    connection: Connection, sensor_id: int, admitted: list[Admitted], now: float, location: Location | None
) -> tuple[int, list[Refused]]:
    """How many are new, and those whose identity belongs to other bytes."""
    latitude, longitude = location or (None, None)
    rows: dict[tuple[int, int], dict[str, Any]] = {}
    for when, (record, codec, seconds) in dated(connection, sensor_id, admitted, now):
        row = {
            "sensor_id": sensor_id,
            "stream": signed(record.stream),
            "sequence": record.sequence,
            "sensor_time": record.time,
            "start": record.start,
            "seconds": seconds,
            "received_at": now,
            "time": when,
            "codec": codec,
            "bytes": len(record.packet),
            "packet": record.packet,
            "latitude": latitude,
            "longitude": longitude,
            "pending": True,
        }
        rows.setdefault((signed(record.stream), record.sequence), row)
    new = _ADD_CLIP.run(connection, *rows.values())
    if new == len(admitted):
        return new, []
    kept = _stored_packets(connection, sensor_id, [clip.record for clip in admitted])
    others = [
        Refused("another packet has the same stream and sequence", pack_record(record))
        for record, _, _ in admitted
        if kept.get((signed(record.stream), record.sequence)) != record.packet
    ]
    return new, others


def _stored_packets(
    connection: Connection, sensor_id: int, records: list[Record]
) -> dict[tuple[int, int], bytes]:
    """By identity, those that may equal these records' packets."""
    by_stream = defaultdict(list)
    for record in records:
        by_stream[signed(record.stream)].append(record)
    found: dict[tuple[int, int], bytes] = {}
    for stream, its in by_stream.items():
        same = select(clips.c.sequence, clips.c.packet).where(
            clips.c.sensor_id == sensor_id,
            clips.c.stream == stream,
            clips.c.sequence.in_([record.sequence for record in its]),
            clips.c.bytes.in_({len(record.packet) for record in its}),
        )
        found |= {(stream, sequence): packet for sequence, packet in connection.execute(same)}
    return found


def _store_replays(
    connection: Connection, sensor_id: int, admitted: list[Admitted], refused: list[Refused]
) -> Reply:
    stored, duplicates, refused = 0, 0, list(refused)
    for record, codec, _ in admitted:
        identity = (clips.c.stream == signed(record.stream)) & (clips.c.sequence == record.sequence)
        asked = select(replays.c.clip_id, replays.c.received_at).join(clips)
        request = connection.execute(asked.where(clips.c.sensor_id == sensor_id, identity)).first()
        if request is None or codec not in REPLAY_CODECS:
            refused.append(Refused("the server did not ask for this replay", pack_record(record)))
        elif request.received_at is None:
            meeting = update(replays).values(packet=record.packet, codec=codec, received_at=time.time())
            stored += connection.execute(meeting.where(replays.c.clip_id == request.clip_id)).rowcount
        else:
            duplicates += 1
    put_aside(connection, sensor_id, refused)
    return _reply(connection, sensor_id, stored, duplicates, len(refused))


def _contact(connection: Connection, sensor_id: int, now: float) -> Any:
    """The sensor's row of `contacts`, locked: its messages are stored one after another."""
    while (contact := _CONTACT.first(connection, {"sensor": sensor_id})) is None:
        first = upsert(connection, contacts).values(sensor_id=sensor_id, seen_at=now, gap=FIRST_GAP)
        connection.execute(first.on_conflict_do_nothing())
    return contact


def _reply(connection: Connection, sensor_id: int, *counts: int, contact: Any = None, **news: Any) -> Reply:
    """Note the sign of life, and answer."""
    now = time.time()
    contact = contact or _contact(connection, sensor_id, now)
    gap = next_gap(contact.gap, now - contact.seen_at)
    _TOUCH.run(connection, {"sensor": sensor_id, "seen_at": now, "gap": gap, **news})
    wanted: tuple[Wanted, ...] = ()
    if allowed := (news.get("heartbeat") or contact.heartbeat or {}).get("replay"):
        asked = select(clips.c.stream, clips.c.sequence, replays.c.codec).join_from(replays, clips)
        asked = asked.where(replays.c.sensor_id == sensor_id, replays.c.expires_at > now)
        asked = asked.where(replays.c.received_at.is_(None), replays.c.codec.in_(allowed))
        rows = connection.execute(asked.order_by(replays.c.expires_at.desc()).limit(MAX_WANTED))
        wanted = tuple(Wanted(unsigned(stream), sequence, codec) for stream, sequence, codec in rows)
    stored, duplicates, rejected = counts or (0, 0, 0)
    return Reply(now, stored, duplicates, rejected, wanted)
