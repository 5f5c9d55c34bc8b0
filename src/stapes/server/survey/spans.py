"""Sums over spans of many quarters, so that a year takes a few dozen rows of each sensor.

Spans are counted from the Unix epoch and belong to no time zone. Any stretch of time is made of the longest
spans that fit in it, with shorter ones and then single quarters towards its two ends.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Insert, Select, func, literal_column, select, union_all

from stapes.server.db.database import upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import quarter_sounds, quarters, span_sums
from stapes.util.units import DAY, HOUR

QUARTER = 900
LENGTHS = 4 * HOUR, 2 * DAY, 32 * DAY
"""Each divides the next. They are stored, so a change needs a migration."""
EVERYTHING = ""
"""In place of a source, it stands for all that was heard."""
_RESIDUE = 1e-5  # Seconds that were added and taken back leave a rounding error below this.


class SpanSums(NamedTuple):
    seconds: float
    sampled_seconds: float = 0
    """This and `energy` leave out the clips that loudness chose. Only `EVERYTHING` has them."""
    energy: float = 0


class Changes:
    """What a sensor's quarters have gained and lost, until it is added to their spans."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, int, str], list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, start: int, before: dict[str, SpanSums], after: dict[str, SpanSums]) -> None:
        """Both are the quarter's sums by source."""
        for source in before.keys() | after.keys():
            old, new = (sums.get(source, SpanSums(0)) for sums in (before, after))
            for length in LENGTHS if old != new else ():
                sums = self._sums[length, start - start % length, source]
                sums[:] = (so_far + (gain - loss) for so_far, gain, loss in zip(sums, new, old, strict=True))

    def save(self, connection: Connection, sensor_id: int) -> None:
        rows = ((sensor_id, *key, *sums) for key, sums in self._sums.items())
        _ADDING.run(connection, *(dict(zip(_COLUMNS, row, strict=True)) for row in rows))


def _adding(dialect: str) -> Insert:
    adding = upsert(dialect, span_sums)
    added = {name: span_sums.c[name] + adding.excluded[name] for name in SpanSums._fields}
    return adding.on_conflict_do_update(index_elements=list(span_sums.primary_key), set_=added)


_ADDING, _COLUMNS = Prepared(_adding), span_sums.c.keys()


def heard_between(
    connection: Connection, sensor_ids: "Select[int]", start: int, end: int
) -> dict[int, dict[str, SpanSums]]:
    """By sensor and source, of the quarters that begin from `start` and before `end`."""
    parts = union_all(*_parts(sensor_ids, start, end)).subquery()
    keys = parts.c["sensor_id", "source"]
    query = select(*keys, *(func.sum(parts.c[name]) for name in SpanSums._fields)).group_by(*keys)
    heard: dict[int, dict[str, SpanSums]] = defaultdict(dict)
    for sensor_id, source, seconds, sampled, energy in connection.execute(query):
        if seconds > _RESIDUE:
            heard[sensor_id][source] = SpanSums(seconds, sampled * (sampled > _RESIDUE), energy)
    return heard


def _parts(sensor_ids: "Select[int]", start: int, end: int) -> Iterator["Select[*tuple[Any, ...]]"]:
    """Queries for the columns of `span_sums`, less the span's own. Together they hold each quarter once."""
    for length, first, last in _stretches(start, end):
        for table, query in _QUARTERS if length == QUARTER else [(span_sums, _spans(length))]:
            yield query.where(table.c.sensor_id.in_(sensor_ids), table.c.start >= first, table.c.start < last)


def _stretches(start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """A length, and from when until when the spans of that length begin."""
    start, end, length = start + -start % QUARTER, end + -end % QUARTER, QUARTER
    for longer in LENGTHS:
        inner_start, inner_end = start + -start % longer, end - end % longer
        if inner_start >= inner_end:
            break
        yield from ((length, start, inner_start), (length, inner_end, end))
        start, end, length = inner_start, inner_end, longer
    yield length, start, end


def _spans(length: int) -> "Select[*tuple[Any, ...]]":
    return select(*span_sums.c["sensor_id", "source", *SpanSums._fields]).where(span_sums.c.length == length)


_NONE: Any = literal_column("0.0")
_LEVELS: Any = select(
    quarters.c.sensor_id,
    literal_column(f"'{EVERYTHING}'").label("source"),
    (quarters.c.seconds + quarters.c.triggered_seconds).label("seconds"),
    quarters.c.seconds.label("sampled_seconds"),
    quarters.c.energy,
)
_SOURCES = select(*quarter_sounds.c["sensor_id", "source", "seconds"], _NONE, _NONE)
_QUARTERS = [(quarters, _LEVELS), (quarter_sounds, _SOURCES.where(quarter_sounds.c.source != EVERYTHING))]
