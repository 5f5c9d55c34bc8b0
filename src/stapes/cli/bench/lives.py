"""`stapes bench lives`."""

from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.bench.shared import Jobs, OutFolder, Scheduler, WeightsFiles, print_table
from stapes.cli.common.machine_options import BearingOption, Rpm, Teeth, Vanes
from stapes.cli.common.output import complain, note
from stapes.util.extras import require_extra

_HEADINGS = {
    "codec": "Codec",
    "lives": "Lives",
    "warned_while_healthy": "warned while healthy",
    "ended_in_danger": "ended in danger",
    "simulated_stories": "Simulated stories",
    "faults_missed": "faults missed",
    "false_warnings": "false warnings",
}


def lives(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER...", help="Lives with a lives.csv, or machines with train and test folders."
        ),
    ],
    out: OutFolder,
    codecs: Annotated[
        list[str] | None,
        typer.Option(
            "--codec", metavar="NAME[:value]", help="A codec to compare; by default digest:51. Repeat it."
        ),
    ] = None,
    speech: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", exists=True, file_okay=False, help="Recordings of talk, for the stories."
        ),
    ] = None,
    weights: WeightsFiles = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For the stories' noise and talk.")] = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    rpm: Rpm = None,
    bearing: BearingOption = None,
    vanes: Vanes = None,
    teeth: Teeth = None,
) -> None:
    """Watch whole lives and simulated plant stories through each codec, and count the wrong calls."""
    require_extra("lab", "stapes bench")
    from stapes.codecs.registry import DEFAULT_SPEC
    from stapes.lab.harness.runner import on_cluster
    from stapes.lab.lives.bench import bench_lives
    from stapes.tasks.diagnose import Machine

    with on_cluster(scheduler):
        outcome = bench_lives(
            folders,
            codecs or [DEFAULT_SPEC],
            out,
            speech=speech,
            machine=Machine.from_options(rpm, bearing, vanes, teeth),
            weights=weights or [],
            seed=seed,
            jobs=jobs,
            tell=complain,
        )
    if outcome.rows:
        print_table(
            [list(_HEADINGS.values()), *([str(row[key]) for key in _HEADINGS] for row in outcome.rows)], 1
        )
        note(f"Wrote {out / 'results.csv'} and {out / 'cases.csv'}.")
    if outcome.problems:
        raise typer.Exit(1)
