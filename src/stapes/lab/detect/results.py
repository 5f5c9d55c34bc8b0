"""The rows of a detection bench, and its CSV files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from stapes.lab.detect.datasets import Dataset
from stapes.lab.detect.measures import Measures, Verdicts
from stapes.lab.detect.metrics import harmonic_mean
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import Cost
from stapes.lab.reporting.bootstrap import with_interval
from stapes.lab.reporting.tables import Row, slug, write_csv
from stapes.nn.training import Training


def _with_ends(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


_NAMES = ["dataset", "codec", "detector"]
_MEASURES = [*_with_ends("auc", "pauc", "f1", "dcase_score"), "healthy_flagged", "faulty_flagged"]
_RESULT_COLUMNS = [
    *_NAMES,
    *("bytes", "bitrate", *_MEASURES, *_with_ends("dcase_score_overall"), "reference"),
    *_with_ends("auc_difference", "auc_clipped", "f1_tuned"),
    *(
        "alpha_tuned",
        "threshold",
        "encode_ms",
        "train_clips",
        "healthy_clips",
        "faulty_clips",
        "description",
        "preset",
        "seed",
    ),
]
_SECTION_COLUMNS = [
    *(*_NAMES, "section", "auc", "pauc"),
    *("auc_source", "auc_target", "pauc_source", "pauc_target", "dcase_score"),
]
_SCORE_COLUMNS = [
    *_NAMES,
    "section",
    "domain",
    "file",
    "label",
    "score",
    "anomaly",
    "clipped_score",
    "anomaly_tuned",
]
_OUTPUT_PATTERNS = [
    *(f"plots/*-{column}.png" for column in ("auc", "f1", "f1_tuned")),
    *(f"submission/*/*/**/{kind}_*.csv" for kind in ("anomaly_score", "decision_result")),
]


@dataclass(frozen=True, eq=False)
class DetectionTrial:
    """One dataset through one codec to one detector."""

    dataset: Dataset
    candidate: CodecUnderTest
    detector: str
    cost: Cost
    verdicts: Sequence[Verdicts]
    """One for each of the dataset's sections."""
    measures: Measures

    @property
    def names(self) -> dict[str, str]:
        return {"dataset": self.dataset.name, "codec": self.candidate.typed, "detector": self.detector}


def result_rows(trials: Sequence[DetectionTrial], reference: CodecUnderTest, training: Training) -> list[Row]:
    references = {(trial.dataset, trial.detector): trial for trial in trials if trial.candidate == reference}
    labelled = {trial.dataset for trial in trials if trial.measures.dcase_terms}
    rows: list[Row] = []
    for trial in trials:
        row = trial.names | asdict(trial.cost) | trial.measures.columns
        row |= {"description": trial.candidate.description, "preset": training.preset, "seed": training.seed}
        row["train_clips"] = len({clip for section in trial.dataset.sections for clip in section.train})
        other = references.get((trial.dataset, trial.detector))
        if other and trial.measures.auc is not None and other.measures.auc is not None:
            row["reference"] = reference.typed
            row |= with_interval("auc_difference", trial.measures.auc - other.measures.auc)
        alike = [
            each for each in trials if (each.candidate, each.detector) == (trial.candidate, trial.detector)
        ]
        if trial.dataset in labelled and labelled <= {each.dataset for each in alike}:
            terms = [term for each in alike for term in each.measures.dcase_terms]
            row |= with_interval("dcase_score_overall", harmonic_mean(terms))
        rows.append(row)
    return rows


def remove_earlier_outputs(out: Path) -> None:
    """Plots and submission files of an earlier call would pass for this one's. The cache can remake them."""
    for pattern in _OUTPUT_PATTERNS:
        for path in list(out.glob(pattern)):
            path.unlink()
            with suppress(OSError):  # Stops at the first folder that still holds anything.
                os.removedirs(path.parent)


def write_tables(
    out: Path, trials: Sequence[DetectionTrial], rows: Sequence[Row], controls: Sequence[Row]
) -> None:
    write_csv(out / "results.csv", _RESULT_COLUMNS, rows)
    write_csv(out / "controls.csv", ["dataset", "control", *_MEASURES], controls)
    sections = ({**trial.names, **section} for trial in trials for section in trial.measures.sections)
    write_csv(out / "sections.csv", _SECTION_COLUMNS, sections)
    write_csv(out / "scores.csv", _SCORE_COLUMNS, (row for trial in trials for row in _clip_rows(trial)))
    for trial in trials:
        _write_submission(out / "submission" / slug(trial.candidate.spec.replace(":", "-")), trial)


def _clip_rows(trial: DetectionTrial) -> Iterator[Row]:
    for section, verdicts in zip(trial.dataset.sections, trial.verdicts, strict=True):
        for index, entry in enumerate(section.entries):
            tuned = None if entry.faulty is None else verdicts.tuned
            yield trial.names | {
                "section": entry.section,
                "domain": entry.domain,
                "file": entry.name,
                "label": {True: "anomaly", False: "normal", None: ""}[entry.faulty],
                "score": float(verdicts.score[index]),
                "anomaly": int(verdicts.flagged[index]),
                "clipped_score": tuned and float(tuned.clipped[index]),
                "anomaly_tuned": tuned and int(tuned.decisions[index]),
            }


def _write_submission(folder: Path, trial: DetectionTrial) -> None:
    """The challenge's files, named as in the dataset's own year."""
    parts: dict[str, list[Row]] = {}
    for row in _clip_rows(trial):
        section = row["section"] or "section_00"
        domain = f"{row['domain']}_" if trial.dataset.domains_apart and row["domain"] else ""
        parts.setdefault(section if section.startswith("id_") else f"{section}_{domain}test", []).append(row)
    machine = PurePosixPath(trial.dataset.name)
    for part, rows in parts.items():
        for kind, column in (("anomaly_score", "score"), ("decision_result", "anomaly")):
            path = folder / trial.detector / machine.parent / f"{kind}_{machine.name}_{part}.csv"
            write_csv(path, ["file", column], rows, header=False)
