"""The classification bench's report and plots."""

from collections.abc import Sequence
from pathlib import Path

from stapes.files import replacing
from stapes.lab.bootstrap import CONFIDENCE, RESAMPLES
from stapes.lab.classify.dataset import Dataset
from stapes.lab.classify.results import MEASURES, Trial
from stapes.lab.gallery import after_each_codec
from stapes.lab.packets import PacketCache
from stapes.lab.plots import rate_plot, time_plot
from stapes.lab.report import Picture, Section, figure_text, write_report
from stapes.lab.tables import Row, slug
from stapes.tasks.classify.confusion import confusion_counts, confusion_picture

_METHOD = (
    "Each fold is named by a network that learned the other folds after the same codec. It hears only what "
    "was decoded from real packets, whose every byte counts in the bitrate. One network a fold serves all "
    "mel rows. Every codec gets the same number of training steps, and the last weights are used: nothing "
    "is chosen on the test fold.",
    "Figures are means over the folds, ± their standard deviation. Precision, recall and F1 are means over "
    f"the classes. Bars and brackets are {CONFIDENCE:.0%} intervals from {RESAMPLES:,} resamples of the "
    "clips. To compare two codecs, read the paired difference: it shows a lead only where its interval "
    "leaves out 0.",
)
_PERCENT_COLUMNS = ("accuracy", "accuracy_low", "accuracy_high")


def write_classification_report(
    out: Path,
    dataset: Dataset,
    trials: Sequence[Trial],
    rows: Sequence[Row],
    remarks: Sequence[str],
    cache: PacketCache,
) -> None:
    sections = [Section("Method", _METHOD)]
    if rows:
        counts = (
            f"{len(dataset.classes):,} clips of {len(dataset.labels)} classes in {rows[0]['folds']} folds. "
            f"Network {rows[0]['network']}, preset {rows[0]['preset']}, seed {rows[0]['seed']}."
        )
        percents = [{**row, **{column: 100 * row[column] for column in _PERCENT_COLUMNS}} for row in rows]
        plot = rate_plot(
            percents, "accuracy", "Accuracy (%)", f"{dataset.name}: {len(dataset.labels)} classes"
        )
        with replacing(out / "plots" / f"{slug(dataset.name)}-accuracy.png") as file:
            file.write(plot)
        table = [_line(row, dataset) for row in rows]
        times = Picture(time_plot(rows, dataset.name), "The median over the clips, on one core")
        gallery = after_each_codec(dataset.recordings[0], [trial.pathway for trial in trials], cache)
        about = [f"The clip is {dataset.recordings[0].path.name}."]
        sections += [
            Section(dataset.name, [counts], [Picture(plot, "Accuracy against bitrate")], table),
            Section("Confusion", pictures=[_confusion(dataset, trial) for trial in trials], level=3),
            Section("Encode time", pictures=[times], level=3),
            Section("After each codec", about, gallery, level=3, small_pictures=True),
        ]
    if remarks:
        sections.append(Section("Remarks", remarks))
    write_report(out / "report.html", "Naming sounds against bitrate", sections)


def _confusion(dataset: Dataset, trial: Trial) -> Picture:
    counts = confusion_counts(dataset.classes, trial.named, len(dataset.labels))
    return Picture(confusion_picture(counts, dataset.labels, trial.pathway.typed), trial.pathway.description)


def _line(row: Row, dataset: Dataset) -> dict[str, str]:
    line = {"Codec": row["description"], "Bit/s": figure_text(row, "bitrate", ",.0f")}
    line |= {name.capitalize(): f"{row[name]:.1%} ± {100 * row[f'{name}_sd']:.1f}" for name in MEASURES}
    if "reference" in row:
        line[f"Accuracy less that of {row['reference']}"] = figure_text(
            row, "accuracy_difference", "+.1%", True
        )
    if "accuracy_tuned_fold" in row:
        line["Fold tuned on"] = figure_text(row, "accuracy_tuned_fold", ".1%")
        line["Other folds"] = figure_text(row, "accuracy_other_folds", ".1%")
    return line | {f"Right {name}": figure_text(row, f"accuracy_{name}", ".1%") for name in dataset.groupings}
