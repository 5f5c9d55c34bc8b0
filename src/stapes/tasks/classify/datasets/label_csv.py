"""A CSV of files and labels, as a spreadsheet saves it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from stapes.errors import SettingError
from stapes.signal.reading.folders import opened
from stapes.util import sheets
from stapes.util.sheets import decoded, find_sheet, splits, tidy

MAX_SHEET_BYTES = 64 << 20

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


def read_sheet(path: Path, suffixes: Collection[str]) -> list[Line]:
    """The rows under the header. With no header, a row is a file with one of `suffixes`, and its label."""
    text = _text(path)
    if sheet := find_sheet(text, str(path), partial(_columns, path)):
        return [_line(row.line, sheet.values(row)) for row in sheet.rows]
    for _, rows in splits(text, str(path)):
        if rows and all(
            len(cells) > 1 and not any(cells[2:]) and PurePath(cells[0]).suffix.lower() in suffixes
            for _, cells in rows
        ):
            return [_line(number, {"file": cells[0], "label": cells[1]}) for number, cells in rows]
    raise SettingError(f"{path}: no header names the columns: head one 'file' and another 'label'")


def _text(path: Path) -> str:
    with opened(path, SettingError) as file:
        data = file.read(MAX_SHEET_BYTES + 1)
    if len(data) > MAX_SHEET_BYTES:
        raise SettingError(f"{path}: a CSV of labels may hold up to {MAX_SHEET_BYTES >> 20} MiB")
    return decoded(data, str(path))


def _columns(path: Path, cells: Sequence[str]) -> dict[str, int]:
    """Each role's column, if this row is the header."""
    headings = [sheets.heading(cell) for cell in cells]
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


def _line(number: int, values: dict[str, str]) -> Line:
    return Line(number, **{role: text if role == "file" else tidy(text) for role, text in values.items()})
