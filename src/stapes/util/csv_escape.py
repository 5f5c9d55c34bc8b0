"""Text bound for a spreadsheet."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@")


def cell(text: str) -> str:
    """`text` as a CSV field that no spreadsheet takes for a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Text that a user gave must have passed through `cell`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
