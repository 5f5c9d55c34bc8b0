"""How a fleet fared in a week or a month. It reads alarms and a few hourly sums, and no clips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, and_, case, func, literal, select, text

from stapes.errors import SettingError
from stapes.server.db.schema import AnyRow, Assessment, alarms, hours, log_entries, sensors
from stapes.server.fleet.asset_filter import AssetFilter
from stapes.server.fleet.listing import LISTING
from stapes.util.units import DAY

Period = Literal["week", "month"]
_Conditions = Sequence[ColumnElement[bool]]

WORST_TRENDS = 10
LEAST_RISE_DB = 1


@dataclass(frozen=True)
class ReportedAlarm:
    id: int
    sensor_id: int
    sensor: str
    raised_at: float
    ended_at: float | None
    severity: str
    finding: str
    """The faulty part if one was named, and otherwise what changed."""
    assessment: Assessment | None
    """Without a person's word, an alarm that was marked as normal counts as false."""
    before_danger: float | None
    """Seconds from the alarm until it became a danger."""
    before_repair: float | None
    """Seconds from the alarm until the repair was recorded, or the alarm ended if that came first."""
    note: str | None
    """The latest."""


@dataclass(frozen=True)
class Trend:
    """Means in dB against the first baseline, over the first and the last day that it was heard."""

    sensor_id: int
    sensor: str
    first: float
    last: float


@dataclass(frozen=True)
class Gap:
    sensor_id: int
    sensor: str
    days: int
    """The days that it existed."""
    judged_days: int


@dataclass(frozen=True)
class Report:
    first_day: date
    last_day: date
    since: float
    until: float
    machines: int
    states_now: dict[str, int]
    """A machine counts under its severity if it has one, and otherwise under its state."""
    judged_share: float | None
    """Of the machines' days, those on which a clip got a score."""
    caught: list[ReportedAlarm]
    false: list[ReportedAlarm]
    unassessed: list[ReportedAlarm]
    median_before_danger: float | None
    median_before_repair: float | None
    trends: list[Trend]
    gaps: list[Gap]


def days_of(period: Period, day: date) -> tuple[date, date]:
    """The first and the last day of the week, from Monday, or the month that holds `day`."""
    if not 2000 <= day.year < 3000:
        raise SettingError(f"there are no reports for the year {day.year}")
    if period == "week":
        return (monday := day - timedelta(day.weekday())), monday + timedelta(6)
    first = day.replace(day=1)
    return first, (first + timedelta(31)).replace(day=1) - timedelta(1)


def make_report(
    connection: Connection, period: Period, day: date, zone: tzinfo, now: float, chosen: AssetFilter
) -> Report:
    first, last = days_of(period, day)
    start = datetime(first.year, first.month, first.day, tzinfo=zone)
    midnights = [(start + timedelta(count)).timestamp() for count in range((last - first).days + 2)]
    since, until = midnights[0], midnights[-1]
    is_place = (sensors.c.task == "classify") | (
        (sensors.c.state == "listening") & (sensors.c.detail == "")
    )  # With a detail, it may be a machine in which no fault is looked for.
    machines = [*chosen.conditions(connection), ~is_place]
    listing = LISTING.where(*machines).order_by(None).subquery()
    states = Counter(
        str(state if severity == "none" or (severity == "notice" and state != "healthy") else severity)
        for state, severity in connection.execute(select(listing.c.state, listing.c.severity))
    )
    listed = _alarms(connection, machines, since, until) if since < now else []
    caught = [each for each in listed if each.assessment in ("confirmed", "repaired")]
    watched = _watched(connection, machines, [day for day in pairwise(midnights) if day[0] < now], now)
    days = sum(each.days for each in watched)
    return Report(
        first,
        last,
        since,
        until,
        states.total(),
        dict(states),
        sum(each.judged_days for each in watched) / days if days else None,
        caught,
        [each for each in listed if each.assessment == "false"],
        [each for each in listed if each.assessment is None],
        _median([each.before_danger for each in caught]),
        _median([each.before_repair for each in caught]),
        _trends(connection, machines, since, until),
        sorted(
            (each for each in watched if each.judged_days < each.days),
            key=lambda each: (each.judged_days - each.days, each.sensor),
        ),
    )


def _alarms(connection: Connection, machines: _Conditions, since: float, until: float) -> list[ReportedAlarm]:
    """Those that were open at some time in the period, the dangers first."""
    notes = select(log_entries.c.note).where(log_entries.c.alarm_id == alarms.c.id, log_entries.c.note != "")
    note = notes.order_by(log_entries.c.id.desc()).limit(1).scalar_subquery().label("note")
    query = select(alarms, sensors.c.name, note).join(sensors).where(*machines, alarms.c.raised_at < until)
    query = query.where(alarms.c.ended_at.is_(None) | (alarms.c.ended_at >= since))
    return list(map(_reported, connection.execute(query.order_by(alarms.c.danger_at.is_(None), alarms.c.id))))


def _reported(row: AnyRow) -> ReportedAlarm:
    repaired_at = (
        min(row.assessed_at, row.ended_at or row.assessed_at) if row.assessment == "repaired" else None
    )
    return ReportedAlarm(
        row.id,
        row.sensor_id,
        row.name,
        row.raised_at,
        row.ended_at,
        "danger" if row.danger_at else row.severity,
        row.diagnosis or row.explanation,
        row.assessment or ("false" if row.outcome == "normal" else None),
        None if row.danger_at is None else max(0, row.danger_at - row.raised_at),
        None if repaired_at is None else max(0, repaired_at - row.raised_at),
        row.note,
    )


def _watched(
    connection: Connection, machines: _Conditions, days: Sequence[tuple[float, float]], now: float
) -> list[Gap]:
    """A day counts once it is over, or has had a score. Each costs one look into an index."""
    if not days:
        return []
    judged = [
        select(hours.c.hour).where(_own(sensors.c.id, *day), hours.c.scored > 0).exists() for day in days
    ]
    query = select(*sensors.c["id", "name", "created_at"], *judged).where(*machines)
    return [
        Gap(
            sensor_id,
            name,
            sum(bool(flag) or created_at < end <= now for flag, (_, end) in zip(flags, days, strict=True)),
            sum(map(bool, flags)),
        )
        for sensor_id, name, created_at, *flags in connection.execute(query)
    ]


def _trends(connection: Connection, machines: _Conditions, since: float, until: float) -> list[Trend]:
    def over(value: ColumnElement[Any], *where: ColumnElement[bool]) -> ColumnElement[Any]:
        return select(value).where(*where, text("trend_clips > 0")).scalar_subquery()

    within = _own(sensors.c.id, since, until)
    first, last = over(func.min(hours.c.hour), within), over(func.max(hours.c.hour), within)
    ends = select(*sensors.c["id", "name"], first.label("began"), last.label("ended")).where(*machines)
    heard = ends.cte().prefix_with("MATERIALIZED")
    half = (heard.c.ended - heard.c.began) // 2 + 1
    length = case((half < DAY, half), else_=literal(DAY))
    mean = func.sum(hours.c.trend_sum) / func.sum(hours.c.trend_clips)
    query = select(
        heard.c.id,
        heard.c.name,
        over(mean, _own(heard.c.id, heard.c.began, heard.c.began + length)),
        over(mean, _own(heard.c.id, heard.c.ended - length + 1, heard.c.ended + 1)),
    ).where(heard.c.began.is_not(None))
    trends = [Trend(*row) for row in connection.execute(query)]
    rising = [each for each in trends if each.last - each.first >= LEAST_RISE_DB]
    return sorted(rising, key=lambda each: each.first - each.last)[:WORST_TRENDS]


def _own(sensor_id: ColumnElement[int], since: Any, until: Any) -> ColumnElement[bool]:
    since, until = (int(each) if isinstance(each, float) else each for each in (since, until))
    return and_(hours.c.sensor_id == sensor_id, hours.c.hour >= since, hours.c.hour < until)


def _median(values: Sequence[float | None]) -> float | None:
    return median(known) if (known := [each for each in values if each is not None]) else None
