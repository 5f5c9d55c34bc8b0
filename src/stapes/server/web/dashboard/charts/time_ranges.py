"""The stretches of time that a sensor's charts can show."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from stapes.server.db.clip_rows import deleted_until
from stapes.server.db.clip_search import time_span
from stapes.server.db.schema import hours, quarters
from stapes.server.web.dashboard.local_time import Clock
from stapes.util.units import DAY, HOUR, MINUTE

SpanName = Literal["latest", "day", "week", "month", "year"]
SPANS = {"latest": "Latest", "day": "24 h", "week": "7 days", "month": "30 days", "year": "Year"}
_SECONDS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}


class History(NamedTuple):
    """The times of a sensor's first and last clips."""

    first: float
    last: float
    deleted_until: float = 0
    """Up to this time, only the hourly sums tell of all clips."""

    @property
    def usual_span(self) -> SpanName:
        length = self.last - self.first
        return "latest" if length < 6 * HOUR else "day" if length < 2 * DAY else "week"

    def window(self, span: SpanName, now: float) -> tuple[float, float]:
        """It ends now, so that a silence shows as a gap, unless the clips are too old for that."""
        seconds = _SECONDS[span]
        end = max(now, self.last) if now - self.last < seconds / 2 else self.last
        return min(max(end - seconds, self.first), end - 5 * MINUTE), end


def sound_window(
    connection: Connection, sensor_id: int, span: SpanName, clock: Clock
) -> tuple[int, int] | None:
    """Whole hours of the clock. It rests on the survey's sums, which outlive clips."""
    own = quarters.c.sensor_id == sensor_id
    first, last = (
        connection.scalar(select(end(quarters.c.start)).where(own)) for end in (func.min, func.max)
    )
    if first is None or last is None:
        return None
    end = clock.hour_of(History(first, last).window(span, clock.now)[1]) + HOUR
    return max(clock.hour_of(first), end - _SECONDS[span]), end


def history_of(connection: Connection, sensor_id: int) -> History | None:
    first, last = time_span(connection, sensor_id) or (None, None)
    if deleted := deleted_until(connection, sensor_id):
        summed = connection.scalar(select(func.min(hours.c.hour)).where(hours.c.sensor_id == sensor_id))
        return History(min(filter(None, (summed, first, deleted))), max(last or 0, deleted), deleted)
    return None if first is None or last is None else History(first, last)
