"""A clip's spectrum against its sensor's baseline, and what changed."""

from dataclasses import dataclass, field

import numpy as np

from stapes.errors import StapesError
from stapes.server.scoring.model_store import ModelCache
from stapes.server.web.dashboard.charts.svg import Axis, Plot, hertz_ticks
from stapes.server.web.dashboard.decode_process import decoded
from stapes.signal.digest_batch import DigestBatch
from stapes.signal.levels import estimate_laeq
from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.digest import as_digest, usable_bands
from stapes.tasks.detect.nearest.explanation import Change
from stapes.tasks.detect.nearest.views import SpectrumView
from stapes.util.arrays import Floats

_SPECTRA = {"steady": "Steady sound", "transient": "Clicks (the loudest moments)"}
_TICKS = (50, 100, 200, 500, 1_000, 2_000, 5_000)
_MOST_LINES = 5


@dataclass
class Comparison:
    plots: list[Plot] = field(default_factory=list)
    changes: tuple[Change, ...] = ()
    lines: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """The strongest tones and impact rates: Hz, and dB above the noise."""
    laeq: float | None = None
    """An estimate."""
    has_baseline: bool = False
    problem: str = ""


def compare(cache: ModelCache, model_id: int | None, packet: bytes, calibration: float | None) -> Comparison:
    """Without a model, or with one that cannot judge the packet, the clip is shown alone."""
    try:
        return decoded(cache, _compare, packet, model_id, calibration)
    except StapesError as error:
        return Comparison(problem=str(error))


def _compare(cache: ModelCache, packet: bytes, model_id: int | None, calibration: float | None) -> Comparison:
    comparison, healthy = Comparison(), dict[str, Floats]()
    digest = None
    try:
        if model_id is not None:
            model = cache.detector(model_id)
            verdict = model.check(packet)
            detector = model.nearest(verdict.size)
            clips = DigestBatch.of(detector.healthy)
            healthy = {
                part: view.levels(clips)
                for part, view in detector.views.items()
                if isinstance(view, SpectrumView)
            }
            digest, comparison.changes, comparison.has_baseline = verdict.digest, verdict.changes, True
    except StapesError as error:
        comparison.problem = str(error)
    digest = digest or as_digest(cache.decode(packet)[1])
    comparison.laeq = estimate_laeq(digest)
    if usable_bands(digest.bandwidth) > 1:
        comparison.plots = [
            _spectrum(digest, part, healthy.get(part), comparison.changes, calibration or 0)
            for part in _SPECTRA
        ]
    for name, lines in (("Tones", digest.tones), ("Impact rates", digest.impacts)):
        if len(lines.hertz):
            comparison.lines[name] = _strongest(lines)
    return comparison


def _strongest(lines: Lines) -> list[tuple[float, float]]:
    return sorted(list(zip(lines.hertz.tolist(), lines.prominence.tolist(), strict=True))[:_MOST_LINES])


def _spectrum(
    digest: Digest, part: str, healthy: Floats | None, changes: tuple[Change, ...], offset: float
) -> Plot:
    bands = usable_bands(digest.bandwidth) if healthy is None else healthy.shape[1]
    hertz = digest.grid.centres[:bands].tolist()
    own = (getattr(digest, part)[:bands] + offset).tolist()
    low, high = (
        ([], []) if healthy is None else (np.quantile(healthy, [0.05, 0.95], axis=0) + offset).tolist()
    )
    x = Axis(hertz[0], hertz[-1], hertz_ticks(_TICKS, hertz[0], hertz[-1]), log=True)
    plot = Plot(_SPECTRA[part], x, Axis.covering([*own, *low, *high], least_range=20))
    # A tone lies in the steady spectrum. An impact rate is no place in either.
    places = [each for each in changes if each.db and part == {"tones": "steady"}.get(each.part, each.part)]
    plot.boxes(
        "change",
        ((each.low_hz / 1.03, each.high_hz * 1.03, plot.y.low, plot.y.high) for each in places),
        "changed",
    )
    outline = [*zip(hertz, low, strict=False), *reversed(list(zip(hertz, high, strict=False)))]
    plot.area("baseline", outline, "90% of the baseline's clips")
    plot.line("clip", zip(hertz, own, strict=True), "this clip")
    return plot
