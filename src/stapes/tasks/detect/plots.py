"""A picture of a run of verdicts: every score, and what changed in the worst clip."""

import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from stapes.errors import SettingError
from stapes.signal.rungs import Lines
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.nearest.detector import NearestDetector
from stapes.tasks.detect.nearest.explanation import nearest_clips, nearest_lines
from stapes.tasks.detect.nearest.views import LinesView, SpectrumView
from stapes.tasks.detect.verdict import Verdict
from stapes.util.atomic_write import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SUFFIXES = (".png", ".svg", ".pdf")
_COLOURS = {"healthy": "#1b7f5c", "anomaly": "#c8372d", "silent": "#777777"}
_MARKERS = {"healthy": "o", "anomaly": "^", "silent": "x"}
_TITLES = {
    "steady": "Steady sound",
    "transient": "Clicks (the loudest moments)",
    "tones": "Tones",
    "impacts": "Impact rates",
}


class Chart:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._points: list[tuple[str, float, float]] = []
        self._worst: tuple[str, Verdict] | None = None

    @staticmethod
    def check_suffix(path: Path) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise SettingError(f"a plot's name must end in {', '.join(_SUFFIXES)}, and {path} does not")

    def add(self, name: str, verdict: Verdict) -> None:
        self._points.append((verdict.state, verdict.score, verdict.threshold))
        if self._worst is None or _badness(verdict) > _badness(self._worst[1]):
            self._worst = name, verdict

    def counts(self) -> Counter[str]:
        return Counter(state for state, _, _ in self._points)

    def save(self, path: Path, title: str = "Score of each clip") -> None:
        """Draw the verdicts added so far, of which there must be one."""
        from matplotlib.figure import Figure

        assert self._worst is not None
        name, verdict = self._worst
        figure = Figure(figsize=(11, 9), layout="constrained")
        above, below = cast(Any, figure.subfigures(2, height_ratios=[1, 2.3]))
        self._draw_scores(above.subplots(), title)
        # A name is shown in ASCII, which every font has.
        name = ascii(name if len(name) < 90 else f"...{name[-87:]}")[1:-1]
        below.suptitle(f"Worst clip: {name}\n{textwrap.fill(str(verdict), 115)}", parse_math=False)
        panels = below.subplots(2, 2, height_ratios=[3, 2]).flat
        detector = self._model.nearest(verdict.size)
        for axes, (part, view) in zip(panels, detector.views.items(), strict=True):
            axes.set_title(_TITLES[part])
            axes.grid(alpha=0.25)
            if isinstance(view, SpectrumView):
                _draw_spectrum(axes, view, verdict, detector)
            else:
                _draw_lines(axes, view, verdict, detector)
            for change in verdict.changes:
                if change.part == part and change.db:
                    axes.axvspan(change.low_hz / 1.02, change.high_hz * 1.02, color="gold", alpha=0.35, lw=0)
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)

    def _draw_scores(self, axes: "Axes", title: str) -> None:
        states, scores, thresholds = map(np.array, zip(*self._points, strict=True))
        numbers = np.arange(1, len(states) + 1)
        axes.stairs(
            thresholds, np.arange(len(states) + 1) + 0.5, baseline=None, color="k", ls="--", label="threshold"
        )
        heights = np.where(states == "silent", thresholds, scores)  # Silence has no meaningful score.
        for state in sorted(set(states), key=list(_COLOURS).index):
            shown = states == state
            style: dict[str, Any] = {"color": _COLOURS[state], "marker": _MARKERS[state]}
            axes.plot(numbers[shown], heights[shown], ls="", ms=5, label=f"{state} ({shown.sum()})", **style)
        axes.set(title=title, xlabel="Clip", ylabel="Score")
        axes.locator_params("x", integer=True)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _badness(verdict: Verdict) -> tuple[bool, float]:
    return verdict.state != "silent", verdict.score - verdict.threshold


def _draw_spectrum(axes: "Axes", view: SpectrumView, verdict: Verdict, detector: NearestDetector) -> None:
    clip, healthy = verdict.digest, view.levels(detector.healthy)
    hertz = clip.grid.centres[: view.bands]
    low, high = np.quantile(healthy, [0.05, 0.95], axis=0)
    nearest = healthy[nearest_clips(view, clip, detector)].mean(axis=0)
    axes.fill_between(
        hertz, low, high, color=_COLOURS["healthy"], alpha=0.2, lw=0, label="90% of healthy clips"
    )
    axes.plot(hertz, nearest, color=_COLOURS["healthy"], label="nearest healthy clips")
    axes.plot(hertz, view.levels([clip])[0], color=_COLOURS["anomaly"], label="this clip")
    axes.set(xscale="log", xlabel="Frequency (Hz)", ylabel="Level (dB re full scale)")
    axes.set_xticks([50, 100, 200, 500, 1000, 2000, 5000], ["50", "100", "200", "500", "1k", "2k", "5k"])
    axes.set_xlim(hertz[0], hertz[-1])
    axes.legend(fontsize="small")


def _draw_lines(axes: "Axes", view: LinesView, verdict: Verdict, detector: NearestDetector) -> None:
    own: Lines = getattr(verdict.digest, view.part)
    healthy = nearest_lines(view, verdict.digest, detector)
    if not len(own.hertz) + len(healthy.hertz):
        text = "None found" if np.isfinite(own.rest_below) else "Not held by these packets"
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color="0.4")
        axes.set(xticks=[], yticks=[])
        return
    axes.vlines(
        healthy.hertz,
        0,
        healthy.prominence,
        _COLOURS["healthy"],
        lw=5,
        alpha=0.4,
        label="nearest healthy clip",
    )
    axes.vlines(own.hertz, 0, own.prominence, _COLOURS["anomaly"], lw=1.5, label="this clip")
    axes.set(
        xlabel="Frequency (Hz)" if view.part == "tones" else "Impacts a second", ylabel="dB above the noise"
    )
    axes.set_xlim(0, 1.2 * np.concatenate([own.hertz, healthy.hertz]).max())
    axes.set_ylim(bottom=0)
    axes.legend(fontsize="small")
