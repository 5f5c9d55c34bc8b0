"""Feeding stored clips to a monitor. A clip that fails gets its reason, and holds up no other."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

from stapes.codecs.adapt import Fit, Policy, fit_of
from stapes.errors import StapesError
from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import Sensor
from stapes.server.scoring import inference
from stapes.server.scoring.model_store import ModelCache
from stapes.server.scoring.monitors import OpenMonitor, as_fed
from stapes.server.text import printable
from stapes.tasks.detect.model import Model
from stapes.tasks.monitor import Reading, feed_all

Fed = list[tuple[StoredClip, Reading]]
_VERDICTS = {verdict.value: verdict for verdict in ClipVerdict}


def may_share(cache: ModelCache, opened: OpenMonitor, clips: Sequence[StoredClip]) -> bool:
    """Whether the clips cost so little that they can wait for `feed_together`. It fits their model."""
    suspects = cache.marker.suspects
    if (model := opened.monitor.model) is None:
        return False
    for clip in clips:
        if clip.codec != "digest" or clip.id in suspects:
            return False
    try:
        model.nearest(model.largest_size)
    except Exception:
        return False
    return True


def feed_together(
    cache: ModelCache, feeds: Sequence[tuple[OpenMonitor, Sequence[StoredClip]]], is_marked: bool = True
) -> list[Fed | Exception]:
    """Fill in the clips' findings. A monitor that fails gives its error, and is as it was before."""
    before = [(opened.monitor.model, opened.state()) for opened, _ in feeds]
    given = [(opened.monitor, [as_fed(clip) for clip in clips]) for opened, clips in feeds]
    with cache.marker.holding([clip for _, clips in feeds for clip in clips]) if is_marked else nullcontext():
        results = feed_all(given)
    outcomes: list[Fed | Exception] = []
    for (opened, clips), (model, state), readings in zip(feeds, before, results, strict=True):
        if isinstance(readings, Exception):
            opened.rewind(model, state)
            outcomes.append(readings)
        else:
            opened.is_changed = True
            outcomes.append(_noted(clips, readings, model))
    return outcomes


def feed(cache: ModelCache, sensor: Sensor, opened: OpenMonitor, clips: Sequence[StoredClip]) -> Fed:
    """Fill in the findings of one sensor's clips. Gives the readings of those that the monitor took."""
    fed: Fed = []
    is_careful = not cache.marker.suspects.isdisjoint(clip.id for clip in clips)
    for at, clip in enumerate(clips):
        if opened.monitor.model and not is_careful:
            is_careful = True  # If all at once fails, then one by one.
            with suppress(Exception):
                return fed + _fed(cache, opened, clips[at:], is_marked=True)
        clip.found.severity = opened.monitor.severity
        with inference.excusing(clip):
            fed += _fed_alone(cache, sensor, opened, clip)
    return fed


def _fed_alone(cache: ModelCache, sensor: Sensor, opened: OpenMonitor, clip: StoredClip) -> Fed:
    """Learning and fitting take time and memory for which no packet is to blame.

    So a clip that may lead to either, and be set aside for it, is the current one only for a trial before.
    """
    if model := opened.monitor.model:
        is_suspect = clip.id in cache.marker.suspects
        if is_suspect:
            inference.trial(cache, model, [clip])
        return _fed(cache, opened, [clip], is_marked=not is_suspect)
    if inference.measure(cache, clip) is None:
        return []
    if sensor.recent.is_backlog(clip):
        clip.found.verdict = ClipVerdict.LEARNING
        clip.found.reason = "it is from before the request to learn again"
        return []
    opened.monitor.weights = cache.weights_for(clip.packet)
    return _fed(cache, opened, [clip], is_marked=False)


def _fed(cache: ModelCache, opened: OpenMonitor, clips: Sequence[StoredClip], is_marked: bool) -> Fed:
    if model := opened.monitor.model:
        model.nearest(model.largest_size)
    (fed,) = feed_together(cache, [(opened, clips)], is_marked)
    if isinstance(fed, Exception):
        raise fed
    return fed


def _noted(clips: Sequence[StoredClip], readings: Sequence[Reading], model: Model | None) -> Fed:
    fed = list(zip(clips, readings, strict=True))
    for clip, reading in fed:
        found = clip.found
        found.verdict, found.reason = _VERDICTS[reading.verdict], reading.reason and printable(reading.reason)
        if model and reading.verdict == "refused" and _is_of_another_coding(clip, model):
            found.reason = (
                f"{found.reason}. Set the sensor's codec back to {model.codec.spec}, or learn again"
            )
        found.level = found.level if reading.level is None else reading.level
        found.score, found.threshold = reading.score, reading.threshold
        found.severity, found.diagnosis = reading.severity, reading.diagnosis
        found.trend = None if reading.trend is None else round(reading.trend, 1)
    return fed


def _is_of_another_coding(clip: StoredClip, model: Model) -> bool:
    with suppress(StapesError):
        return fit_of(clip.packet, model.codec, Policy.of_detector(model.codec)) not in (Fit.OWN, Fit.SOUND)
    return False
