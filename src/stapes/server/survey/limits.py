"""Telling people when an hour's LAeq passes a sensor's limit for the day or the night."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from stapes.server.db.rollups import mean_level
from stapes.server.db.schema import quarter_sounds, quarters
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor
from stapes.server.survey.indicators import beginning, period_of, site_zone
from stapes.server.survey.totals import LevelSums, heard_by, sounds_by
from stapes.server.text import iso
from stapes.util.units import HOUR

_LEAST_SECONDS = 30
_OLDEST_SECONDS = 48 * HOUR


def check_limits(connection: Connection, sensor: Sensor, changed: Iterable[int], now: float) -> None:
    """Judge the hours of these quarters. Each day and each night is told of once."""
    if sensor.calibration is None or (sensor.day_limit is None and sensor.night_limit is None):
        return
    zone = site_zone(sensor)
    hours = {start - 60 * datetime.fromtimestamp(start, zone).minute for start in changed}
    for hour in sorted(hours):
        day, period = period_of(hour, zone)
        period, limit = ("night", sensor.night_limit) if period == "night" else ("day", sensor.day_limit)
        began = beginning(day, period, zone)
        is_news = began > sensor.recent.limit_told and hour > now - _OLDEST_SECONDS
        if limit is not None and is_news and _tell_if_over(connection, sensor, hour, period, limit):
            sensor.recent.limit_told = began


def _tell_if_over(connection: Connection, sensor: Sensor, hour: int, period: str, limit: float) -> bool:
    own = quarters.c.sensor_id == sensor.id, quarters.c.start.between(hour, hour + HOUR - 1)
    if (heard := heard_by(connection, quarters.c.sensor_id, *own).get(sensor.id)) is None:
        return False
    named = quarter_sounds.c.sensor_id == sensor.id, quarter_sounds.c.start.between(hour, hour + HOUR - 1)
    sources = sounds_by(connection, quarter_sounds.c.source, *named)
    energy = sum(source.energy for source in sources)
    is_average = _gives_average(sensor, heard, hour)
    # Otherwise it is the level that the hour would have if all the rest of it were silent.
    power = heard.energy / heard.seconds if is_average else energy / HOUR
    laeq = mean_level(power, 1, sensor.calibration)
    if laeq is None or round(laeq, 1) <= limit:
        return False
    main = sources[0]
    label = sounds_by(connection, quarter_sounds.c.label, *named, quarter_sounds.c.source == main.name)[
        0
    ].name
    cause = f"{main.name} ({label})" if main.name and label else main.name or label or "unnamed sound"
    detail = (
        f"{'' if is_average else 'at least '}{laeq:.1f} dB(A){', estimated,' if heard.estimated else ''} "
        f"in the hour from {datetime.fromtimestamp(hour, site_zone(sensor)):%Y-%m-%d %H:%M}, against "
        f"{limit:g} by {period}; {main.energy / energy:.0%} of the energy is from {cause}"
    )
    facts = {"hour": iso(hour), "period": period, "limit": limit, "laeq": round(laeq, 1)}
    record_event(
        connection,
        sensor,
        "noise_limit",
        detail,
        None,
        **facts,
        source=main.name or None,
        label=label or None,
    )
    return True


def _gives_average(sensor: Sensor, heard: LevelSums, hour: int) -> bool:
    """Whether the hour is over, and was sampled whatever its loudness."""
    is_over = (sensor.clip_time or 0) >= hour + HOUR
    return is_over and not sensor.triggered and heard.seconds >= _LEAST_SECONDS
