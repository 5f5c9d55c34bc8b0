"""`stapes bench`: compare codecs by what a task makes of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.classify import LabelledArgument, NetworkOption
from stapes.cli.output import complain, note, printable
from stapes.cli.training_options import DeviceOption, PresetOption, SeedOption, training_for
from stapes.extras import require_extra

app = typer.Typer(help="Compare codecs by what a task makes of them.", no_args_is_help=True)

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


@app.command()
def detect(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="FOLDER...", help="Machines with train and test folders, or folders of them."),
    ],
    codecs: CodecSpecs,
    out: OutFolder,
    detectors: Annotated[
        list[str] | None,
        typer.Option("--detector", metavar="NAME", help="nearest (default), paper, paper-top or dcase."),
    ] = None,
    weights: WeightsFiles = None,
    reference: Reference = None,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a fault detector through each codec, and report its accuracy against the bitrate."""
    require_extra("lab", "stapes bench")
    from stapes.lab.detect.bench import bench_detect
    from stapes.lab.report import figure_text
    from stapes.lab.runner import on_cluster
    from stapes.tasks.detect.base import DEFAULT_DETECTOR

    with on_cluster(scheduler):
        outcome = bench_detect(
            folders,
            codecs,
            out,
            detectors=detectors or [DEFAULT_DETECTOR],
            weights=weights or [],
            reference=reference,
            training=training_for(out, preset, device, seed),
            jobs=jobs,
            tell=complain,
        )
    if not outcome.rows:
        raise typer.Exit(1)
    names = ("dataset", "detector", "codec")
    forms = {"bytes": ".0f", "bitrate": ".0f", "auc": ".3f", "pauc": ".3f", "f1": ".3f"}
    lines = [
        [*(row[name] for name in names), *(figure_text(row, column, form) for column, form in forms.items())]
        for row in outcome.rows
    ]
    print_table([[*names, *forms], *lines], len(names))
    note(f"The report is {out / 'report.html'}")
    if outcome.problems:
        raise typer.Exit(1)


@app.command()
def classify(
    labelled: LabelledArgument,
    codecs: CodecSpecs,
    out: OutFolder,
    network: NetworkOption = None,
    weights: WeightsFiles = None,
    reference: Reference = None,
    tuned_on: Annotated[
        str | None,
        typer.Option(metavar="FOLD", help="A fold on which you explored settings, to be reported apart."),
    ] = None,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate a classifier through each codec, and report its accuracy against the bitrate."""
    require_extra("lab", "stapes bench")
    from stapes.lab.classify.bench import bench_classify
    from stapes.lab.classify.results import MEASURES
    from stapes.lab.runner import on_cluster
    from stapes.tasks.classify.networks import DEFAULT_NETWORK

    with on_cluster(scheduler):
        outcome = bench_classify(
            labelled,
            codecs,
            out,
            network=network or DEFAULT_NETWORK,
            weights=weights or [],
            reference=reference,
            tuned_on=tuned_on,
            training=training_for(out, preset, device, seed),
            jobs=jobs,
            tell=complain,
        )
    if not outcome.rows:
        raise typer.Exit(1)
    lines = [
        [row["codec"], f"{row['bitrate']:.0f}", *(f"{row[m]:.3f} ± {row[f'{m}_sd']:.3f}" for m in MEASURES)]
        for row in outcome.rows
    ]
    print_table([["codec", "bitrate", *MEASURES], *lines], 1)
    note(f"The report is {out / 'report.html'}")
    if outcome.problems:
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
