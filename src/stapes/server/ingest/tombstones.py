"""Which clips retention has deleted or emptied, so that none is taken a second time.

A stream's clips get a bit each, in words of `_WORD_BITS`. Packed LoRaWAN frames are listed by their period.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Insert, bindparam, case, delete, insert, select, update

from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.blocks.grouping import Key
from stapes.server.db.blocks.lookup import SAME_FRAME_SECONDS, frame_keys
from stapes.server.db.database import upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, contacts, deleted_clips, deleted_frames, signed
from stapes.server.ingest.contacts import Contact
from stapes.server.ingest.validation import Admitted, is_credible

COLUMNS = clips.c["sensor_id", "stream", "sequence", "time"]
_WORD_BITS = 63
_IDENTITY = struct.Struct("<qI")
"""A stream and a sequence. `deleted_frames.identities` holds these end to end."""

_BITS = Prepared(
    select(deleted_clips.c.bits).where(*(key == bindparam(key.name) for key in deleted_clips.primary_key))
)
_OF_PERIOD = [key == bindparam(key.name) for key in deleted_frames.primary_key]
_FRAMES = Prepared(select(deleted_frames.c.identities).where(*_OF_PERIOD))
_DROP_FRAMES, _ADD_FRAMES = (
    Prepared(delete(deleted_frames).where(*_OF_PERIOD)),
    Prepared(insert(deleted_frames)),
)
_LATER = case(
    (contacts.c.deleted_until > bindparam("until"), contacts.c.deleted_until), else_=bindparam("until")
)
_ADVANCE = Prepared(
    update(contacts).where(contacts.c.sensor_id == bindparam("sensor")).values(deleted_until=_LATER)
)


def _merging(dialect: str) -> Insert:
    adding = upsert(dialect, deleted_clips)
    merged = {"bits": deleted_clips.c.bits.bitwise_or(adding.excluded.bits)}
    return adding.on_conflict_do_update(index_elements=list(deleted_clips.primary_key), set_=merged)


_MERGE = Prepared(_merging)


def remember(connection: Connection, some: Iterable[Any]) -> None:
    """Clips with at least `COLUMNS`. It locks their sensors' contacts, so that none arrives meanwhile."""
    words: dict[tuple[int, int, int], int] = defaultdict(int)
    latest: dict[int, float] = defaultdict(float)
    for clip in some:
        word, bit = divmod(clip.sequence, _WORD_BITS)
        words[clip.sensor_id, clip.stream, word] |= 1 << bit
        latest[clip.sensor_id] = max(latest[clip.sensor_id], clip.time)
    _ADVANCE.run(connection, *({"sensor": key, "until": until} for key, until in sorted(latest.items())))
    names = deleted_clips.c.keys()
    _MERGE.run(connection, *(dict(zip(names, (*key, bits), strict=True)) for key, bits in words.items()))


def remember_packed(connection: Connection, key: Key, some: Sequence[Clip]) -> None:
    """`remember`, for clips of this block."""
    if not (key.period and some):
        return remember(connection, some)
    _ADVANCE.run(connection, {"sensor": key.sensor_id, "until": max(clip.time for clip in some)})
    new = b"".join(_IDENTITY.pack(clip.stream, clip.sequence) for clip in some)
    own = {"sensor_id": key.sensor_id, "period": key.period}
    identities = _identities(connection, key) + new
    _DROP_FRAMES.run(connection, own)
    _ADD_FRAMES.run(connection, own | {"identities": identities})
    return None


def not_deleted(
    connection: Connection, contact: Contact, admitted: Sequence[Admitted], now: float
) -> Sequence[Admitted]:
    """A clip that is dated well after all the deleted ones needs no look-up."""
    if (until := contact.deleted_until) is None:
        return admitted
    words: dict[tuple[int, int], int] = {}
    frames: dict[int, set[tuple[int, int]]] = {}

    def has_bit(stream: int, sequence: int) -> bool:
        word, bit = divmod(sequence, _WORD_BITS)
        if (stream, word) not in words:
            row = _BITS.first(connection, {"sensor_id": contact.sensor_id, "stream": stream, "word": word})
            words[stream, word] = row.bits if row else 0
        return bool(words[stream, word] >> bit & 1)

    def frames_of(key: Key) -> set[tuple[int, int]]:
        if key.period not in frames:
            frames[key.period] = set(_IDENTITY.iter_unpack(_identities(connection, key)))
        return frames[key.period]

    def is_deleted(clip: Admitted) -> bool:
        record = clip.record
        time = record.time if is_credible(record.time, now) else None
        if time and time > until + SAME_FRAME_SECONDS:
            return False
        identity = signed(record.stream), record.sequence
        keys = frame_keys(contact.sensor_id, time, record.sequence) if time else ()
        return has_bit(*identity) or any(identity in frames_of(key) for key in keys)

    return [clip for clip in admitted if not is_deleted(clip)]


def _identities(connection: Connection, key: Key) -> bytes:
    row = _FRAMES.first(connection, {"sensor_id": key.sensor_id, "period": key.period})
    return row.identities if row else b""
