"""The plots that every bench draws, as PNG bytes. Text in them is never read as mathematics."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from stapes.codecs.registry import spec_options, split_spec
from stapes.lab.reporting.tables import Row

# Okabe and Ito's colours, which colour-blind readers can tell apart. A codec looks the same in every plot.
_STYLES = {
    "digest": ("#D55E00", "o"),
    "mel": ("#E69F00", "s"),
    "tags": ("#332288", "h"),
    "raw": ("#000000", "*"),
    "opus": ("#0072B2", "^"),
    "aac": ("#56B4E9", "v"),
    "vvc": ("#009E73", "D"),
    "hevc": ("#7A9A01", "d"),
    "fcm": ("#CC79A7", "P"),
    "twostage": ("#B2182B", "p"),
}
_SPARE_STYLES = [
    ("#6A3D9A", "X"),
    ("#8C564B", "h"),
    ("#E7298A", "<"),
    ("#1B5E63", ">"),
    ("#666666", "x"),
    ("#A6761D", "+"),
]
_NARROW_LABEL_LETTERS = 18
_TITLE_LETTERS = 48  # Matplotlib's own wrapping reads dollar signs whatever the settings say.
_SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches. Call `png` inside the block."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def png(figure: Figure, dpi: int = 150) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def rate_plot(
    rows: Sequence[Row], column: str, label: str, title: str, levels: Mapping[str, float] | None = None
) -> bytes:
    """`column` against `bitrate`, a line for each `codec` name, with bars from `column_low` to `column_high`.

    `levels` are named horizontal lines, for controls.
    """
    with drawing(6.4, 4.8) as figure:
        axes = figure.subplots()
        handles: dict[str, Any] = {}
        for name, (colour, marker) in _styles(rows).items():
            points = sorted((row for row in rows if _name(row) == name), key=lambda row: row["bitrate"])
            rates, values = [row["bitrate"] for row in points], [row[column] for row in points]
            lows, highs = (
                [row.get(f"{column}_{end}", row[column]) for row in points] for end in ("low", "high")
            )
            axes.vlines(rates, lows, highs, colour, linewidth=1.5, alpha=0.45)
            size = 11 if marker == "*" else 6.5
            remark = points[0].get("description", "").partition(" ")[2]  # Such as FCM's inner codec.
            (handles[f"{name} {remark}".rstrip()],) = axes.plot(
                rates, values, color=colour, marker=marker, markersize=size
            )
        for index, (name, level) in enumerate((levels or {}).items()):
            dashes = ("--", "-.", ":")[index % 3]
            handles[name] = axes.axhline(level, color="0.45", linestyle=dashes, linewidth=1, zorder=1)
        axes.set(xscale="log", xlabel="Bitrate (bit/s)", ylabel=label)
        axes.set_xlim(min(row["bitrate"] for row in rows) / 4, max(row["bitrate"] for row in rows) * 4)
        axes.set_title(fill(title, _TITLE_LETTERS))
        axes.xaxis.set_major_locator(LogLocator(numticks=12))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        columns = 3 if max(map(len, handles)) <= _NARROW_LABEL_LETTERS else 2
        figure.legend(
            handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=10
        )
        return png(figure)


def time_plot(rows: Sequence[Row], title: str) -> bytes:
    """Each `codec`'s `encode_ms`."""
    by_codec = {row["codec"]: row for row in rows}
    styles = _styles(rows)
    with drawing(6.4, 1.2 + 0.28 * len(by_codec)) as figure:
        axes = figure.subplots()
        times = [max(row["encode_ms"], 0.01) for row in by_codec.values()]
        bars = axes.barh(range(len(times)), times, color=[styles[_name(row)][0] for row in by_codec.values()])
        axes.bar_label(bars, [f"{ms:,.0f}" if ms >= 10 else f"{ms:.2g}" for ms in times], padding=3)
        axes.set_yticks(range(len(times)), list(by_codec))
        axes.set(xscale="log", xlabel="CPU time to encode a clip (ms)", ylim=(len(times) - 0.4, -0.6))
        axes.set_xlim(min(times) / 3, max(times) * 4)
        axes.set_title(fill(title, _TITLE_LETTERS))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        return png(figure)


def _name(row: Row) -> str:
    """Settings with other options get a line of their own."""
    return "+".join([split_spec(row["codec"])[0], *sorted(spec_options(row["codec"]))])


def _styles(rows: Sequence[Row]) -> dict[str, tuple[str, str]]:
    names = dict.fromkeys(map(_name, rows))
    others = [name for name in names if name not in _STYLES]
    return {
        name: _STYLES.get(name) or _SPARE_STYLES[others.index(name) % len(_SPARE_STYLES)] for name in names
    }
