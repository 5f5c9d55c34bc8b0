"""The quality bench's report and plots."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stapes.lab.bench_run import BenchRun
from stapes.lab.quality.results import Results
from stapes.lab.quality.twostage_filters import filter_pictures
from stapes.lab.reporting.bootstrap import CONFIDENCE, RESAMPLES
from stapes.lab.reporting.gallery import after_each_codec
from stapes.lab.reporting.html import ReportFigure, ReportSection, figure_text, write_report
from stapes.lab.reporting.plots import rate_plot, time_plot
from stapes.lab.reporting.tables import Row, slug
from stapes.util.atomic_write import replacing

_METHOD = (
    "Each clip is decoded from a real packet, whose every byte counts in the bitrate, and compared with the "
    "original at the original's sample rate. PSNR is the original's squared range over the mean squared "
    "error. SSIM uses windows of 7 samples, on the scale where the original spans 0 to 1. PESQ is wide-band "
    "PESQ at 16 kHz. It was made for speech, and refuses a clip in which it finds nothing like it.",
    "Figures are means over the clips; for PESQ, over those that it accepts. The dashed line is what a codec "
    f"would score by delivering silence. Bars and brackets are {CONFIDENCE:.0%} intervals from {RESAMPLES:,} "
    "resamples of the clips. To compare two codecs, read the paired difference: it shows a lead only where "
    "its interval leaves out 0.",
)
_MEASURES = {"psnr": ("PSNR (dB)", ".2f"), "ssim": ("SSIM", ".3f"), "pesq": ("PESQ", ".2f")}


def write_quality_report(results: Results, run: BenchRun) -> None:
    sections = [ReportSection("Method", _METHOD)]
    for (group, clips), silence in zip(results.groups.items(), run.controls, strict=True):
        rows = [row for row in run.rows if row["group"] == group]
        pictures = [
            *_plots(run.out, rows, silence),
            ReportFigure(time_plot(rows, group), "The median over the clips, on one core"),
        ]
        gallery = after_each_codec(clips[0], results.trials, results.cache)
        about = [f"The clip is {clips[0].path.name}."]
        sections += [
            ReportSection(group, [f"{len(clips):,} clips."], pictures, [_line(row) for row in rows]),
            ReportSection("Before and after each codec", about, gallery, level=3, small_pictures=True),
        ]
    if filters := filter_pictures(results.trials):
        about = ["The strongest filters of each layer of the twostage encoder, as means over their inputs."]
        sections.append(ReportSection("Learned filters", about, filters, small_pictures=True))
    if remarks := run.remarks:
        sections.append(ReportSection("Remarks", remarks))
    write_report(run.out / "report.html", "Sound quality against bitrate", sections)


def _plots(out: Path, rows: Sequence[Row], silence: Row) -> Iterator[ReportFigure]:
    for column, (label, _) in _MEASURES.items():
        if known := [row for row in rows if column in row]:
            levels = {"silence": silence[column]} if column in silence else {}
            plot = rate_plot(known, column, label, silence["group"], levels)
            with replacing(out / "plots" / f"{slug(silence['group'])}-{column}.png") as file:
                file.write(plot)
            yield ReportFigure(plot, f"{label} against bitrate")


def _line(row: Row) -> dict[str, str]:
    line = {"Codec": row["description"], "Bit/s": figure_text(row, "bitrate", ",.0f")}
    line |= {label: figure_text(row, column, form, True) for column, (label, form) in _MEASURES.items()}
    line["Refused by PESQ"] = str(row["pesq_refused"])
    if "reference" in row:
        for column, (label, form) in _MEASURES.items():
            difference = figure_text(row, f"{column}_difference", f"+{form}", True)
            line[f"{label} less that of {row['reference']}"] = difference
    return line
