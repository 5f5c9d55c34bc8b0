"""Sums over some quarters: by sensor, by hour, and by what was heard."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, func, literal_column, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import quarter_sounds, quarters
from stapes.util.units import HOUR


class LevelSums(NamedTuple):
    """Sums of the columns of `schema.quarters`."""

    seconds: float
    energy: float
    triggered_seconds: float
    named_seconds: float
    sorted_seconds: float
    related_seconds: float
    estimated: int
    lafmax: float

    @property
    def laeq(self) -> float | None:
        return mean_level(self.energy, self.seconds)

    @property
    def all_seconds(self) -> float:
        return self.seconds + self.triggered_seconds

    @property
    def share(self) -> float | None:
        """Of the named time, that which was pollution-related. None if nothing could be told either way."""
        return self.related_seconds / self.named_seconds if self.sorted_seconds > 0 else None

    def all_triggered(self) -> "LevelSums":
        """As it counts for a sensor whose owner says that loudness chooses its clips."""
        return self._replace(seconds=0, energy=0, triggered_seconds=self.all_seconds)


class SoundSums(NamedTuple):
    name: str
    """Of a source or a label. It is empty for sound that has none."""
    seconds: float
    energy: float


_SUMS = *(func.sum(quarters.c[name]) for name in LevelSums._fields[:-1]), func.max(quarters.c.lafmax)


def hour_from(origin: int, table: Table = quarters) -> ColumnElement[int]:
    """The start of a quarter's hour, where one hour starts at `origin`."""
    # Written out, since PostgreSQL cannot group by an expression with parameters.
    start = f"{table.name}.start"
    return literal_column(f"({start} - ({start} - {origin % HOUR:d}) % {HOUR})", BigInteger)


def heard_by(
    connection: Connection, key: ColumnElement[Any], *conditions: ColumnElement[bool]
) -> dict[int, LevelSums]:
    query = select(key, *_SUMS).where(quarters.c.lafmax.is_not(None), *conditions).group_by(key).order_by(key)
    return {int(row[0]): LevelSums._make(row[1:]) for row in connection.execute(query)}


def total_of(parts: Iterable[LevelSums]) -> LevelSums:
    *sums, maxima = zip(*parts, strict=True)
    return LevelSums._make([*map(sum, sums), max(maxima)])


def sounds_by(
    connection: Connection, name: ColumnElement[str], *conditions: ColumnElement[bool]
) -> list[SoundSums]:
    """By `source` or `label` of `quarter_sounds`, with the most energy first."""
    sums = func.sum(quarter_sounds.c.seconds), func.sum(quarter_sounds.c.energy)
    query = select(name, *sums).where(*conditions).group_by(name).order_by(sums[1].desc(), name)
    return list(map(SoundSums._make, connection.execute(query)))


def loudest_clips(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, int]:
    """The id of each sensor's."""
    query = select(*quarters.c["sensor_id", "loudest_id"]).where(quarters.c.lafmax.is_not(None), *conditions)
    rows = connection.execute(query.order_by(quarters.c.lafmax, quarters.c.start.desc()))
    return {sensor_id: clip_id for sensor_id, clip_id in rows}  # noqa: C416 (the last of each sensor stays)
