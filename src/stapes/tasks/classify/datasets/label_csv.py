"""A CSV of files and labels, as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from stapes.errors import SettingError
from stapes.signal.reading.folders import opened

MAX_SHEET_BYTES = 64 << 20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # Rows; a title and notes may stand above the header.

# Headings without case, spaces or punctuation. A role's own name beats its other headings.
_HEADINGS = {
    "file": {"filename", "path", "filepath", "fname", "audio", "audiofile", "slicefilename"},
    "label": {"category", "class", "classname"},
    "recording": {"recordingid", "srcfile", "fsid"},
    "fold": set[str](),
    "group": set[str](),
}
_TIME_HEADING = re.compile(r"(start|end|onset|offset)(time)?(s|ms|secs?|seconds)?")


@dataclass(frozen=True)
class Line:
    number: int
    file: str = ""
    label: str = ""
    recording: str = ""
    fold: str = ""
    group: str = ""


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text)).split())


def read_sheet(path: Path, suffixes: Collection[str]) -> list[Line]:
    """The rows under the header. With no header, a row is a file with one of `suffixes`, and its label."""
    text = _text(path)
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t"
        )
        try:
            rows = [
                (reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])
            ]
        except csv.Error as error:
            raise SettingError(f"{path}, line {reader.line_num}: {error}") from error
        for at, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
            if columns := _columns(path, cells):
                return [_line(path, *row, columns, len(cells)) for row in rows[at + 1 :] if row[1] != cells]
        if rows and all(
            len(cells) > 1 and not any(cells[2:]) and PurePath(cells[0]).suffix.lower() in suffixes
            for _, cells in rows
        ):
            return [_line(path, *row, {"file": 0, "label": 1}, 2) for row in rows]
    raise SettingError(f"{path}: no header names the columns: head one 'file' and another 'label'")


def _text(path: Path) -> str:
    with opened(path, SettingError) as file:
        data = file.read(MAX_SHEET_BYTES + 1)
    if len(data) > MAX_SHEET_BYTES:
        raise SettingError(f"{path}: a CSV of labels may hold up to {MAX_SHEET_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{path}: it is not UTF-8 text: save the sheet as 'CSV UTF-8'") from None


def _columns(path: Path, cells: Sequence[str]) -> dict[str, int]:
    """Each role's column, if this row is the header."""
    headings = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
    found = {
        role: [at for at, heading in enumerate(headings) if heading == role]
        or [at for at, heading in enumerate(headings) if heading in others]
        for role, others in _HEADINGS.items()
    }
    if not (found["file"] and found["label"]):
        return {}
    for role, columns in found.items():
        if len(columns) > 1:
            names = " and ".join(repr(cells[at]) for at in columns)
            raise SettingError(f"{path}: {names} could each hold the {role}: head just one column {role!r}")
    # UrbanSound8K's times say where a slice came from; anyone else's would select a part of the file.
    times = {time[1] for heading in headings if (time := _TIME_HEADING.fullmatch(heading))}
    if ({"start", "end"} <= times or {"onset", "offset"} <= times) and "fsid" not in headings:
        raise SettingError(
            f"{path}: a label stands for a whole file, and this sheet has times: cut the files, "
            "or remove those columns"
        )
    return {role: columns[0] for role, columns in found.items() if columns}


def _line(path: Path, number: int, cells: Sequence[str], columns: dict[str, int], width: int) -> Line:
    if any(cells[width:]):
        raise SettingError(
            f"{path}, line {number}: more cells than the header has: quote those that hold a separator"
        )
    values = {role: cells[at] for role, at in columns.items() if at < len(cells)}
    return Line(number, **{role: text if role == "file" else tidy(text) for role, text in values.items()})
