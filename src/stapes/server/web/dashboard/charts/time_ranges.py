"""The stretches of time that a sensor's charts can show."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import clips
from stapes.server.web.dashboard.local_time import DAY, HOUR, MINUTE

SpanName = Literal["latest", "day", "week", "month", "year"]
SPANS = {"latest": "Latest", "day": "24 h", "week": "7 days", "month": "30 days", "year": "Year"}
_SECONDS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}


class History(NamedTuple):
    """The times of a sensor's first and last clips."""

    first: float
    last: float

    @property
    def usual_span(self) -> SpanName:
        length = self.last - self.first
        return "latest" if length < 6 * HOUR else "day" if length < 2 * DAY else "week"

    def window(self, span: SpanName, now: float) -> tuple[float, float]:
        """It ends now, so that a silence shows as a gap, unless the clips are too old for that."""
        seconds = _SECONDS[span]
        end = max(now, self.last) if now - self.last < seconds / 2 else self.last
        return min(max(end - seconds, self.first), end - 5 * MINUTE), end

    def hours(self, span: SpanName, now: float) -> tuple[int, int]:
        """The same in whole hours."""
        start, end = self.window(span, now)
        return max(hour_of(start), hour_of(end) + HOUR - _SECONDS[span]), hour_of(end) + HOUR


def history_of(connection: Connection, sensor_id: int) -> History | None:
    own = clips.c.sensor_id == sensor_id
    first, last = (connection.scalar(select(end(clips.c.time)).where(own)) for end in (func.min, func.max))
    return None if first is None or last is None else History(first, last)
