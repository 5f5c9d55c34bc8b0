"""Runs a monitor over each life and story, through each codec."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from stapes.errors import ModelError
from stapes.lab.bench_run import BenchRun
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.runner import Failure, run_jobs
from stapes.lab.lives.cases import Life, StoryMachine, find_sources
from stapes.lab.lives.measures import Outcome, summary
from stapes.lab.reporting.tables import Row, write_csv
from stapes.tasks.diagnose import Machine
from stapes.tasks.monitor import Clip, Monitor

_CASE_COLUMNS = ["codec", *(field.name for field in fields(Outcome)), "bytes_a_clip"]


def bench_lives(
    folders: Sequence[Path],
    codecs: Sequence[str],
    out: Path,
    *,
    speech: Path | None = None,
    machine: Machine | None = None,
    weights: Sequence[Path] = (),
    seed: int = 0,
    jobs: int | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> BenchRun:
    """Writes `results.csv`, with a row a codec, and `cases.csv`, with a row for each life and story."""
    run = BenchRun(codecs, out, weights, reference=None, channel=None, jobs=jobs, tell=tell)
    tested = run.candidates
    sources = find_sources(folders, speech)
    if speech is None and any(isinstance(source, StoryMachine) for source in sources):
        run.notice("the stories with talk are left out: give --speech FOLDER")
    work = {(c, s): partial(_watched, s, c, machine, seed) for c in tested for s in sources}
    results = run_jobs(work, "Watching", jobs)
    case_rows: list[Row] = []
    for codec in tested:
        outcomes: list[Outcome] = []
        for source in sources:
            if isinstance(result := results[codec, source], Failure):
                run.fail(f"{source.name} through {codec.description}: {result.message}")
                continue
            outcomes += [outcome for outcome, _ in result]
            case_rows += [
                {"codec": codec.description, **asdict(o), "bytes_a_clip": size} for o, size in result
            ]
        if outcomes:
            run.rows.append({"codec": codec.description, **summary(outcomes)})
    if run.rows:
        write_csv(out / "results.csv", list(run.rows[0]), run.rows)
        write_csv(out / "cases.csv", _CASE_COLUMNS, case_rows)
    return run


def _watched(
    source: Life | StoryMachine, tested: CodecUnderTest, machine: Machine | None, seed: int
) -> list[tuple[Outcome, float]]:
    """Each case's outcome, and its packets' mean size."""
    outcomes = []
    for case in source.cases(tested.codec, machine, seed):
        monitor = Monitor(machine=case.machine, weights=tested.codec.weights)
        readings = monitor.feed(Clip(packet, at * case.every) for at, packet in enumerate(case.packets))
        if refused := next((reading for reading in readings if reading.verdict == "refused"), None):
            raise ModelError(f"a clip was refused: {refused.reason}")
        if all(reading.score is None for reading in readings):
            raise ModelError(
                f"its {len(readings)} clips are too few, or too quiet, to learn from and be judged"
            )
        outcome = Outcome.of(
            case, [each.severity for each in readings], [each.diagnosis for each in readings]
        )
        outcomes.append((outcome, round(sum(map(len, case.packets)) / len(readings), 1)))
    return outcomes
