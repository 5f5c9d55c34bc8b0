"""A table as a spreadsheet saves it in a CSV file: any usual separator, a title above, empty rows within."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stapes.errors import SettingError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # Rows; a title and notes may stand above the header.


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    source: str
    """What messages call the file."""
    delimiter: str
    header: Row
    columns: Mapping[str, int]
    """Each role's column."""
    rows: Sequence[Row]

    def values(self, row: Row) -> dict[str, str]:
        """The row's cell for each role."""
        if any(row.cells[len(self.header.cells) :]):
            raise SettingError(
                f"{self.source}, line {row.line}: more cells than the header has: "
                "quote those that hold a separator"
            )
        return {role: row.cells[at] if at < len(row.cells) else "" for role, at in self.columns.items()}


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text)).split())


def heading(cell: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", cell).casefold()


def decoded(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{source}: it is not UTF-8 text: save the sheet as 'CSV UTF-8'") from None


def splits(text: str, source: str) -> Iterator[tuple[str, list[Row]]]:
    """Each usual separator, with the rows that it gives. Empty rows are left out."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t"
        )
        try:
            rows = [Row(reader.line_num, cells) for row in reader if any(cells := [*map(str.strip, row)])]
        except csv.Error as error:
            raise SettingError(f"{source}, line {reader.line_num}: {error}") from error
        yield delimiter, rows


def find_sheet(
    text: str, source: str, columns_of: Callable[[Sequence[str]], Mapping[str, int]]
) -> Sheet | None:
    """The rows under the first row in which `columns_of` finds columns. A repeated header is left out."""
    for delimiter, rows in splits(text, source):
        for at, header in enumerate(rows[:_HEADER_WITHIN]):
            if columns := columns_of(header.cells):
                below = [row for row in rows[at + 1 :] if row.cells != header.cells]
                return Sheet(source, delimiter, header, columns, below)
    return None
