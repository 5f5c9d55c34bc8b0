"""Pictures of spectrograms and digests. No window is opened, and pyplot's global state is not touched."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from stapes.signal.grid import Grid, mel_edges
from stapes.signal.rungs import FLOOR_DB, Digest, Lines, Spectrogram, decibels
from stapes.util.arrays import Floats

_COLUMNS = 2_000  # More moments than a picture has pixels are pooled.
_RANGE_DB = 70
_MEL_BREAK_HZ = 700
_LEVEL_LABEL = "Level (dB re full scale)"
_PROMINENCE_LABEL = "Prominence (dB)"


def picture_grid(rate: int) -> Grid:
    """A grid on which to show a waveform's whole bandwidth."""
    window = 1 << round(math.log2(rate * 0.05))
    return Grid(rate, window, window // 4, mel_edges(min(128, window // 4), 0, rate / 2))


def draw_spectrogram(
    axes: Axes,
    spectrogram: Spectrogram,
    levels: tuple[float, float] | None = None,
    colorbar: bool = True,
) -> QuadMesh:
    """Draw time against frequency. Give pictures that are to be compared the same `levels`, in dB."""
    times = np.linspace(0, spectrogram.seconds, spectrogram.db.shape[1] + 1)
    grid = _below(spectrogram.grid, spectrogram.bandwidth)
    return _draw_bands(axes, times, spectrogram.db, grid, levels, colorbar)


def draw_digest(axes: Axes, digest: Digest) -> None:
    """Draw the steady and transient spectra."""
    held = digest.grid.centres <= digest.bandwidth
    axes.plot(digest.grid.centres[held], digest.transient[held], color="tab:orange", label="Transient")
    axes.plot(digest.grid.centres[held], digest.steady[held], color="tab:blue", label="Steady")
    axes.set_xscale("function", functions=(_to_mel, _from_mel))
    axes.set(xticks=_hertz_ticks(digest.grid), xlim=(0, digest.grid.edges[-1]))
    axes.set(xlabel="Frequency (Hz)", ylabel=_LEVEL_LABEL)
    axes.grid(alpha=0.3)
    axes.legend()


def spectrogram_figure(clips: Iterable[tuple[float, Spectrogram]], grid: Grid, seconds: float) -> Figure:
    """Clips on `grid`, each with its start, on one time axis. Memory does not grow with their number."""
    pool = _Pool(grid.bands, seconds, min(_COLUMNS, max(1, int(seconds / grid.hop_seconds))))
    bandwidth = 0.0
    for start, clip in clips:
        bandwidth = max(bandwidth, clip.bandwidth)
        pool.add(np.linspace(start, start + clip.seconds, clip.db.shape[1], endpoint=False), clip.db)
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    _draw_bands(figure.subplots(), pool.times, pool.db, _below(grid, bandwidth))
    return figure


def digest_figure(clips: Iterable[tuple[float, float, Digest]], seconds: float) -> Figure:
    """Digests, each with its start and end: one as spectra, several over time."""
    figure = Figure(figsize=(12, 8), layout="constrained")
    pools: list[_Pool] = []
    shown: dict[int, tuple[float, Digest]] = {}  # The lines of one clip a column.
    for start, end, digest in clips:
        pools = pools or [_Pool(digest.grid.bands, seconds, _COLUMNS) for _ in range(2)]
        moments = np.arange(start + min(end - start, seconds / _COLUMNS) / 2, end, seconds / _COLUMNS)
        for pool, db in zip(pools, (digest.steady, digest.transient), strict=True):
            pool.add(moments, np.repeat(db[:, None], len(moments), axis=1))
        shown.setdefault(int(start / seconds * _COLUMNS), ((start + end) / 2, digest))

    if len(shown) == 1:
        panels = figure.subplot_mosaic("SS;TI", height_ratios=[3, 2])
        draw_digest(panels["S"], digest)
        panels["S"].set_title(f"Level {digest.level:.1f} dB over {end - start:.3g} s")
        _draw_lines(panels["T"], digest.tones, "Tones", "Frequency (Hz)")
        _draw_lines(panels["I"], digest.impacts, "Impact rates", "Rate (Hz)")
        return figure
    rows = figure.subplots(4, sharex=True, height_ratios=[3, 3, 2, 2])
    levels = _levels(np.concatenate([pool.db for pool in pools]))
    for axes, pool, title in zip(rows, pools, ("Steady spectrum", "Transient spectrum"), strict=False):
        _draw_bands(axes, pool.times, pool.db, digest.grid, levels)
        axes.set(title=title, xlabel="", yticks=axes.get_yticks()[::-2])
    _draw_tracks(rows[2], [(time, d.tones) for time, d in shown.values()], "Tones", "Frequency (Hz)")
    _draw_tracks(rows[3], [(time, d.impacts) for time, d in shown.values()], "Impact rates", "Rate (Hz)")
    rows[3].set(xlabel="Time (s)", xlim=(0, seconds))
    return figure


class _Pool:
    """The mean power of each band in each of a fixed number of columns. An empty column is NaN."""

    def __init__(self, bands: int, seconds: float, columns: int) -> None:
        self.times = np.linspace(0, seconds, columns + 1)
        self._power = np.zeros((columns, bands))
        self._counts = np.zeros(columns)

    def add(self, moments: Floats, db: Floats) -> None:
        columns = np.searchsorted(self.times[1:-1], moments + 1e-9)
        np.add.at(self._power, columns, 10 ** (db.T.astype(np.float64) / 10))
        np.add.at(self._counts, columns, 1)

    @property
    def db(self) -> Floats:
        return decibels(self._power.T / np.where(self._counts, self._counts, np.nan))


def _below(grid: Grid, bandwidth: float) -> Grid:
    """The grid without the bands that the source could not fill."""
    return replace(grid, edges=grid.edges[: max(1, int(np.sum(grid.centres <= bandwidth))) + 2])


def _draw_bands(
    axes: Axes,
    times: Floats,
    db: Floats,
    grid: Grid,
    levels: tuple[float, float] | None = None,
    colorbar: bool = True,
) -> QuadMesh:
    db, corners = db[: grid.bands], np.array(grid.edges)
    borders = (corners[:-1] + corners[1:]) / 2
    low, high = levels or _levels(db)
    mesh = axes.pcolormesh(times, borders, db, cmap="magma", vmin=low, vmax=high, rasterized=True)
    axes.set_yscale("function", functions=(_to_mel, _from_mel))
    axes.set(yticks=_hertz_ticks(grid), ylim=(borders[0], borders[-1]))
    axes.set(xlabel="Time (s)", ylabel="Frequency (Hz)", facecolor="0.8")  # Grey shows through a gap.
    if colorbar:
        axes.figure.colorbar(mesh, ax=axes, label=_LEVEL_LABEL, pad=0.01)
    return mesh


def _draw_lines(axes: Axes, lines: Lines, title: str, label: str) -> None:
    axes.set(title=title, xlabel=label, ylabel=_PROMINENCE_LABEL)
    if not len(lines.hertz):
        _say_none(axes, [lines])
        axes.set_xticks([])
        return
    axes.stem(lines.hertz, lines.prominence, basefmt=" ")
    low, high = lines.hertz.min() / 2, lines.hertz.max() * 2
    axes.set(xscale="log", xlim=(low, high), ylim=(0, 1.15 * max(1, lines.prominence.max())))
    _plain_log_ticks(axes.xaxis)
    labelled: list[float] = []
    for hertz, prominence in zip(lines.hertz[:5], lines.prominence, strict=False):
        if all(abs(math.log(hertz / other)) > math.log(high / low) / 12 for other in labelled):
            axes.annotate(
                f"{hertz:.4g}", (hertz, prominence), (0, 5), textcoords="offset points", ha="center"
            )
            labelled.append(hertz)


def _plain_log_ticks(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _draw_tracks(axes: Axes, clips: list[tuple[float, Lines]], title: str, label: str) -> None:
    axes.set(title=title, ylabel=label)
    points = [
        (time, *line) for time, lines in clips for line in zip(lines.hertz, lines.prominence, strict=True)
    ]
    if not points:
        _say_none(axes, [lines for _, lines in clips])
        return
    times, hertz, prominence = np.array(sorted(points, key=lambda point: point[2])).T  # The strongest on top.
    dots = axes.scatter(times, hertz, s=14, c=prominence, cmap="viridis_r")
    axes.set(yscale="log", ylim=(hertz.min() / 2, hertz.max() * 2))
    _plain_log_ticks(axes.yaxis)
    axes.figure.colorbar(dots, ax=axes, label=_PROMINENCE_LABEL, pad=0.01)


def _say_none(axes: Axes, clips: list[Lines]) -> None:
    known = any(np.isfinite(lines.rest_below) for lines in clips)
    text = "None found" if known else "Not held at this packet size"
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color="0.4")
    axes.set_yticks([])


def _levels(db: Floats) -> tuple[float, float]:
    high = max(float(np.nanmax(db)), FLOOR_DB + 20)
    return min(high - 20, max(high - _RANGE_DB, float(np.nanmin(db)))), high


def _hertz_ticks(grid: Grid) -> list[int]:
    return [hertz for hertz in (100, *(500 << step for step in range(10))) if hertz <= grid.edges[-1]]


def _to_mel(hertz: Floats) -> Floats:
    return np.arcsinh(hertz / _MEL_BREAK_HZ)  # Close to the mel scale, and defined below zero too.


def _from_mel(mel: Floats) -> Floats:
    return np.sinh(mel) * _MEL_BREAK_HZ
