"""Result rows as CSV files, and users' names as parts of file names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stapes.lab.harness.cache_keys import key_of
from stapes.util.atomic_write import replacing
from stapes.util.csv_escape import cell, csv_lines

Row = Mapping[str, Any]
"""Text and numbers by column. A column that is absent or None is left empty."""


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row], header: bool = True) -> None:
    lines: list[Sequence[object]] = [columns] if header else []
    for row in rows:
        lines.append([cell(value) if isinstance(value, str) else value for value in map(row.get, columns)])
    with replacing(path) as file:
        file.write(csv_lines(lines).encode(errors="backslashreplace"))


def slug(name: str) -> str:
    """A name that is safe in a path. One that had to change gains a key, so that two never meet."""
    safe = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:60]
    return safe if safe == name else f"{safe}-{key_of(name)[:6]}"
