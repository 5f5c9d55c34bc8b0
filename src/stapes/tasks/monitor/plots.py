"""A picture of a machine's life: the trend in dB, the severity, and what people were told."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from stapes.tasks.monitor.readings import Reading
from stapes.util.atomic_write import replacing
from stapes.util.units import DAY, HOUR, MINUTE

_COLOURS = {
    "learning": "#1b7f5c",
    "stopped": "#777777",
    "notice": "#5b8fc7",
    "warning": "#f0a020",
    "danger": "#c8372d",
}
_CALLS = ("alarm", "escalated")
_MOST_LABELS = 5
_MOST_VECTOR_POINTS = 20_000


def draw_life(path: Path, times: Sequence[float], readings: Sequence[Reading], title: str) -> None:
    """There must be a reading."""
    from matplotlib.figure import Figure

    elapsed = np.array(times) - min(times)
    units = {"Days": DAY, "Hours": HOUR, "Minutes": MINUTE}
    name, unit = next(((n, u) for n, u in units.items() if elapsed.max() >= 3 * u), ("Seconds", 1))
    at = elapsed / unit
    ends = np.append(at[1:], at[-1] + (at[-1] - at[0]) / len(at))
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.subplots()
    trends = np.array([reading.trend for reading in readings], float)
    axes.plot(at, trends, ".", ms=3, color="0.15", rasterized=len(at) > _MOST_VECTOR_POINTS)

    stretches: dict[str, list[tuple[float, float]]] = {}
    for kind, run in groupby(range(len(at)), key=lambda index: _kind(readings[index])):
        indices = list(run)
        stretches.setdefault(kind, []).append((at[indices[0]], ends[indices[-1]] - at[indices[0]]))
    for kind, colour in _COLOURS.items():
        if kind in stretches:
            across = axes.get_xaxis_transform()
            axes.broken_barh(
                stretches[kind], (0, 1), label=kind, color=colour, alpha=0.25, lw=0, transform=across
            )

    calls = [
        (at[i], event) for i, each in enumerate(readings) for event in each.events if event.kind in _CALLS
    ]
    for row, (time, event) in enumerate(calls[-_MOST_LABELS:][::-1]):
        assert event.alarm is not None
        is_late = time > at.max() / 2
        axes.axvline(time, color=_COLOURS[event.alarm.severity], lw=1.2)
        axes.annotate(
            textwrap.fill(f"{event.alarm.severity.capitalize()}: {event.text}", 62, max_lines=3),
            (time, 0.96 - 0.19 * row),
            xycoords=("data", "axes fraction"),
            xytext=(-6 if is_late else 6, 0),
            textcoords="offset points",
            ha="right" if is_late else "left",
            va="top",
            fontsize="small",
            bbox={"facecolor": "white", "edgecolor": _COLOURS[event.alarm.severity], "alpha": 0.9},
        )
    # A name is shown in ASCII, which every font has.
    axes.set_title(ascii(title[-90:])[1:-1], parse_math=False)
    axes.set(xlabel=f"{name} from the first clip", ylabel="Trend (dB beyond the first baseline)")
    axes.margins(x=0.01)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)


def _kind(reading: Reading) -> str:
    return {"learning": "learning", "silent": "stopped"}.get(reading.verdict, reading.severity)
