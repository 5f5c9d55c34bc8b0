"""One self-contained HTML page of sections, each with text, pictures and a table."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from stapes.lab.reporting.tables import Row
from stapes.util.atomic_write import replacing


@dataclass(frozen=True)
class ReportFigure:
    png: bytes
    caption: str

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class ReportSection:
    title: str
    paragraphs: Sequence[str] = ()
    pictures: Sequence[ReportFigure] = ()
    table: Sequence[dict[str, str]] = ()
    """Rows of text by heading."""
    level: int = 2
    small_pictures: bool = False


def figure_text(row: Row, column: str, form: str = ".3f", interval: bool = False) -> str:
    """A row's number for a reader, with the ends that `bootstrap.with_interval` gave it if asked for."""
    if row.get(column) is None:
        return "-"
    if not interval:
        return format(row[column], form)
    return f"{row[column]:{form}} [{row[f'{column}_low']:{form}}, {row[f'{column}_high']:{form}}]"


def write_report(path: Path, title: str, sections: Sequence[ReportSection]) -> None:
    pages = Environment(
        loader=PackageLoader("stapes.lab.reporting", ""), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("report.html").render(title=title, sections=sections)
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
