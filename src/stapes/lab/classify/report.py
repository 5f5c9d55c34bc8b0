"""The classification bench's report and plots."""

from collections.abc import Sequence
from pathlib import Path

from stapes.lab.classify.dataset import Dataset
from stapes.lab.classify.results import MEASURES, ClassificationTrial
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.reporting.bootstrap import CONFIDENCE, RESAMPLES
from stapes.lab.reporting.gallery import after_each_codec
from stapes.lab.reporting.html import ReportFigure, ReportSection, figure_text, write_report
from stapes.lab.reporting.plots import rate_plot, time_plot
from stapes.lab.reporting.tables import Row, slug
from stapes.tasks.classify.confusion import confusion_counts, confusion_picture
from stapes.util.atomic_write import replacing

_METHOD = (
    "Each test fold is named by a network that learned the other folds after the same codec. It hears only "
    "what was decoded from real packets, whose every byte counts in the bitrate. Rows that learned from the "
    "same codings share one network a fold. Every codec gets the same number of training steps, and the last "
    "weights are used: nothing is chosen on the test fold.",
    "Figures are means over the test folds, ± their standard deviation. Precision, recall and F1 are means "
    f"over the classes. Bars and brackets are {CONFIDENCE:.0%} intervals from {RESAMPLES:,} resamples of the "
    "recordings. To compare two codecs, read the paired difference: it shows a lead only where its interval "
    "leaves out 0.",
)
_PERCENT_COLUMNS = ("accuracy", "accuracy_low", "accuracy_high")


def write_classification_report(
    out: Path,
    dataset: Dataset,
    trials: Sequence[ClassificationTrial],
    rows: Sequence[Row],
    remarks: Sequence[str],
    cache: PacketCache,
) -> None:
    first, sections = rows[0], [ReportSection("Method", _METHOD)]
    answers = f"{len(dataset.labels)} {'groups' if first['derived'] else 'classes'}"
    counts = (
        f"{len(dataset.classes):,} test clips of {answers}. Test folds: "
        f"{', '.join(dataset.fold_names)}. Naming the commonest class every time would be right for "
        f"{first['majority']:.1%}. Preset {first['preset']}, seed {first['seed']}."
    )
    if first["derived"]:
        counts += " The networks learned the classes in the groups, whose probabilities are added."
    networks = list(dict.fromkeys(row["network"] for row in rows))
    plots = []
    for network in networks:
        percents = [
            {**row, **{column: 100 * row[column] for column in _PERCENT_COLUMNS}}
            for row in rows
            if row["network"] == network
        ]
        plot = rate_plot(percents, "accuracy", "Accuracy (%)", f"{dataset.name}: {answers}")
        name = slug(dataset.name) if len(networks) == 1 else f"{slug(dataset.name)}-{slug(network)}"
        with replacing(out / "plots" / f"{name}-accuracy.png") as file:
            file.write(plot)
        plots.append(ReportFigure(plot, f"Accuracy against bitrate: {network}"))
    table = [_line(row, max(rows, key=len), dataset) for row in rows]
    times = ReportFigure(time_plot(rows, dataset.name), "The median over the clips, on one core")
    gallery = after_each_codec(dataset.clips[0], dict.fromkeys(trial.candidate for trial in trials), cache)
    about = [f"The clip is from {dataset.clips[0].path.name}."]
    sections += [
        ReportSection(dataset.name, [counts], plots, table),
        ReportSection("Confusion", pictures=[_confusion(dataset, trial) for trial in trials], level=3),
        ReportSection("Encode time", pictures=[times], level=3),
        ReportSection("After each codec", about, gallery, level=3, small_pictures=True),
    ]
    if remarks:
        sections.append(ReportSection("Remarks", remarks))
    write_report(out / "report.html", "Naming sounds against bitrate", sections)


def _confusion(dataset: Dataset, trial: ClassificationTrial) -> ReportFigure:
    counts = confusion_counts(dataset.classes, trial.named, len(dataset.labels))
    picture = confusion_picture(counts, dataset.labels, trial.candidate.typed)
    return ReportFigure(picture, f"{trial.network}: {trial.candidate.description}")


def measure_text(row: Row, measure: str) -> str:
    spread = row[f"{measure}_sd"]
    return f"{row[measure]:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")


def _line(row: Row, fullest: Row, dataset: Dataset) -> dict[str, str]:
    """Every line has the headings of the `fullest` row."""
    line = {"Network": row["network"], "Codec": row["description"], "Learned from": row["learned_from"]}
    line["Bit/s"] = figure_text(row, "bitrate", ",.0f")
    line |= {name.capitalize(): measure_text(row, name) for name in MEASURES}
    if row["folds"] == 1:
        line["Accuracy"] = figure_text(row, "accuracy", ".1%", True)
    if "reference" in fullest:
        line[f"Accuracy less that of {fullest['reference']}"] = figure_text(
            row, "accuracy_difference", "+.1%", True
        )
    if "accuracy_tuned_fold" in row:
        line["Fold tuned on"] = figure_text(row, "accuracy_tuned_fold", ".1%")
        line["Other folds"] = figure_text(row, "accuracy_other_folds", ".1%")
    return line | {f"Right {name}": figure_text(row, f"accuracy_{name}", ".1%") for name in dataset.groupings}
