"""The times of a published table: their spelling, their zone, and which end of a mean they mark."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import Literal

from stapes.errors import SettingError
from stapes.util.units import HOUR

Stamps = Literal["end", "start", "instant"]

_STAMP = re.compile(
    r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})"
    r"(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)


_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_NAMED_MONTH = re.compile(rf"^(\d\d?)[ -]({_MONTHS.replace(' ', '|')})[a-z]*[ -](\d{{4}})", re.IGNORECASE)


def looks_dated(text: str) -> bool:
    return text[:1].isdigit()


def read_times(
    texts: Sequence[tuple[int, str]], zone: tzinfo | None, stamps: Stamps | None
) -> tuple[list[int], Stamps]:
    """Unix times for these lines and their text. A mean over a period gets the middle of that period."""
    parts = [_split(line, text) for line, text in texts]
    day_first = _is_day_first(parts)
    written = [_moment(line, each, day_first) for (line, _), each in zip(texts, parts, strict=True)]
    if zone is None and not all(each.tzinfo for each in written):
        raise SettingError(
            "its times name no zone: give the one that its publisher states, such as UTC or UTC+1. "
            "Most networks keep no summer time"
        )
    times = _placed([line for line, _ in texts], written, zone)
    steps = Counter(later - earlier for earlier, later in pairwise(sorted(set(times))))
    step = max(sorted(steps), key=steps.__getitem__, default=HOUR)
    if step > HOUR and all(each.time() == written[0].time() for each in written):
        raise SettingError("it has a reading a day, and comparing with sound needs one an hour or more")
    stamps = stamps or _told(written, any(each[4] == "24" for each in parts))
    shift = {"end": -1, "start": 1, "instant": 0}[stamps] * min(step, HOUR) // 2
    return [time + shift for time in times], stamps


def _split(line: int, text: str) -> re.Match[str]:
    plain = _NAMED_MONTH.sub(
        lambda day: f"{day[3]}-{_MONTHS.index(day[2].lower()) // 4 + 1}-{day[1]}", " ".join(text.split())
    )
    if not (found := _STAMP.fullmatch(plain)):
        raise SettingError(f"line {line}: {text!r:.40} is no time: write it like 2025-01-31 14:00")
    if 4 not in (len(found[1]), len(found[3])):
        raise SettingError(f"line {line}: write the year of {text!r:.40} in full")
    return found


def _is_day_first(parts: Sequence[re.Match[str]]) -> bool:
    pairs = [(int(each[1]), int(each[2])) for each in parts if len(each[1]) < 4]
    if all(first == second for first, second in pairs) or any(first > 12 for first, _ in pairs):
        return True
    if any(second > 12 for _, second in pairs):
        return False
    raise SettingError("its dates could have the day or the month first: write them like 2025-01-31")


def _moment(line: int, parts: re.Match[str], day_first: bool) -> datetime:
    first, second, third, hour, minute, seconds = (int(each or 0) for each in parts.groups()[:6])
    day = (
        (first, second, third) if len(parts[1]) == 4 else (third, *(first, second)[:: -1 if day_first else 1])
    )
    if parts[7]:
        hour = hour % 12 + 12 * (parts[7].upper() == "PM")
    is_day_end = (hour, minute, seconds) == (24, 0, 0)
    try:
        if not 1990 <= day[0] < 2200:
            raise ValueError
        moment = datetime(day[0], day[1], day[2], 0 if is_day_end else hour, minute, seconds)
        if offset := parts[8]:
            zone = UTC if offset.isalpha() else datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo
            moment = moment.replace(tzinfo=zone)
    except ValueError:
        raise SettingError(f"line {line}: {parts[0]} is no time of a reading") from None
    return moment + timedelta(days=is_day_end)


def _placed(lines: Sequence[int], written: Sequence[datetime], zone: tzinfo | None) -> list[int]:
    """Of a time that the clocks pass twice, the one that keeps the table's order."""
    is_falling = written[0].replace(tzinfo=None) > written[-1].replace(tzinfo=None)
    times: list[int] = []
    awaited = None  # The line and the time of a repeated hour's second pass.
    for line, moment in list(zip(lines, written, strict=True))[:: -1 if is_falling else 1]:
        moment = moment.replace(tzinfo=moment.tzinfo or zone)
        first, second = int(moment.timestamp()), int(moment.replace(fold=1).timestamp())
        if second < first:
            raise _no_summer_time(line, moment, f"skipped {moment:%Y-%m-%d %H:%M}")
        if awaited and first == awaited[1] + HOUR and first == times[-1] + 2 * HOUR:
            raise _no_summer_time(awaited[0], moment, "passed this hour twice and the file has it once")
        times.append(second if times and first <= times[-1] < second else first)
        awaited = (line, second) if times[-1] < second else None
    return times[:: -1 if is_falling else 1]


def _no_summer_time(line: int, moment: datetime, clocks_did: str) -> SettingError:
    winter = min(moment.replace(month=month, day=1).utcoffset() or timedelta() for month in (1, 7))
    return SettingError(
        f"line {line}: the clocks in {moment.tzinfo} {clocks_did}, so the file seems to keep no summer time: "
        f"import it with the zone {timezone(winter)}, unless its publisher states another"
    )


def _told(written: Sequence[datetime], has_24: bool) -> Stamps:
    """Whole days of hourly means run from 01:00 to 24:00, or from 00:00 to 23:00."""
    if has_24:
        return "end"
    if any(each.minute or each.second for each in written):
        return "instant"
    walls = [each.replace(tzinfo=None) for each in written]
    edges: dict[tuple[int, int], Stamps] = {(1, 0): "end", (0, 23): "start"}
    if told := edges.get((min(walls).hour, max(walls).hour)):
        return told
    raise SettingError("it does not show whether a time marks the end or the start of its hour: say which")
