"""Times as one viewer reads them. The page's script tells the zone in a cookie; without it, it is UTC."""

import time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Query, Request
from markupsafe import Markup
from pydantic import BeforeValidator

from stapes.errors import SettingError
from stapes.server.text import iso
from stapes.util.units import DAY, HOUR, MINUTE

ZONE_COOKIE = "stapes_zone"

_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)
_MOST_TICKS = 8


@dataclass(frozen=True)
class Clock:
    zone: tzinfo = UTC
    now: float = field(default_factory=time.time)

    def local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.zone)

    def midnight(self, day: date) -> float:
        return datetime(day.year, day.month, day.day, tzinfo=self.zone).timestamp()

    def hour_of(self, seconds: float) -> int:
        """When the hour on this clock began."""
        local = self.local(int(seconds))
        return int(seconds) - MINUTE * local.minute - local.second

    def whole_day(self, day: date) -> tuple[int, int]:
        if not 1999 <= day.year < 3000:
            raise SettingError(f"there are no clips from the year {day.year}")
        start = int(self.midnight(day))
        return start, max(int(self.midnight(day + timedelta(1))), start + HOUR)

    def day(self, seconds: float) -> str:
        moment = self.local(seconds)
        year = "" if moment.year == self.local(self.now).year else f" {moment.year}"
        return f"{moment.day} {moment:%b}{year}"

    def text(self, seconds: float, exact: bool = False) -> str:
        return f"{self.day(seconds)} {self.local(seconds):{'%H:%M:%S' if exact else '%H:%M'}}"

    def when(self, seconds: float, exact: bool = False) -> Markup:
        return self._element(seconds, self.text(seconds, exact))

    def ago(self, seconds: float) -> Markup:
        age = self.now - seconds
        return self._element(seconds, "just now" if age < MINUTE else f"{lasting(age)} ago")

    def ticks(self, start: float, end: float) -> list[tuple[float, str]]:
        """A few round local times from `start` to `end`, with their labels."""
        first, last = self.local(start).date(), self.local(end).date()
        days = [first + timedelta(count) for count in range((last - first).days + 1)]
        least = (end - start) / _MOST_TICKS
        if step := next((each for each in _TICK_MINUTES if each * MINUTE >= least), None):
            midnights = (datetime(day.year, day.month, day.day, tzinfo=self.zone) for day in days)
            moments = [each + timedelta(minutes=at) for each in midnights for at in range(0, 24 * 60, step)]
            labels = {
                at.timestamp(): f"{at:%H:%M}" if at.hour or at.minute else f"{at.day} {at:%b}"
                for at in moments
            }
        else:
            labels = {self.midnight(day): f"{day.day} {day:%b}" for day in days[:: int(least // DAY) + 1]}
        return [(at, label) for at, label in labels.items() if start <= at <= end]

    def _element(self, seconds: float, text: str) -> Markup:
        whole = f"{self.local(seconds):%Y-%m-%d %H:%M:%S %Z}"
        return Markup('<time datetime="{}" title="{}">{}</time>').format(iso(seconds), whole, text)


def lasting(seconds: float) -> str:
    for unit, length, least in (("days", DAY, 2), ("h", HOUR, 1.5), ("min", MINUTE, 1)):
        if seconds >= least * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.3g} s"


def clock_of(request: Request) -> Clock:
    try:
        return Clock(ZoneInfo(request.cookies.get(ZONE_COOKIE, "")[:64]))
    except (KeyError, ValueError, OSError, TypeError):
        return Clock()


Viewer = Annotated[Clock, Depends(clock_of)]
Day = Annotated[date | None, BeforeValidator(lambda text: text or None), Query()]
