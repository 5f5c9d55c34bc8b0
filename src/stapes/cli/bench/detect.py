"""`stapes bench detect`."""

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
from stapes.cli.common.options import Channel
from stapes.cli.common.output import complain
from stapes.cli.common.training_options import DeviceOption, PresetOption, SeedOption, training_for
from stapes.util.extras import require_extra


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
    channel: Channel = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a fault detector through each codec, and report its accuracy against the bitrate."""
    require_extra("lab", "stapes bench")
    from stapes.lab.detect.bench import bench_detect
    from stapes.lab.harness.runner import on_cluster
    from stapes.lab.reporting.html import figure_text
    from stapes.tasks.detect.base import DEFAULT_DETECTOR

    with on_cluster(scheduler):
        run = bench_detect(
            folders,
            codecs,
            out,
            detectors=detectors or [DEFAULT_DETECTOR],
            weights=weights or [],
            reference=reference,
            training=training_for(out, preset, device, seed),
            channel=channel,
            jobs=jobs,
            tell=complain,
        )
    names = ("dataset", "detector", "codec")
    forms = {"bytes": ".0f", "bitrate": ".0f", "auc": ".3f", "pauc": ".3f", "f1": ".3f"}
    lines = [
        [*(row[name] for name in names), *(figure_text(row, column, form) for column, form in forms.items())]
        for row in run.rows
    ]
    finish(run, out, [[*names, *forms], *lines], len(names))
