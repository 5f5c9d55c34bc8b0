"""When a recording began, from what its recorder wrote. docs/reference/audio.md lists the sources."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stapes.errors import SettingError

# A clock that was never set counts from 1904, 1970, 1980 or 2000.
_CREDIBLE_YEARS = range(2001, 2100)
_CLOSING_SECONDS = 120
_OFFSET = re.compile(r"(?:UTC|GMT)?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?|Z", re.IGNORECASE | re.ASCII)
_AUDIOMOTH = re.compile(r"Recorded at ([\d:.]{8,12}) (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]*)\)", re.ASCII)
# Only with the year first, in full, is the order of the fields certain; and without seconds, a time could
# be a counter. So could -0500, unless it stands apart or a T shows that the name follows ISO 8601.
_DATE_AND_TIME = re.compile(
    r"""(?<!\d) (\d{4}) [-_.:/]? (\d\d) [-_.:/]? (\d\d)
    (?: (?P<iso>T) | \ at\  | -birdnet- (?:RTSP_\d+-)? | [-_\ $.]{0,3} )
    (?P<hour>\d\d) [-_.:h]? (?P<minute>\d\d) [-_.:m]? (?P<second>\d\d)
    (?: [_.]? (?P<milliseconds>\d{3}) )? (?!\d)
    (?: \ ? (?P<half>[AP]M) (?![a-z]) )?
    (?: (?P<apart>[_\ (])? (?P<zone> (?:UTC|GMT) (?:[+-]\d\d?(?::?\d\d)?)? | (?<=\d)Z
        | (?(iso)[+-]|(?(apart)[+-]|\+)) (?:0\d|1[0-4]) :? (?:00|30|45) ) (?![a-z\d]) )?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)


class Start(NamedTuple):
    time: float
    """In Unix seconds."""
    assumption: str | None = None
    """What had to be assumed, for the user to read."""


def parse_zone(zone: str | tzinfo | None) -> tzinfo | None:
    """A name such as `Europe/Paris`, or an offset such as `UTC-5` or `+05:30`."""
    if zone is None or isinstance(zone, tzinfo):
        return zone
    if isinstance(zone, str) and (text := zone.strip()):
        if found := _OFFSET.fullmatch(text):
            offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(text)
    raise SettingError(f"a zone is a name such as Europe/Paris or an offset such as UTC-5, not {zone!r}")


def recording_start(
    tags: Mapping[str, str], name: str, seconds: float, modified: float, zone: tzinfo | None
) -> Start | None:
    """`zone` serves a time that states none; by default it is this machine's.

    The file's length and the time when it was `modified` tell apart the two passes of a repeated hour.
    """
    written = next((each for each in _written(tags, name, seconds) if each.year in _CREDIBLE_YEARS), None)
    if written is None:
        return None
    if written.tzinfo:
        return Start(written.timestamp())
    first, second = (written.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    chosen = first
    if second > first:
        fitting = [each for each in (first, second) if abs(modified - each - seconds) < _CLOSING_SECONDS]
        if not fitting:
            return Start(first, f"{name}: clocks showed {written} twice that night, and the first is taken")
        chosen = fitting[0]
    if zone:
        return Start(chosen, f"times that state no zone are read in {zone}")
    local = datetime.fromtimestamp(chosen, UTC).astimezone()
    return Start(chosen, f"times that state no zone are read in this machine's, {local:%Z (%z)}; see --zone")


def _written(tags: Mapping[str, str], name: str, seconds: float) -> Iterator[datetime]:
    """The most trustworthy first. A field that holds no date is passed over."""
    guano = _guano(tags["guano"]) if "guano" in tags else None
    if guano and guano.tzinfo:
        yield guano
    with suppress(ValueError, SettingError):
        if found := _AUDIOMOTH.match(tags.get("comment", "")):
            clock, day, month, year, zone = found.groups()
            yield datetime.fromisoformat(f"{year}-{month}-{day}T{clock}").replace(tzinfo=parse_zone(zone))
    if guano:
        yield guano
    created = tags.get("creation_time", "")
    yield from _in_text(f"{tags.get('date', '')} {created}"[:19] if len(created) == 8 else "")  # BWF
    with suppress(ValueError):
        yield datetime.fromisoformat(tags.get("com.apple.quicktime.creationdate", ""))
    with suppress(ValueError, OverflowError):
        if created.endswith("Z"):  # Android stamps a file as it closes it.
            late = seconds if "com.android.version" in tags else 0
            yield datetime.fromisoformat(created) - timedelta(seconds=late)
    yield from _in_text(name)


def _guano(text: str) -> datetime | None:
    from guano import GuanoFile

    # The library gives up at any line that it cannot parse, so it sees only the one that matters.
    for line in re.findall(r"^\s?Timestamp *:.*", text, re.MULTILINE)[:1]:
        with suppress(ValueError, IndexError, OverflowError):
            stamp: datetime | None = GuanoFile.from_string(line, strict=True).get("Timestamp")
            if stamp:
                stamp.utcoffset()  # Raises if the offset is over a day.
            return stamp
    return None


def _in_text(text: str) -> Iterator[datetime]:
    for found in _DATE_AND_TIME.finditer(text):
        year, month, day, hour, minute, second = map(int, found.group(1, 2, 3, "hour", "minute", "second"))
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"].upper() == "PM")
        with suppress(ValueError, SettingError):
            microseconds = 1000 * int(found["milliseconds"] or 0)
            yield datetime(year, month, day, hour, minute, second, microseconds, parse_zone(found["zone"]))
