"""What changed between the nearest healthy clips and this one, in an engineer's words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stapes.signal.rungs import Digest, Lines
from stapes.tasks.detect.digests import picked
from stapes.tasks.detect.nearest.detector import NearestDetector
from stapes.tasks.detect.nearest.views import LinesView, SpectrumView
from stapes.util.arrays import Floats, Ints

_NEAREST = 3
_CLICKING_DB = 4.5  # The loudest moments of plain noise stand up to 3.5 dB above its mean.
_SMEAR_BANDS = 8
_CODING_ERRORS = 5.0
_WORDS = {
    "steady": ("steady sound", "louder", "quieter"),
    "transient": ("clicks", "stronger", "weaker"),
    "loudest": ("loudest moments", "louder", "quieter"),
}
_MOST_OF_THE_BANDS = 0.85


@dataclass(frozen=True)
class Change:
    part: Literal["steady", "transient", "tones", "impacts"]
    db: float
    """Positive where the clip has more than healthy clips do."""
    low_hz: float
    high_hz: float
    text: str

    def __str__(self) -> str:
        return self.text


def find_changes(
    detector: NearestDetector, clip: Digest, scores: Mapping[str, float], threshold: float
) -> tuple[Change, ...]:
    """The main change in the worst view, and in each other that passes the threshold."""
    worst_first = sorted(scores, key=scores.__getitem__, reverse=True)
    changes: dict[tuple[str, bool], Change] = {}
    for name in [worst_first[0], *(name for name in worst_first[1:] if scores[name] > threshold)]:
        view = detector.views[name]
        change = (
            _line_change(view, clip, detector)
            if isinstance(view, LinesView)
            else _band_change(view, clip, detector)
        )
        if change is not None:
            changes.setdefault((change.part, change.db > 0), change)
    return tuple(changes.values())


def nearest_clips(view: SpectrumView | LinesView, clip: Digest, detector: NearestDetector) -> Ints:
    return np.argsort(detector.distances(view.part, [clip])[0], kind="stable")[:_NEAREST]


def nearest_lines(view: LinesView, clip: Digest, detector: NearestDetector) -> Lines:
    lines: Lines = getattr(detector.healthy[int(nearest_clips(view, clip, detector)[0])], view.part)
    return lines


def _band_change(view: SpectrumView, clip: Digest, detector: NearestDetector) -> Change:
    nearest = picked([(detector.healthy, index) for index in nearest_clips(view, clip, detector).tolist()])
    moved = view.levels([clip])[0] - view.levels(nearest).mean(axis=0)
    first, end = most_changed_run(moved / view.deviation)
    part: str = view.part
    db = float(moved[first:end].mean())
    if part == "transient" and max(_crest(each, first, end) for each in [clip, *nearest]) < _CLICKING_DB:
        steady = float(np.mean([clip.steady[first:end] - healthy.steady[first:end] for healthy in nearest]))
        part, db = ("steady", steady) if steady * db > db**2 / 2 else ("loudest", db)

    edges = clip.grid.edges
    if abs(db) * np.sqrt(end - first) < _CODING_ERRORS * clip.precision:
        text = "the spectrum has changed, too finely for a digest of this size to say where"
        return Change(view.part, 0.0, edges[0], edges[view.bands + 1], text)
    low, high = (edges[first] + edges[first + 1]) / 2, (edges[end] + edges[end + 1]) / 2
    is_broad = end - first > _MOST_OF_THE_BANDS * view.bands
    subject, more, less = _WORDS[part]
    place = "all frequencies" if is_broad else span_text(low, high)
    text = f"{subject} {decibels_text(db)} {more if db > 0 else less} at {place}"
    return Change("steady" if part == "steady" else "transient", db, low, high, text)


def _crest(clip: Digest, first: int, end: int) -> float:
    """By how many dB the loudest moments exceed the mean, in the upper half of these bands and just beyond.

    Short frames smear a tone, and most of all a low one, so only power summed over a wide span compares.
    """
    span = slice(max(0, (first + end) // 2 - _SMEAR_BANDS), end + _SMEAR_BANDS)
    transient, steady = (np.sum(10 ** (levels[span] / 10)) for levels in (clip.transient, clip.steady))
    return float(10 * np.log10(transient / steady))


def most_changed_run(deviations: Floats) -> tuple[int, int]:
    """The run of bands, all moved one way, that most exceeds a third of the largest move."""
    slack = np.abs(deviations).max() / 3
    sums = np.zeros((2, len(deviations) + 1))
    np.array([deviations - slack, -deviations - slack]).cumsum(axis=1, out=sums[:, 1:])
    highest_after = np.maximum.accumulate(sums[:, :0:-1], axis=1)[:, ::-1]
    way, first = divmod(int((highest_after - sums[:, :-1]).argmax()), len(deviations))
    return first, first + 1 + int(sums[way, first + 1 :].argmax())


def _line_change(view: LinesView, clip: Digest, detector: NearestDetector) -> Change | None:
    lines, healthy = getattr(clip, view.part), nearest_lines(view, clip, detector)
    gained, lost = view.excess(lines, healthy)
    if max(gained.max(initial=0), lost.max(initial=0)) <= 0:
        return None
    # A line that appears says more than the one that it replaces, unless that loss is much the larger.
    has_grown = gained.max(initial=0) >= lost.max(initial=0) / 2
    having, lacking, excess = (lines, healthy, gained) if has_grown else (healthy, lines, lost)
    line = int(excess.argmax())
    hertz, db = float(having.hertz[line]), float(excess[line])
    is_in_both = having.prominence[line] - db > lacking.rest_below

    what = f"tone at {hertz_text(hertz)}" if view.part == "tones" else f"impacts or beats at {hertz:.3g} Hz"
    if is_in_both:
        text = f"{what} {decibels_text(db)} {'stronger' if has_grown else 'weaker'}"
    elif has_grown:
        text = f"new {what}, {decibels_text(having.prominence[line])} above the noise"
    else:
        text = f"{what} gone, or at least {decibels_text(db)} weaker"
    return Change(view.part, db if has_grown else -db, hertz, hertz, text)


def decibels_text(db: float) -> str:
    return f"{abs(db):.0f} dB" if abs(db) >= 1.95 else f"{abs(db):.1f} dB"


def hertz_text(hertz: float) -> str:
    return f"{hertz:.0f} Hz" if hertz < 1000 else f"{hertz / 1000:.3g} kHz"


def span_text(low: float, high: float) -> str:
    low, high = float(f"{low:.2g}"), float(f"{high:.2g}")
    if low == high:
        return hertz_text(low)
    if low < 1000 <= high:
        return f"{hertz_text(low)}-{hertz_text(high)}"
    return f"{low:g}-{high:g} Hz" if high < 1000 else f"{low / 1000:g}-{high / 1000:g} kHz"
