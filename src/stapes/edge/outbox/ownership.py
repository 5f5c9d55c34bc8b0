"""Whose clips wait in an outbox. Those that may be another sensor's are parked until their owner returns.

An owner is a token's id, `RADIO` or `UNMARKED`.
"""

import logging
from collections.abc import Collection
from sqlite3 import Connection

from stapes.edge.outbox.database import Store
from stapes.protocol import MAX_EARLIER, Reply

RADIO = "radio"
UNMARKED = "unmarked"
"""Clips that name no owner. The first sensor to ask gets them, unless another began to send them."""
_CLIP = "held, boot, moment, time, stream, sequence, start, seconds, packet"
_TABLE = """
CREATE TABLE IF NOT EXISTS parked (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, held INTEGER NOT NULL, boot INTEGER, moment REAL, time REAL,
    stream BLOB NOT NULL, sequence INTEGER NOT NULL, start REAL NOT NULL, seconds REAL NOT NULL,
    packet BLOB NOT NULL
)
"""

log = logging.getLogger(__name__)


def hand_over(store: Store, owner: str) -> None:
    """From now on, the table `clips` holds only what `owner` queued."""
    with store.transaction() as database:
        database.execute(_TABLE)
        former = store.recall("owner")
        if former == owner:
            return
        if former is None:
            former = RADIO if owner == RADIO and store.recall("call") else UNMARKED
        database.execute(f"INSERT INTO parked SELECT NULL, ?, {_CLIP} FROM clips ORDER BY id", [former])
        database.execute("DELETE FROM clips")
        unpark(database, [owner], 0)
        store.note("owner", owner)


def parked(store: Store) -> dict[str, int]:
    """How many clips wait for each other owner, oldest first."""
    with store.transaction() as database:
        return dict(database.execute("SELECT owner, count(*) FROM parked GROUP BY owner ORDER BY min(id)"))


def unpark(database: Connection, owners: Collection[str], last_id: int) -> None:
    """Their clips go to the front of the queue, in their order, with ids up to `last_id`."""
    whose = f"owner IN ({', '.join('?' * len(owners))})"
    (front,) = database.execute("SELECT coalesce(min(id) - 1, ?) FROM clips", [last_id]).fetchone()
    (newest,) = database.execute("SELECT coalesce(max(id), 0) FROM parked").fetchone()
    database.execute(
        f"INSERT INTO clips SELECT id + ?, {_CLIP} FROM parked WHERE {whose}", [front - newest, *owners]
    )
    database.execute(f"DELETE FROM parked WHERE {whose}", [*owners])


def questions(store: Store) -> tuple[str, ...]:
    """What to ask the server about: the tokens of parked clips, and the streams of unmarked ones.

    Clips are sent in order, so the oldest streams are those of which the server may have a part.
    """
    tokens = [owner for owner in parked(store) if owner not in (RADIO, UNMARKED)]
    oldest = "SELECT stream FROM parked WHERE owner = ? GROUP BY stream ORDER BY min(id)"
    with store.transaction() as database:
        streams = [stream.hex() for (stream,) in database.execute(oldest, [UNMARKED])]
    return tuple(tokens + streams)[:MAX_EARLIER]


def confirmed(store: Store, asked: Collection[str], reply: Reply) -> set[str]:
    """The owners of parked clips that are this sensor, by the reply to `questions`."""
    owners = parked(store).keys()
    denied = set(asked) - set(reply.own) if reply.sensor else set()  # An older server gives no answer.
    own = set(asked) & set(reply.own)
    denied_streams = denied - owners
    return owners & (own if denied_streams else own | {UNMARKED})


def warn_of_parked(store: Store) -> None:
    """Say what waits for whom, and how to send it."""
    names = store.recall("names", {})
    for owner, count in parked(store).items():
        if owner == UNMARKED:
            whom = "the sensor that an earlier release queued them for"
        elif owner == RADIO:
            whom = "a run with --command"
        elif owner in names:
            whom = f"a run with a token of the sensor {names[owner]!r}"
        else:
            whom = f"a run with a token of the sensor that had the token {owner}"
        clips = "1 clip waits" if count == 1 else f"{count:,} clips wait"
        log.warning("%s for %s; `--adopt %s` would send them as this sensor's", clips, whom, owner)


def note_name(store: Store, owner: str, name: str) -> None:
    """Remembers what the server calls a token's sensor, for a later notice."""
    names = store.recall("names", {})
    if name and names.get(owner) != name:
        store.note("names", names | {owner: name})
