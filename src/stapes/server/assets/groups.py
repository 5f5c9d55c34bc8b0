"""Which machines of a group are sisters, and how each compares with the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high, median_low
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from stapes.codecs.digest import MAX_BYTES, dequantised, entropy_decoded, is_whole
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import find_clips
from stapes.server.db.schema import AnyRow, sensors
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import NotFoundError, TooLargeError
from stapes.server.fleet import coverage
from stapes.server.fleet.asset_filter import AssetFilter
from stapes.server.text import printable
from stapes.tasks.diagnose import sisters

MAX_MACHINES = 1_000
_CLIPS, _FEWEST_CLIPS = 24, 12
_SAME_SPEED = 1.05

_RUNNING = ClipFilter(
    verdicts=[ClipVerdict.LEARNING, ClipVerdict.HEALTHY, ClipVerdict.ANOMALY], digests=True, with_packet=True
)


@dataclass(frozen=True)
class Member:
    sensor_id: int
    sensor: str
    kind: str
    """The model and speed that it shares with its sisters."""
    text: str
    difference: float | None = None
    """Above 1 it stands out. Null if it could not be compared."""
    stands_out: bool = False


class _Digest(NamedTuple):
    """A packet with its fields, since both its size and its sound come from those."""

    packet: bytes
    fields: bytes
    size: int

    @classmethod
    def of(cls, packet: bytes) -> Self:
        fields = entropy_decoded(packet)
        return cls(packet, fields, MAX_BYTES if is_whole(fields) else len(packet))

    def cut_to(self, size: int) -> bytes:
        return self.fields if len(self.packet) <= size else entropy_decoded(self.packet[:size])


def compare_group(connection: Connection, group: str) -> list[Member]:
    """The most different first."""
    chosen = AssetFilter(group=group).conditions(connection)
    query = select(*sensors.c["id", "name", "machine_model", "rpm", "task"], coverage.STATE).where(*chosen)
    if not chosen or not (rows := connection.execute(query.order_by(sensors.c.name)).all()):
        raise NotFoundError(f"no sensor is in a group called {printable(group, 80)}")
    if len(machines := [row for row in rows if row.task != "classify"]) > MAX_MACHINES:
        raise TooLargeError(f"a group of up to {MAX_MACHINES:,} machines can be compared: split it")
    members = [member for alike in _kinds(machines) for member in _compared(connection, alike)]
    return sorted(members, key=lambda each: -(each.difference or -1))


def _kinds(machines: Sequence[AnyRow]) -> Iterator[list[AnyRow]]:
    """Sisters have one model and about one speed. A detail that is left empty is a value like any other."""
    by_model = defaultdict(list)
    for row in machines:
        by_model[(row.machine_model or "").casefold()].append(row)
    for rows in by_model.values():
        alike: list[AnyRow] = []
        for row in sorted(rows, key=lambda each: each.rpm or 0):
            if alike and (row.rpm or 0) > _SAME_SPEED * (alike[0].rpm or 0):
                yield alike
                alike = []
            alike.append(row)
        yield alike


def _latest_digests(connection: Connection, sensor_id: int) -> list[_Digest]:
    found = find_clips(connection, sensor_id, _CLIPS, _RUNNING, only=("packet",))
    return [_Digest.of(clip.packet) for clip in found]


def _compared(connection: Connection, machines: Sequence[AnyRow]) -> Iterator[Member]:
    def member(row: AnyRow, text: str, difference: float | None = None) -> Member:
        kind = ", ".join(filter(None, [row.machine_model, row.rpm and f"{row.rpm:g} rpm"]))
        return Member(row.id, row.name, kind, text, difference, (difference or 0) > 1)

    latest = {row.id: _latest_digests(connection, row.id) for row in machines}
    sizes = [median_high(each.size for each in own) for own in latest.values() if len(own) >= _FEWEST_CLIPS]
    size = median_low(sizes or [MAX_BYTES])  # All are cut to it, and so lose the same detail.
    heard = []
    for row in machines:
        digests = [each.cut_to(size) for each in latest[row.id] if each.size >= size]
        if len(digests) >= _FEWEST_CLIPS:
            heard.append((row, sisters.Profile.of(dequantised(digests))))
        elif len(latest[row.id]) >= _FEWEST_CLIPS:
            yield member(row, f"not compared: its digests are smaller than its sisters' {size} bytes")
        else:
            yield member(row, f"not compared: it takes {_FEWEST_CLIPS} digests of the running machine")
    if len(heard) < sisters.FEWEST:
        few = f"not compared: it takes {sisters.FEWEST} heard machines of one model and speed"
        yield from (member(row, few) for row, _ in heard)
        return
    for (row, _), found in zip(heard, sisters.compare([profile for _, profile in heard]), strict=True):
        past = "it has no data now, so older clips are compared: " if row.state == "no_data" else ""
        yield member(row, past + found.text, found.size)
