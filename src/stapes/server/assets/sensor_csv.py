"""Many sensors from a CSV file as a spreadsheet saves it. Either all are added or none is."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from stapes.errors import SettingError, StapesError
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db.database import Database
from stapes.server.errors import TooLargeError
from stapes.server.lorawan import held_frames
from stapes.util.csv_escape import cell, csv_lines
from stapes.util.sheets import Row, Sheet, decoded, find_sheet, heading, tidy
from stapes.util.units import parse_seconds

MAX_BYTES, MAX_ROWS = 2 << 20, 2_000
EXAMPLE = """name,group,site,line,model,rpm,bearing,dev_eui
Cooling pump 1,Cooling pumps,North plant,Line 2,CP-40,1470,"9,7.94,39.04",
Cooling pump 2,Cooling pumps,North plant,Line 2,CP-40,1470,"9,7.94,39.04",70B3D57ED0061234
"""

# Each setting's headings, without case, spaces or punctuation. The first beats the others.
_HEADINGS = {
    "name": ("name", "sensor", "sensorname", "machine", "machinename", "asset", "assetname"),
    "group_name": ("group", "groupname"),
    "site": ("site", "plant"),
    "line": ("line", "productionline"),
    "machine_model": ("model", "machinemodel"),
    "rpm": ("rpm", "speed", "speedrpm", "shaftspeed", "shaftspeedrpm"),
    "bearing": ("bearing",),
    "vanes": ("vanes", "blades"),
    "teeth": ("teeth", "gearteeth"),
    "task": ("task",),
    "dev_eui": ("deveui", "eui"),
    "fport": ("fport",),
    "interval": ("interval",),
    "baseline_clips": ("baselineclips",),
    "calibration": ("calibration", "calibrationdb"),
    "zone": ("zone", "timezone"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "day_limit": ("daylimit",),
    "night_limit": ("nightlimit",),
}
_DECIMALS = ("rpm", "calibration", "latitude", "longitude", "day_limit", "night_limit")
_NUMBERS = (*_DECIMALS, "vanes", "teeth", "fport", "baseline_clips")
_SHOWN_PROBLEMS = 20


class SheetError(SettingError):
    """What is wrong with a sheet, line by line."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(problems[:_SHOWN_PROBLEMS])
        if more := len(problems) - len(self.problems):
            self.problems.append(f"and {more:,} more")
        super().__init__(f"no sensor was added: {'; '.join(self.problems)}")


class Added(NamedTuple):
    sensor_id: int
    name: str
    token: str


def add_sensors(database: Database, data: bytes, source: str) -> tuple[list[Added], list[str]]:
    """The new sensors, and the headings of the columns that were not used."""
    sheet = _read(data, source)
    added, problems, lines = [], [], dict[str, int]()
    with database.write() as connection:
        for row in sheet.rows:
            try:
                settings = _settings(sheet, row)
                if (first := lines.setdefault(settings["name"].casefold(), row.line)) != row.line:
                    raise SettingError(f"{settings['name']} is on line {first} too")
                sensor = manage.create(connection, kind="sensor", **settings)
            except StapesError as error:
                problems.append(f"line {row.line}: {str(error).removeprefix(f'{source}, line {row.line}: ')}")
            else:
                token = add_token(connection, sensor.name, "sensor", sensor.id)
                added.append(Added(sensor.id, sensor.name, token))
        if problems:
            raise SheetError(problems)
        for each in added:
            held_frames.adopt(connection, each.sensor_id)
    used = sheet.columns.values()
    return added, [text for at, text in enumerate(sheet.header.cells) if text and at not in used]


def tokens_csv(added: Sequence[Added]) -> str:
    return csv_lines([("name", "token"), *((cell(each.name), each.token) for each in added)])


def _read(data: bytes, source: str) -> Sheet:
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"{source}: a CSV of sensors may hold up to {MAX_BYTES >> 20} MiB")
    text = decoded(data, source)
    # A title can be a heading too, and so can a whole header that is split at the wrong separator.
    sheet = find_sheet(text, source, lambda cells: found if len(found := _columns(cells)) > 1 else {})
    if not (sheet := sheet or find_sheet(text, source, _columns)):
        raise SettingError(f"{source}: no header names the columns: head the sensors' names with 'name'")
    if not sheet.rows:
        raise SettingError(f"{source}: there is no sensor under the header")
    if len(sheet.rows) > MAX_ROWS:
        raise TooLargeError(f"{source}: a file may list up to {MAX_ROWS:,} sensors: split it")
    return sheet


def _columns(cells: Sequence[str]) -> dict[str, int]:
    headings = [heading(each) for each in cells]
    found = {
        setting: [at for at, each in enumerate(headings) if each == own]
        or [at for at, each in enumerate(headings) if each in others]
        for setting, (own, *others) in _HEADINGS.items()
    }
    if not found["name"]:
        return {}
    for setting, columns in found.items():
        if len(columns) > 1:
            names, own = " and ".join(repr(cells[at]) for at in columns), _HEADINGS[setting][0]
            raise SettingError(f"{names} could each hold the {own}: head just one column {own!r}")
    return {setting: columns[0] for setting, columns in found.items() if columns}


def _settings(sheet: Sheet, row: Row) -> dict[str, Any]:
    given = {name: text for name, value in sheet.values(row).items() if (text := tidy(value))}
    if "name" not in given:
        raise SettingError("the name is missing")
    if heading(given["name"]) in ("total", "totals", "grandtotal") or given["name"].startswith("```"):
        raise SettingError(f"{given['name']!r} is no sensor's name: delete this row")
    settings: dict[str, Any] = {
        name: _number(name, text) if name in _NUMBERS else text for name, text in given.items()
    }
    if "task" in given:
        settings["task"] = given["task"].lower()
    if "interval" in given:
        settings["interval"] = parse_seconds(given["interval"])
    if re.fullmatch(r"[\d.,]+E\+\d+", given.get("dev_eui", "")):
        raise SettingError("the spreadsheet has made a number of the DevEUI: format its column as text")
    return settings


def _number(name: str, text: str) -> float:
    """With a decimal point or comma, and perhaps a thousands separator or its unit."""
    plain = text.replace("\N{MINUS SIGN}", "-").lower().removesuffix("rpm" if name == "rpm" else "db").strip()
    if parts := re.fullmatch(r"([1-9]\d{0,2})([,. '\u2019])(\d{3})(?:(?!\2)[.,](\d+))?", plain):
        if name in _DECIMALS and parts[2] in ".," and parts[4] is None:
            if name != "rpm":
                return float(plain.replace(",", "."))
            if int(parts[1]) >= 10:  # No shaft is given as 1.47 rpm, but 24.000 may be 24 or 24000.
                raise SettingError(f"the rpm {text} is ambiguous: write it without a thousands separator")
        return float(f"{parts[1]}{parts[3]}.{parts[4] or 0}")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", plain):
        raise SettingError(f"{name.replace('_', ' ')} is a number, not {text!r:.40}")
    return float(plain.replace(",", "."))
