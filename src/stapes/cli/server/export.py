"""`stapes export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.common.overwriting import check_replaceable
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, opened
from stapes.util.atomic_write import replacing


def export(
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Instead of standard output.")
    ] = None,
    sensor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    since: Annotated[
        str,
        typer.Option(metavar="TIME", help="Such as 2026-03-01 or 2026-03-01T14:30+01:00; UTC unless told."),
    ] = "",
    until: Annotated[
        str, typer.Option(metavar="TIME", help="Up to this time, or to the end of this day.")
    ] = "",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Write a server's clips as CSV: a header, then a row a clip."""
    with opened(data, database) as db:
        from stapes.server.fleet.export import csv_of, is_export

        def is_earlier_export(path: Path) -> bool:
            with path.open("rb") as file:
                return is_export(file.read(100))

        pieces = csv_of(db, sensor or (), since, until)
        if out is None or str(out) == "-":
            sys.stdout.buffer.writelines(pieces)
        else:
            check_replaceable(out, "an earlier export", is_earlier_export)
            with replacing(out) as file:
                file.writelines(pieces)
