"""Durations and amounts of data, as people type and read them."""

import re

from stapes.errors import SettingError

MINUTE, HOUR, DAY = 60, 3_600, 86_400
MONTH = 31 * DAY
"""The longest month, so that a plan holds in each."""

_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w week weeks": 7 * DAY,
        "mo month months": MONTH,
        "y yr year years": 365.25 * DAY,
    }.items()
    for name in names.split()
}
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmg", 1)
    for ending, base in {"": 1000, "b": 1000, "byte": 1000, "bytes": 1000, "ib": 1024}.items()
}
_AMOUNT = r"([0-9]{1,15}(?:[.,][0-9]{1,9})?|\.[0-9]{1,9})\s*([a-z]*)"


def parse_seconds(text: str) -> float:
    """Such as `90`, `15m`, `1.5 hours` or `1h30m`."""
    typed = text.strip().lower()
    parts = re.findall(_AMOUNT, typed)
    units = {"": 1} | _SECONDS if len(parts) == 1 else _SECONDS
    if not parts or re.sub(_AMOUNT, "", typed).strip() or any(unit not in units for _, unit in parts):
        raise SettingError(f"{text!r} is not a duration such as 30s, 15m or 2h")
    return sum(_number(number) * units[unit] for number, unit in parts)


def parse_bytes(text: str) -> int:
    """Such as `5MB`, `4.1 mb` or `64 MiB`. A megabyte is a million bytes, the smaller of its two meanings."""
    found = re.fullmatch(_AMOUNT, text.strip().lower())
    if found and not _number(found[1]):
        return 0
    if not found or found[2] not in _BYTES:
        raise SettingError(f"{text!r} is not an amount of data with its unit, such as 500kB or 5MB")
    return round(_number(found[1]) * _BYTES[found[2]])


def parse_allowance(text: str) -> float:
    """Bytes a day, from an amount a month or from such as `137kB/day` and `500 MB for 10 years`."""
    amount, *periods = re.split(r"/|\s(?:per|an?|for)\s", text.lower(), maxsplit=1)
    period = periods[0].strip() if periods else "month"
    seconds = parse_seconds(period if period[:1].isdigit() else f"1 {period}")
    if seconds < DAY:
        raise SettingError(f"in {text!r}, the period must be a day, week, month or year, or several")
    return parse_bytes(amount) * DAY / seconds


def duration(seconds: float) -> str:
    """Exactly, in a form that `parse_seconds` reads."""
    for unit, length in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds and seconds % length == 0:
            return f"{seconds / length:.0f}{unit}"
    return f"{seconds:.10g}s"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} B"


def _number(text: str) -> float:
    if re.fullmatch("[1-9][0-9]{0,2},[0-9]{3}", text):
        raise SettingError(
            f"{text} could mean {text.replace(',', '')} or {text.replace(',', '.')}: write one"
        )
    return float(text.replace(",", "."))
