"""Readings from CSV files as they are published: sensor.community's day files, and stations' tables."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo
from typing import NamedTuple

from stapes.errors import SettingError
from stapes.server.air.quantities import QUANTITIES, Quantity, quantity_of, unit_key
from stapes.server.air.stamps import Stamps, looks_dated, read_times
from stapes.server.places.geometry import Position
from stapes.util.sheets import Sheet, decoded, find_sheet, heading

MAX_FILE_BYTES = 16 << 20

_ROLES = {
    "stamp": ("timestamp", "datetime", "dateandtime", "enddatetime", "startdatetime"),
    "date": ("date", "enddate", "startdate"),
    "clock": ("time", "endtime", "starttime"),
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "lng", "longitude"),
    "station": ("sensorid", "station", "site", "sitename"),
    "model": ("sensortype",),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_COMMUNITY = {"p1": "pm10", "p2": "pm25"}
_MISSING = ("", "nodata", "na", "nan", "null", "none", "unavailable", "missing")
_IN_THOUSANDS = re.compile(r"-?\d{1,3}([,.\s])\d{3}(?!\1)[,.]\d+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class AirReading(NamedTuple):
    quantity: str
    time: int
    value: float


class AirTable:
    """A file's rows, by station."""

    def __init__(self, data: bytes, source: str) -> None:
        if len(data) > MAX_FILE_BYTES:
            raise SettingError(f"{source}: it is over the limit of {MAX_FILE_BYTES >> 20} MB: split it")
        text = decoded(data, source)
        if (sheet := find_sheet(text, source, _columns)) is None:
            raise SettingError(
                f"{source}: no row names a time and a quantity, such as DateTime and one of "
                f"{', '.join(QUANTITIES)}"
            )
        self._sheet: Sheet = sheet
        self._is_community = {"model", "station"} <= sheet.columns.keys()
        # UK-AIR says above its table: "All Data GMT hour ending".
        notes = " ".join(text.splitlines()[: sheet.header.line]).casefold()
        self._zone = UTC if self._is_community or re.search(r"\b(gmt|utc)\b(?! ?[+-]\d)", notes) else None
        self._stamps: Stamps | None = "instant" if self._is_community else None
        if marked := re.search(r"hour.(end|beginning|start)|\b(end|start).?(?:date|time)", notes):
            self._stamps = "end" if "end" in marked.groups() else "start"
        self._rows: dict[str, list[tuple[int, dict[str, str]]]] = defaultdict(list)
        self._units: dict[str, str] = {}
        for row in sheet.rows:
            if sum(map(bool, row.cells)) == 1 and not looks_dated("".join(row.cells)):
                continue  # A note, such as "End".
            cells = sheet.values(row)
            cells["stamp"] = cells.get("stamp") or f"{cells.get('date', '')} {cells.get('clock', '')}".strip()
            if (
                row is sheet.rows[0]
                and not looks_dated(cells["stamp"])
                and any(unit_key(cells.get(name, "")) in each.units for name, each in QUANTITIES.items())
            ):
                self._units = cells
            else:
                self._rows[cells.get("station", "").removesuffix(".0")].append((row.line, cells))
        if not self._rows:
            raise SettingError(f"{source}: it holds no readings")

    def stations(self) -> Iterator[tuple[str, Position | None]]:
        for station, rows in self._rows.items():
            line, cells = rows[0]
            degrees = [cells.get(role, "").replace(",", ".") for role in ("latitude", "longitude")]
            try:
                yield station, Position.parse(",".join(degrees)) if all(degrees) else None
            except SettingError as error:
                raise SettingError(f"{self._sheet.source}, line {line}: {error}") from None

    def read(
        self, station: str, zone: tzinfo | None, stamps: Stamps | None
    ) -> tuple[list[AirReading], int, Stamps]:
        """Its readings, how many cells held none, and how its times were taken.

        What the file says of itself comes first, so that one command can take files of several kinds.
        """
        rows = self._rows[station]
        try:
            texts = [(line, cells["stamp"]) for line, cells in rows]
            times, stamps = read_times(texts, self._zone or zone, self._stamps or stamps)
            columns = {
                name: self._values(QUANTITIES[name], rows) for name in QUANTITIES if name in rows[0][1]
            }
        except SettingError as error:
            raise SettingError(f"{self._sheet.source}: {error}") from None
        readings = [
            AirReading(name, time, value)
            for name, values in columns.items()
            for time, value in zip(times, values, strict=True)
            if QUANTITIES[name].lowest <= value <= QUANTITIES[name].highest
        ]
        return readings, len(rows) * len(columns) - len(readings), stamps

    def _values(self, quantity: Quantity, rows: Sequence[tuple[int, dict[str, str]]]) -> list[float]:
        title = self._sheet.header.cells[self._sheet.columns[quantity.name]]
        unit = (named[1] if (named := quantity_of(title)) else "") or self._units.get(quantity.name, "")
        values = [_number(line, cells[quantity.name], title) for line, cells in rows]
        if quantity.name == "pressure" and not unit and any(value > 50_000 for value in values):
            unit = "Pa"
        units = [
            re.sub(r"^[A-Z] +", "", cells.get(f"{quantity.name} unit", "")) if math.isfinite(value) else ""
            for value, (_, cells) in zip(values, rows, strict=True)
        ]  # A status letter may stand first, as in "V ugm-3".
        conversions = {each: quantity.conversion(each or unit) for each in set(units)}
        converted = [
            value * conversions[each][0] + conversions[each][1]
            for value, each in zip(values, units, strict=True)
        ]
        impossible = sum(value < quantity.lowest or value > quantity.highest for value in converted)
        if (
            quantity.name in ("temperature", "pressure")
            and not self._is_community
            and 2 * impossible > len(rows)
        ):
            raise SettingError(
                f"most of {title!r:.40} cannot be in {quantity.unit}: add the unit in brackets"
            )
        return converted


def _columns(titles: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    is_community, last = "sensortype" in map(heading, titles), None
    twice = []
    for at, title in enumerate(titles):
        plain = heading(re.sub(r"(?i)\b(utc|gmt)\b", "", title))
        if role := _ROLE_OF.get(plain):
            columns.setdefault(role, at)
        elif named := quantity_of(_COMMUNITY.get(plain, title) if is_community else title):
            last = named[0].name
            twice += [named[0].title] * (last in columns)
            columns[last] = at
        elif plain in ("unit", "units", "statusunits") and last:
            columns[f"{last} unit"], last = at, None
        elif plain != "status":
            last = None
    if not (columns.keys() & {"stamp", "date", "clock"} and columns.keys() & QUANTITIES.keys()):
        return {}
    if twice:
        raise SettingError(f"two columns hold {twice[0]}: give each station a file of its own")
    return columns


def _number(line: int, text: str, title: str) -> float:
    """Not a number, if the cell holds none."""
    plain = text.replace("\N{MINUS SIGN}", "-")
    if _GROUPED.fullmatch(plain):
        raise SettingError(f"line {line}: the comma in {text} could mark thousands or decimals: use a point")
    if grouped := _IN_THOUSANDS.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        if heading(text) in _MISSING:
            return math.nan
        raise SettingError(f"line {line}: {text!r:.40} under {title!r:.40} is no number") from None
