"""The detection bench's report and plots."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stapes.lab.detect.controls import ALWAYS_FAULTY
from stapes.lab.detect.results import DetectionTrial
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.reporting.bootstrap import CONFIDENCE, RESAMPLES
from stapes.lab.reporting.gallery import after_each_codec
from stapes.lab.reporting.html import ReportFigure, ReportSection, figure_text, write_report
from stapes.lab.reporting.plots import rate_plot, time_plot
from stapes.lab.reporting.tables import Row, slug
from stapes.util.atomic_write import replacing

_METHOD = (
    "A detector learns each machine's healthy clips after one codec, and scores its test clips after the "
    "same codec. It hears only what was decoded from real packets, whose every byte counts in the bitrate.",
    "AUC is the chance that a faulty clip scores worse than a healthy one: 0.5 is guessing and 1 is perfect. "
    "pAUC is its part at up to 10% false alarms. No clip is judged by a threshold that was chosen on it.",
    f"Bars and brackets are {CONFIDENCE:.0%} intervals from {RESAMPLES:,} resamples of the test clips. To "
    "compare two codecs, read the paired difference: it shows a lead only where its interval leaves out 0.",
)
_TUNED = (
    "The clipped score and the tuned F1 follow the paper: the fusion weight and the threshold are those with "
    "the best F1 on the other half of the labelled test clips."
)


def write_detection_report(
    out: Path,
    trials: Sequence[DetectionTrial],
    rows: Sequence[Row],
    controls: Sequence[Row],
    remarks: Sequence[str],
    cache: PacketCache,
) -> None:
    sections = [ReportSection("Method", _METHOD)]
    overall = {(row["codec"], row["detector"]): row for row in rows if "dcase_score_overall" in row}
    if len({row["dataset"] for row in rows if "dcase_score_overall" in row}) > 1:
        table = [
            {
                "Codec": codec,
                "Detector": detector,
                "DCASE score": figure_text(row, "dcase_score_overall", interval=True),
            }
            for (codec, detector), row in overall.items()
        ]
        sections.append(ReportSection("All machines", table=table))
    for dataset in dict.fromkeys(trial.dataset for trial in trials):
        own_rows, own_controls = (
            [r for r in some if r["dataset"] == dataset.name] for some in (rows, controls)
        )
        sections += _accuracy(out, dataset.name, own_rows, own_controls)
        times = ReportFigure(time_plot(own_rows, dataset.name), "The median over the test clips")
        sections.append(ReportSection("Encode time", pictures=[times], level=3))
        candidates = dict.fromkeys(trial.candidate for trial in trials if trial.dataset is dataset)
        first = dataset.sections[0]
        example = int(first.faulty.argmax())
        pictures = after_each_codec(first.test[example], candidates, cache)
        about = [f"The clip is {first.entries[example].name}."]
        sections.append(ReportSection("After each codec", about, pictures, level=3, small_pictures=True))
    if remarks:
        sections.append(ReportSection("Remarks", remarks))
    write_report(out / "report.html", "Fault detection against bitrate", sections)


def _accuracy(out: Path, name: str, rows: Sequence[Row], controls: Sequence[Row]) -> Iterator[ReportSection]:
    counts = (
        f"{rows[0]['train_clips']:,} training clips; {rows[0]['healthy_clips']:,} healthy and "
        f"{rows[0]['faulty_clips']:,} faulty test clips. Preset {rows[0]['preset']}, seed {rows[0]['seed']}."
    )
    unmeasured = (
        [] if controls else ["Accuracy needs test clips of both labels. The scores are in scores.csv."]
    )
    yield ReportSection(name, [counts, *unmeasured])
    loudness = {row["control"].partition(" (")[0]: row["auc"] for row in controls[:-1]}
    floor = {row["control"]: row["f1"] for row in controls if row["control"] == ALWAYS_FAULTY}
    for detector in dict.fromkeys(row["detector"] for row in rows):
        own = [row for row in rows if row["detector"] == detector]
        pictures = []
        plotted = [
            ("auc", "AUC", loudness),
            ("f1", "F1", floor),
            ("f1_tuned", "F1, tuned with labels", floor),
        ]
        for column, label, levels in (each for each in plotted if all(each[0] in row for row in own)):
            plot = rate_plot(own, column, label, f"{name}: {detector} detector", levels)
            with replacing(out / "plots" / f"{slug(name)}-{detector}-{column}.png") as file:
                file.write(plot)
            pictures.append(ReportFigure(plot, f"{label} against bitrate"))
        rule = [f"Threshold: {own[0]['threshold']}.", *[_TUNED] * ("f1_tuned" in own[0])]
        yield ReportSection(f"The {detector} detector", rule, pictures, [_line(row) for row in own], level=3)
    if controls:
        about = (
            "These need no codec and no detector. Two-sided loudness is a clip's distance from the mean "
            "healthy level. The one-sided direction is chosen with the test labels, which flatters it."
        )
        table = [{"Control": row["control"].partition(" (")[0], **_measures(row)} for row in controls]
        yield ReportSection("Controls", [about], table=table, level=3)


def _line(row: Row) -> dict[str, str]:
    line = {
        "Codec": " ".join([row["codec"], *row["description"].split()[1:]]),
        "Bytes a clip": figure_text(row, "bytes", ",.0f"),
        "Bit/s": figure_text(row, "bitrate", ",.0f"),
        "AUC": "",  # Keeps its place before the columns that qualify it.
    }
    if "reference" in row:
        line[f"AUC less that of {row['reference']}"] = figure_text(row, "auc_difference", "+.3f", True)
    if "auc_clipped" in row:
        line["AUC, clipped score"] = figure_text(row, "auc_clipped", interval=True)
        line["F1, tuned"] = figure_text(row, "f1_tuned", interval=True)
    return line | _measures(row)


def _measures(row: Row) -> dict[str, str]:
    return {
        "AUC": figure_text(row, "auc", interval=True),
        "pAUC": figure_text(row, "pauc", interval=True),
        "F1": figure_text(row, "f1", interval=True),
        "Healthy flagged": figure_text(row, "healthy_flagged", ".0%"),
        "Faulty flagged": figure_text(row, "faulty_flagged", ".0%"),
        "DCASE score": figure_text(row, "dcase_score", interval=True),
    }
