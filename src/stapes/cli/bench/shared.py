"""The options and the printed table that every bench shares."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stapes.cli.common.output import note, printable

if TYPE_CHECKING:
    from stapes.lab.bench_run import BenchRun

CodecSpecs = Annotated[
    list[str], typer.Option("--codec", metavar="NAME[:value]", help="A codec to compare. Repeat it.")
]
OutFolder = Annotated[
    Path, typer.Option("-o", "--out", metavar="OUT", help="The folder for the results and their cache.")
]
WeightsFiles = Annotated[
    list[Path] | None,
    typer.Option("--weights", metavar="FILE", help="A learned codec's weights. Repeat it for another codec."),
]
Reference = Annotated[
    str | None,
    typer.Option(
        "--reference",
        metavar="NAME[:value]",
        help="The codec that the others are compared with: digest:51 if present, else the first.",
    ),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", min=1, help="Workers at once; by default one a core.")
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."),
]


def finish(run: "BenchRun", out: Path, table: Sequence[Sequence[str]], text_columns: int) -> None:
    if run.rows:
        print_table(table, text_columns)
        note(f"The report is {out / 'report.html'}")
    if run.problems:
        raise typer.Exit(1)


def print_table(lines: Sequence[Sequence[str]], text_columns: int) -> None:
    """The first columns are set to the left, and the numbers after them to the right."""
    fields = [[printable(text) for text in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*fields, strict=True)]
    for line in fields:
        sides = "<" * text_columns + ">" * (len(line) - text_columns)
        print(
            "  ".join(f"{text:{side}{width}}" for text, side, width in zip(line, sides, widths, strict=True))
        )
