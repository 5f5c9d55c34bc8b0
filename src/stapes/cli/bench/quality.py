"""`stapes bench quality`."""

from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.bench.shared import (
    CodecSpecs,
    Jobs,
    OutFolder,
    Reference,
    Scheduler,
    WeightsFiles,
    finish,
)
from stapes.cli.common.options import Channel, Classes, Folds
from stapes.cli.common.output import complain
from stapes.util.extras import require_extra


def quality(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="Recordings, at any depth. With --class or --fold, labelled recordings as `stapes train` "
            "takes them; each --class is reported apart.",
        ),
    ],
    codecs: CodecSpecs,
    out: OutFolder,
    classes: Classes = None,
    folds: Folds = None,
    weights: WeightsFiles = None,
    reference: Reference = None,
    channel: Channel = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure the sound that each codec delivers by PSNR, SSIM and PESQ, against the bitrate."""
    require_extra("lab", "stapes bench")
    from stapes.lab.harness.runner import on_cluster
    from stapes.lab.quality.bench import bench_quality
    from stapes.lab.reporting.html import figure_text

    with on_cluster(scheduler):
        run = bench_quality(
            folder,
            codecs,
            out,
            classes=classes or [],
            folds=folds or [],
            weights=weights or [],
            reference=reference,
            channel=channel,
            jobs=jobs,
            tell=complain,
        )
    forms = {"bitrate": ".0f", "psnr": ".2f", "ssim": ".3f", "pesq": ".2f", "pesq_refused": "d"}
    lines = [
        [row["group"], row["codec"], *(figure_text(row, *form) for form in forms.items())] for row in run.rows
    ]
    finish(run, out, [["group", "codec", *forms], *lines], 2)
