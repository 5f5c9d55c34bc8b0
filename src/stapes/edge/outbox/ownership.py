"""Whose clips wait in an outbox. Those that may be another sensor's are parked until their owner returns.

An owner is a token's id, or `RADIO`. A clip from before owners were noted goes by its stream, in hex,
since the sensor that already has a part of the stream owns the rest.
"""

from collections.abc import Collection
from sqlite3 import Connection

from stapes.edge.outbox.database import Store

RADIO = "radio"
UNMARKED = "unmarked"
"""Stands for all the clips that go by their streams."""
_CLIP = "held, boot, moment, time, stream, sequence, start, seconds, packet"
_TABLE = """
CREATE TABLE IF NOT EXISTS parked (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, held INTEGER NOT NULL, boot INTEGER, moment REAL, time REAL,
    stream BLOB NOT NULL, sequence INTEGER NOT NULL, start REAL NOT NULL, seconds REAL NOT NULL,
    packet BLOB NOT NULL
)
"""


def hand_over(store: Store, owner: str) -> None:
    """From now on, the table `clips` holds only what `owner` queued."""
    with store.transaction() as database:
        database.execute(_TABLE)
        former = store.recall("owner")
        if former == owner:
            return
        if former is None and store.recall("call") and owner == RADIO:
            former = RADIO
        database.execute(
            "INSERT INTO parked "
            f"SELECT NULL, coalesce(?, lower(hex(stream))), {_CLIP} FROM clips ORDER BY id",
            [former],
        )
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
    if UNMARKED in owners:
        whose += " OR length(owner) = 16"
    (front,) = database.execute("SELECT coalesce(min(id) - 1, ?) FROM clips", [last_id]).fetchone()
    (newest,) = database.execute("SELECT coalesce(max(id), 0) FROM parked").fetchone()
    database.execute(
        f"INSERT INTO clips SELECT id + ?, {_CLIP} FROM parked WHERE {whose}", [front - newest, *owners]
    )
    database.execute(f"DELETE FROM parked WHERE {whose}", [*owners])


def label(owner: str) -> str:
    """As `--adopt` takes it."""
    return UNMARKED if len(owner) == 16 else owner


def notices(store: Store) -> list[str]:
    """What waits for whom, and how to send it."""
    counts: dict[str, int] = {}
    for owner, count in parked(store).items():
        counts[label(owner)] = counts.get(label(owner), 0) + count
    names, lines = store.recall("names", {}), []
    for owner, count in counts.items():
        if owner == UNMARKED:
            whom = "an unknown sensor, since an earlier release queued them"
        elif owner == RADIO:
            whom = "a run with --command"
        elif owner in names:
            whom = f"a run with a token of the sensor {names[owner]!r}"
        else:
            whom = f"a run with a token of the sensor that had the token {owner}"
        clips = "1 clip waits" if count == 1 else f"{count:,} clips wait"
        lines.append(f"{clips} for {whom}; `--adopt {owner}` would send them as this sensor's")
    return lines


def note_name(store: Store, owner: str, name: str) -> None:
    """Remembers what the server calls a token's sensor, for a later notice."""
    names = store.recall("names", {})
    if name and names.get(owner) != name:
        store.note("names", names | {owner: name})
