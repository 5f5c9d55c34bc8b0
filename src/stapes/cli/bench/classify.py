"""`stapes bench classify`."""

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
from stapes.cli.common.options import Channel, TaggerName
from stapes.cli.common.output import complain
from stapes.cli.common.training_options import (
    DeviceOption,
    LabelledArgument,
    PresetOption,
    SeedOption,
    training_for,
)
from stapes.util.extras import require_extra


def classify(
    labelled: LabelledArgument,
    codecs: CodecSpecs,
    out: OutFolder,
    networks: Annotated[
        list[str] | None,
        typer.Option("--network", metavar="NAME", help="A network, as for stapes train. Repeat it."),
    ] = None,
    weights: WeightsFiles = None,
    tagger: TaggerName = None,
    reference: Reference = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="GROUPING",
            help="Learn the labels' groups in their place: for ESC-50, pollution or group.",
        ),
    ] = None,
    derived: Annotated[
        bool,
        typer.Option(
            "--derived", help="With --task: learn the classes, and add up each group's probabilities."
        ),
    ] = False,
    test_folds: Annotated[
        list[str] | None,
        typer.Option("--test-fold", metavar="FOLD", help="A fold to score; by default all. Repeat it."),
    ] = None,
    pooled: Annotated[
        bool, typer.Option("--pooled", help="Train one network on all the given settings of a codec.")
    ] = False,
    tuned_on: Annotated[
        str | None,
        typer.Option(metavar="FOLD", help="A fold on which you explored settings, to be reported apart."),
    ] = None,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    channel: Channel = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate classifiers through each codec, and report their accuracy against the bitrate."""
    require_extra("lab", "stapes bench")
    from stapes.lab.classify.bench import bench_classify
    from stapes.lab.classify.report import measure_text
    from stapes.lab.classify.results import MEASURES
    from stapes.lab.harness.runner import on_cluster

    with on_cluster(scheduler):
        run = bench_classify(
            labelled,
            codecs,
            out,
            networks=networks or None,
            weights=weights or [],
            reference=reference,
            task=task,
            derived=derived,
            test_folds=test_folds or [],
            tuned_on=tuned_on,
            pooled=pooled,
            training=training_for(out, preset, device, seed),
            channel=channel,
            jobs=jobs,
            tell=complain,
        )
    lines = [
        [row["network"], row["codec"], f"{row['bitrate']:.0f}", *(measure_text(row, m) for m in MEASURES)]
        for row in run.rows
    ]
    finish(run, out, [["network", "codec", "bitrate", *MEASURES], *lines], 2)
