"""What classifiers heard, from the hourly sums: levels, the pollution-related share, and the named sounds."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import hour_labels, hours
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import HOUR, Clock

MOST_LABELS = 10
_TABLE_HOURS = 24
_ROUNDING_SECONDS = 1e-3  # What may be left of a label when its clips are named anew.


class Heard(NamedTuple):
    """Sums over some rows of `hours`."""

    named: int
    unknown: int
    sorted: int
    """Clips that count as related or as unrelated. A classifier without that grouping gives none."""
    named_seconds: float
    related_seconds: float
    heard_seconds: float
    energy: float
    level_max: float | None

    @property
    def share(self) -> float:
        return self.related_seconds / self.named_seconds if self.named_seconds > 0 else 0

    @property
    def level(self) -> float | None:
        return mean_level(self.energy, self.heard_seconds)


HEARD = (
    *map(func.sum, (hours.c.named, hours.c.unknown, hours.c.related + hours.c.unrelated)),
    *map(func.sum, hours.c["named_seconds", "related_seconds", "heard_seconds", "energy"]),
    func.max(hours.c.level_max),
)


class Label(NamedTuple):
    name: str
    share: float
    """Of the time that was heard."""
    level: float | None


class Soundscape(NamedTuple):
    start: float
    end: float
    total: Heard
    levels: Plot | None
    shares: Plot | None
    labels: list[Label]
    hours: list[tuple[int, Heard, str]]
    """The latest, each with its commonest sound."""


def heard_by(
    connection: Connection, key: ColumnElement[int], *conditions: ColumnElement[bool]
) -> dict[int, Heard]:
    query = select(key, *HEARD).where(hours.c.named > 0, *conditions).group_by(key).order_by(key)
    return {at: Heard(int(a), int(b), int(c), *rest) for at, a, b, c, *rest in connection.execute(query)}


def total_of(parts: Iterable[Heard]) -> Heard:
    *sums, maxima = zip(*parts, strict=True)
    return Heard._make([*map(sum, sums), max((each for each in maxima if each is not None), default=None)])


def sensor_labels(connection: Connection, total: Heard, sensor_id: int, start: int) -> list[Label]:
    seconds = func.sum(hour_labels.c.seconds)
    query = select(hour_labels.c.label, seconds, func.sum(hour_labels.c.energy)).group_by(hour_labels.c.label)
    query = query.where(
        hour_labels.c.sensor_id == sensor_id, hour_labels.c.hour >= start, hour_labels.c.clips > 0
    )
    rows = connection.execute(query.order_by(seconds.desc(), hour_labels.c.label).limit(MOST_LABELS))
    return [Label(name, time / total.named_seconds, mean_level(energy, time)) for name, time, energy in rows]


def city_labels(connection: Connection, total: Heard, within: ColumnElement[bool]) -> list[Label]:
    """Summed by hour first, which needs only the index and no sort. Levels do not add across sensors."""
    hourly = select(hour_labels.c.label, func.sum(hour_labels.c.seconds).label("seconds")).where(within)
    sums = hourly.group_by(hour_labels.c.hour, hour_labels.c.label).subquery()
    seconds = func.sum(sums.c.seconds)
    query = select(sums.c.label, seconds).group_by(sums.c.label).having(seconds > _ROUNDING_SECONDS)
    rows = connection.execute(query.order_by(seconds.desc(), sums.c.label).limit(MOST_LABELS))
    return [Label(name, time / total.named_seconds, None) for name, time in rows]


def commonest(
    connection: Connection, key: ColumnElement[int], *conditions: ColumnElement[bool]
) -> dict[int, str]:
    query = select(key, hour_labels.c.label).where(hour_labels.c.clips > 0, *conditions)
    query = query.group_by(key, hour_labels.c.label).order_by(
        func.sum(hour_labels.c.seconds), hour_labels.c.label.desc()
    )
    return {at: label for at, label in connection.execute(query)}  # noqa: C416 (the last of each key stays)


def share_plot(by_hour: Iterable[tuple[int, float]], x: Axis) -> Plot:
    plot = Plot("Pollution-related share by hour", x, Axis(0, 1, [(0, "0%"), (0.5, "50%"), (1, "100%")]))
    shares = list(by_hour)
    plot.bars("track", ((hour, hour + HOUR, 1) for hour, _ in shares), "other sound")
    plot.bars("amount", ((hour, hour + HOUR, share) for hour, share in shares), "pollution-related")
    return plot


def soundscape(
    connection: Connection,
    sensor_id: int,
    calibration: float | None,
    window: tuple[int, int],
    clock: Clock,
) -> Soundscape | None:
    start, end = window
    by_hour = heard_by(connection, hours.c.hour, hours.c.sensor_id == sensor_id, hours.c.hour >= start)
    if not by_hour:
        return None
    total, x = total_of(by_hour.values()), Axis(start, end, clock.ticks(start, end))
    own, latest = hour_labels.c.sensor_id == sensor_id, list(by_hour)[-_TABLE_HOURS:]
    names = commonest(connection, hour_labels.c.hour, own, hour_labels.c.hour >= latest[0])
    return Soundscape(
        start,
        end,
        total,
        _level_plot(by_hour, x, calibration or 0),
        share_plot(((hour, heard.share) for hour, heard in by_hour.items()), x) if total.sorted else None,
        sensor_labels(connection, total, sensor_id, start),
        [(hour, by_hour[hour], names.get(hour, "unknown")) for hour in reversed(latest)],
    )


def _level_plot(by_hour: dict[int, Heard], x: Axis, offset: float) -> Plot | None:
    spans = [
        (hour, hour + HOUR, heard.level + offset, heard.level_max + offset)
        for hour, heard in by_hour.items()
        if heard.level is not None and heard.level_max is not None
    ]
    if not spans:
        return None
    plot = Plot(
        "Level by hour", x, Axis.covering((each for span in spans for each in span[2:]), least_range=10)
    )
    plot.boxes("range", spans, "up to the loudest clip")
    plot.steps("clip", (span[:3] for span in spans), "energy mean")
    return plot
