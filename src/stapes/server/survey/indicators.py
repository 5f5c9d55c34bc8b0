"""Lday, Levening, Lnight and Lden, as Annex I of Directive 2002/49/EC defines them."""

import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import groupby
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select, text

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import quarters
from stapes.server.fleet.sensor import Sensor
from stapes.signal.reading.timestamps import parse_zone

Period = Literal["day", "evening", "night"]
# The local hour at which each begins, its hours, and the dB that Lden adds.
PERIODS: dict[Period, tuple[int, int, int]] = {"day": (7, 12, 0), "evening": (19, 4, 5), "night": (23, 8, 10)}
_BY_PERIOD = """
WITH periods (place, opens, closes) AS (VALUES {})
SELECT place, sum(seconds), sum(energy), sum(estimated) FROM periods CROSS JOIN quarters
WHERE sensor_id = :sensor AND start >= opens AND start < closes AND lafmax IS NOT NULL
GROUP BY place ORDER BY place
"""


class Level(NamedTuple):
    laeq: float | None
    """Uncalibrated. None if nothing was heard that can give an average."""
    coverage: float
    """The share of the time that it rests on."""


class Indicators(NamedTuple):
    day: date
    """From 07:00 on this date to 07:00 on the next, so that its night is in one piece."""
    lday: Level
    levening: Level
    lnight: Level
    lden: Level
    estimated: bool
    """Whether some of its clips gave only an estimate."""


def site_zone(site: Sensor) -> tzinfo | None:
    """None stands for this machine's."""
    return parse_zone(site.zone)


def period_of(moment: int, zone: tzinfo | None) -> tuple[date, Period]:
    local = datetime.fromtimestamp(moment, zone)
    if local.hour < PERIODS["day"][0]:
        return local.date() - timedelta(1), "night"
    return local.date(), [name for name, (hour, _, _) in PERIODS.items() if hour <= local.hour][-1]


def beginning(day: date, period: Period, zone: tzinfo | None) -> int:
    return int(datetime.combine(day, time(PERIODS[period][0]), zone).timestamp())


def lden(lday: float, levening: float, lnight: float) -> float:
    """The weights are the Directive's, even on a day of 23 or 25 hours."""
    parts = zip((lday, levening, lnight), PERIODS.values(), strict=True)
    return 10 * math.log10(
        sum(hours * 10 ** ((level + added) / 10) for level, (_, hours, added) in parts) / 24
    )


def by_day(
    connection: Connection, site: Sensor, span: tuple[date, date] | None = None
) -> Iterator[Indicators]:
    """For each day on which the sensor heard anything, oldest first. `span` gives the first and the last."""
    zone, own = site_zone(site), quarters.c.sensor_id == site.id
    if span is None:
        ends = (select(end(quarters.c.start)).where(own).scalar_subquery() for end in (func.min, func.max))
        first, last = connection.execute(select(*ends)).one()
        if first is None:
            return
        span = period_of(first, zone)[0], period_of(last, zone)[0]
    days = [span[0] + timedelta(count) for count in range((span[1] - span[0]).days + 2)]
    edges = [beginning(day, name, zone) for day in days for name in PERIODS]
    # Written out, since years of periods would be more parameters than a statement takes.
    periods = ", ".join(f"({at}, {edges[at]}, {edges[at + 1]})" for at in range(len(edges) - len(PERIODS)))
    rows = connection.execute(text(_BY_PERIOD.format(periods)), {"sensor": site.id})
    for number, of_day in groupby(rows, lambda row: row[0] // len(PERIODS)):
        levels, day_seconds, is_estimated = [Level(None, 0.0)] * len(PERIODS), 0, False
        for at, seconds, energy, estimates in of_day:
            is_estimated |= estimates > 0
            if not site.triggered:
                levels[at % len(PERIODS)] = Level(
                    mean_level(energy, seconds), seconds / (edges[at + 1] - edges[at])
                )
                day_seconds += seconds
        heard = [level.laeq for level in levels if level.laeq is not None]
        begin, end = (edges[len(PERIODS) * each] for each in (number, number + 1))
        whole = Level(lden(*heard) if len(heard) == len(PERIODS) else None, day_seconds / (end - begin))
        yield Indicators(days[number], levels[0], levels[1], levels[2], whole, is_estimated)
