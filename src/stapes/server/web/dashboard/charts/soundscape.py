"""What a place sounded like, from the survey's sums: levels, sources, events, and a week by hour."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import quarter_sounds, quarters
from stapes.server.fleet.sensor import Sensor
from stapes.server.survey import indicators, percentiles, totals
from stapes.server.survey.sound_events import SoundEvent, events_among
from stapes.server.survey.totals import LevelSums, SoundSums
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import Clock
from stapes.server.web.dashboard.rendering import weighted
from stapes.util.units import HOUR

MOST_LABELS = 10
_MOST_EVENTS = 10
_TABLE_HOURS = 25


class Share(NamedTuple):
    name: str
    share: float
    laeq: float | None


class Week(NamedTuple):
    days: dict[date, dict[int, tuple[int, LevelSums]]]
    """By the hour on the clock, when it began and what was heard."""
    low: float
    high: float


class Soundscape(NamedTuple):
    start: int
    end: int
    total: LevelSums
    coverage: float
    l10: float | None
    l90: float | None
    loudest_id: int
    levels: Plot
    shares: Plot | None
    sources: list[Share]
    """Of the energy."""
    labels: list[Share]
    """Of the time."""
    hours: list[tuple[int, LevelSums, str]]
    """The latest, each with its commonest sound."""
    days: list[indicators.Indicators]
    """At least a week of them, the latest first."""
    events: list[SoundEvent]
    week: Week | None


def soundscape(
    connection: Connection, sensor: Sensor, window: tuple[int, int], clock: Clock
) -> Soundscape | None:
    """`window` is in whole hours of the `clock`."""
    start, end = window
    if not (by_hour := _by_hour(connection, sensor, start, end)):
        return None
    own = quarters.c.sensor_id == sensor.id, quarters.c.start.between(start, end - 1)
    named = quarter_sounds.c.sensor_id == sensor.id, quarter_sounds.c.start.between(start, end - 1)
    stored = connection.execute(
        select(*quarters.c["levels", "events"]).where(*own).order_by(quarters.c.start)
    ).all()
    l10, l90 = percentiles.exceeded([] if sensor.triggered else [row.levels for row in stored], 10, 90)
    events = events_among((SoundEvent(*run) for row in stored for run in row.events), l90)
    total, x = totals.total_of(by_hour.values()), Axis(start, end, clock.ticks(start, end))
    latest = list(by_hour)[-_TABLE_HOURS:]
    names = commonest(
        connection, totals.hour_from(start, quarter_sounds), *named, quarter_sounds.c.start >= latest[0]
    )
    zone = indicators.site_zone(sensor)
    first, last = (indicators.period_of(moment, zone)[0] for moment in (start, end - 1))

    def address(hour: int) -> str:
        return f"/sensors/{sensor.id}/clips?since={hour}&until={hour + HOUR}"

    return Soundscape(
        start,
        end,
        total,
        coverage(total, window, clock),
        l10,
        l90,
        totals.loudest_clips(connection, *own)[sensor.id],
        _level_plot(by_hour, x, sensor, address, clock),
        None if total.share is None else share_plot(by_hour, x, address, clock),
        _energy_shares(totals.sounds_by(connection, quarter_sounds.c.source, *named)),
        _time_shares(totals.sounds_by(connection, quarter_sounds.c.label, *named), total),
        [(hour, by_hour[hour], names.get(hour, "")) for hour in reversed(latest)],
        list(indicators.by_day(connection, sensor, (min(first, last - timedelta(6)), last)))[::-1],
        sorted(events, key=lambda event: -event.lafmax)[:_MOST_EVENTS],
        _week(connection, sensor, clock.local(end - 1).date(), clock),
    )


def coverage(heard: LevelSums, window: tuple[int, int], clock: Clock) -> float:
    """The share that was heard, of the window as far as it has passed."""
    start, end = window
    return min(1, heard.all_seconds / max(min(end, clock.now) - start, 1))


def commonest(
    connection: Connection, key: ColumnElement[int], *conditions: ColumnElement[bool]
) -> dict[int, str]:
    label = quarter_sounds.c.label
    query = select(key, label).where(label != "", *conditions).group_by(key, label)
    rows = connection.execute(query.order_by(func.sum(quarter_sounds.c.seconds), label.desc()))
    return {at: name for at, name in rows}  # noqa: C416 (the last of each key stays)


def share_plot(
    by_hour: Mapping[int, LevelSums], x: Axis, address: Callable[[int], str] | None, clock: Clock
) -> Plot:
    plot = Plot("Pollution-related share by hour", x, Axis(0, 1, [(0, "0%"), (0.5, "50%"), (1, "100%")]))
    shares = {hour: heard.share or 0 for hour, heard in by_hour.items() if heard.named_seconds}
    plot.bars("track", ((hour, hour + HOUR, 1) for hour in shares), "other sound")
    plot.bars("amount", ((hour, hour + HOUR, share) for hour, share in shares.items()), "pollution-related")
    if address:
        for hour, share in shares.items():
            plot.link(hour, hour + HOUR, address(hour), f"{clock.text(hour)}: {share:.0%}")
    return plot


def _by_hour(connection: Connection, sensor: Sensor, start: int, end: int) -> dict[int, LevelSums]:
    own = quarters.c.sensor_id == sensor.id, quarters.c.start.between(start, end - 1)
    by_hour = totals.heard_by(connection, totals.hour_from(start), *own)
    return {hour: heard.all_triggered() for hour, heard in by_hour.items()} if sensor.triggered else by_hour


def _energy_shares(sources: list[SoundSums]) -> list[Share]:
    whole = sum(source.energy for source in sources)
    if not any(source.name for source in sources):
        return []
    return [Share(name, energy / whole, mean_level(energy, seconds)) for name, seconds, energy in sources]


def _time_shares(labels: list[SoundSums], total: LevelSums) -> list[Share]:
    longest = sorted((label for label in labels if label.name), key=lambda label: -label.seconds)
    return [
        Share(name, seconds / total.named_seconds, mean_level(energy, seconds))
        for name, seconds, energy in longest[:MOST_LABELS]
    ]


def _level_plot(
    by_hour: dict[int, LevelSums], x: Axis, sensor: Sensor, address: Callable[[int], str], clock: Clock
) -> Plot:
    offset = sensor.calibration or 0
    peaks = {hour: heard.lafmax + offset for hour, heard in by_hour.items()}
    means = {hour: heard.laeq + offset for hour, heard in by_hour.items() if heard.laeq is not None}
    zone = indicators.site_zone(sensor)
    limits = {}
    if sensor.day_limit is not None or sensor.night_limit is not None:
        for hour in range(int(x.low), int(x.high), HOUR):
            is_night = indicators.period_of(hour, zone)[1] == "night"
            if (limit := sensor.night_limit if is_night else sensor.day_limit) is not None:
                limits[hour] = limit
    y = Axis.covering([*peaks.values(), *means.values(), *limits.values()], least_range=10)
    plot = Plot("Level by hour", x, y)
    ranges = ((hour, hour + HOUR, means[hour], peaks[hour]) for hour in means)
    plot.boxes("range", ranges, "up to the loudest moment")
    plot.steps("clip", ((hour, hour + HOUR, laeq) for hour, laeq in means.items()), "LAeq")
    plot.dots(
        "peak", ((hour + HOUR / 2, peaks[hour]) for hour in peaks if hour not in means), "loudest moment"
    )
    plot.steps("threshold", ((hour, hour + HOUR, limit) for hour, limit in limits.items()), "limit")
    for hour, heard in by_hour.items():
        level = weighted(heard.lafmax if heard.laeq is None else heard.laeq, sensor.calibration)
        plot.link(hour, hour + HOUR, address(hour), f"{clock.text(hour)}: {level}")
    return plot


def _week(connection: Connection, sensor: Sensor, last: date, clock: Clock) -> Week | None:
    """The seven days up to the last. An hour that the clocks repeat holds both."""
    start, end = (int(clock.midnight(last + timedelta(days))) for days in (-6, 1))
    days: dict[date, dict[int, tuple[int, LevelSums]]] = defaultdict(dict)
    for hour, heard in _by_hour(connection, sensor, start, end).items():
        if heard.laeq is not None:
            local = clock.local(hour)
            first = days[local.date()].get(local.hour)
            days[local.date()][local.hour] = (
                (first[0], totals.total_of([first[1], heard])) if first else (hour, heard)
            )
    levels = [heard.laeq or 0 for hours in days.values() for _, heard in hours.values()]
    return Week(days, min(levels), max(*levels, min(levels) + 10)) if len(days) > 1 else None
