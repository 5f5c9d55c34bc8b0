"""Clips that the server has asked for again as sound: naming them in replies, and taking them."""

import time
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, select, update

from stapes.codecs.container import pack_record
from stapes.protocol import MAX_WANTED, REPLAY_CODECS, Wanted
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, replays, signed, unsigned
from stapes.server.db.sets import among
from stapes.server.ingest.contacts import Contact
from stapes.server.ingest.validation import Admitted, Refused

_UNMET = (
    select(replays.c.sensor_id, clips.c.stream, clips.c.sequence, replays.c.codec)
    .join_from(replays, clips)
    .where(replays.c.expires_at > bindparam("now"), replays.c.received_at.is_(None))
    .order_by(replays.c.expires_at.desc())
)
_UNMET_BY = Prepared(lambda dialect: _UNMET.where(among(dialect, replays.c.sensor_id)))


def wanted_of(
    connection: Connection, contacts: Iterable[Contact], now: float
) -> dict[int, tuple[Wanted, ...]]:
    """By sensor, the newest requests, in the codecs that its owner allows."""
    allowed = {it.sensor_id: codecs for it in contacts if (codecs := (it.heartbeat or {}).get("replay"))}
    rows = _UNMET_BY.all(connection, {"ids": list(allowed), "now": now}) if allowed else []
    wanted: dict[int, tuple[Wanted, ...]] = {}
    for sensor_id, stream, sequence, codec in rows:
        if codec in allowed[sensor_id] and len(its := wanted.get(sensor_id, ())) < MAX_WANTED:
            wanted[sensor_id] = *its, Wanted(unsigned(stream), sequence, codec)
    return wanted


def add_replays(
    connection: Connection, sensor_id: int, admitted: Sequence[Admitted]
) -> tuple[int, int, list[Refused]]:
    """How many are stored and how many came before, and those that were not asked for."""
    stored, duplicates, refused = 0, 0, []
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
    return stored, duplicates, refused
