"""What commands print: results on standard output, messages on standard error."""

import csv
import json
import math
import sys
from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal

from stapes.errors import SettingError
from stapes.util.csv_escape import cell

Style = Literal["text", "json", "csv"]


def printable(text: str) -> str:
    """`text` on one line, with control characters and bytes that are not UTF-8 spelled out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    """Print one line of results."""
    print(printable(text))


def note(text: str) -> None:
    """Print one line on standard error."""
    print(printable(text), file=sys.stderr)


def complain(problem: object) -> None:
    note(f"stapes: {problem}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Rows:
    """Prints a row a clip as soon as it is known: as text, as JSON lines or as CSV."""

    def __init__(self, as_json: bool = False, as_csv: bool = False) -> None:
        if as_json and as_csv:
            raise SettingError("give --json or --csv, not both")
        self.style: Style = "json" if as_json else "csv" if as_csv else "text"
        self._columns: list[str] = []

    def write(self, row: Mapping[str, Any], text: str) -> None:
        """`row` is for programs and `text` for people. The first row's keys are the CSV columns."""
        if self.style == "text":
            say(text)
        elif self.style == "json":
            print(json.dumps(_plain(row)))
        else:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            if not self._columns:
                self._columns = list(row)
                writer.writerow(map(_field, self._columns))
            writer.writerow(_field(_plain(row.get(column))) for column in self._columns)


def _plain(value: Any) -> Any:
    """`value` in the types that JSON has. A number that is not finite becomes null."""
    if type(value) in (str, int, bool, NoneType):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _field(value: Any) -> str:
    if value is None:
        return ""
    return cell(printable(value)) if isinstance(value, str) else json.dumps(value)
