"""Lday, Levening, Lnight and Lden, as Annex I of Directive 2002/49/EC defines them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import quarters
from stapes.server.fleet.sensor import Sensor
from stapes.signal.reading.timestamps import parse_zone

Period = Literal["day", "evening", "night"]
# The local hour at which each begins, its hours, and the dB that Lden adds.
PERIODS: dict[Period, tuple[int, int, int]] = {"day": (7, 12, 0), "evening": (19, 4, 5), "night": (23, 8, 10)}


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


@lru_cache(1 << 16)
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
    zone = site_zone(site)
    query = select(*quarters.c["start", "seconds", "energy", "estimated"]).order_by(quarters.c.start)
    query = query.where(quarters.c.sensor_id == site.id, quarters.c.lafmax.is_not(None))
    if span:
        first, end = (beginning(day, "day", zone) for day in (span[0], span[1] + timedelta(1)))
        query = query.where(quarters.c.start.between(first, end - 1))
    days: dict[date, dict[Period, list[float]]] = defaultdict(lambda: {name: [0, 0] for name in PERIODS})
    estimated = set()
    for start, seconds, energy, estimates in connection.execute(query):
        day, period = period_of(start, zone)
        sums = days[day][period]
        if not site.triggered:
            sums[0] += energy
            sums[1] += seconds
        if estimates:
            estimated.add(day)
    for day, periods in days.items():
        edges = [
            *(beginning(day, name, zone) for name in PERIODS),
            beginning(day + timedelta(1), "day", zone),
        ]
        levels = [
            Level(mean_level(energy, seconds), seconds / (end - begin))
            for (energy, seconds), begin, end in zip(periods.values(), edges, edges[1:], strict=False)
        ]
        heard = [level.laeq for level in levels if level.laeq is not None]
        coverage = sum(seconds for _, seconds in periods.values()) / (edges[-1] - edges[0])
        whole = Level(lden(*heard) if len(heard) == len(PERIODS) else None, coverage)
        yield Indicators(day, levels[0], levels[1], levels[2], whole, day in estimated)
