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
from stapes.tasks.monitor import Monitor, Reading

Fed = list[tuple[StoredClip, Reading]]


def feed(cache: ModelCache, sensor: Sensor, opened: OpenMonitor, clips: Sequence[StoredClip]) -> Fed:
    """Fill in the clips' findings. Gives the readings of those that the monitor took."""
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
    """If it fails, the monitor is as it was before."""
    monitor = opened.monitor
    model, state = monitor.model, monitor.state()
    try:
        if model:
            model.nearest(model.largest_size)
        with cache.marker.holding(clips) if is_marked else nullcontext():
            readings = monitor.feed([as_fed(clip) for clip in clips])
    except Exception:
        opened.monitor = Monitor(
            model,
            state,
            baseline_clips=monitor.baseline_clips,
            machine=monitor.machine,
            weights=monitor.weights,
        )
        raise
    for clip, reading in zip(clips, readings, strict=True):
        found = clip.found
        found.verdict, found.reason = (
            ClipVerdict(reading.verdict),
            reading.reason and printable(reading.reason),
        )
        if model and found.verdict == ClipVerdict.REFUSED and _is_of_another_coding(clip, model):
            found.reason = (
                f"{found.reason}. Set the sensor's codec back to {model.codec.spec}, or learn again"
            )
        found.level = found.level if reading.level is None else reading.level
        found.score, found.threshold = reading.score, reading.threshold
        found.severity, found.diagnosis = reading.severity, reading.diagnosis
        found.trend = None if reading.trend is None else round(reading.trend, 1)
    return list(zip(clips, readings, strict=True))


def _is_of_another_coding(clip: StoredClip, model: Model) -> bool:
    with suppress(StapesError):
        return fit_of(clip.packet, model.codec, Policy.of_detector(model.codec)) not in (Fit.OWN, Fit.SOUND)
    return False
