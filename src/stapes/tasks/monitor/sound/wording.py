"""A review in an engineer's words."""

from statistics import fmean

import numpy as np

from stapes.signal.statistics.digest import DIGEST_GRID
from stapes.signal.statistics.transients import BANDS_PER_GROUP
from stapes.tasks.detect.nearest.explanation import decibels_text, hertz_text, most_changed_run, span_text
from stapes.tasks.detect.spectra import crest
from stapes.tasks.monitor.sound.harmless import SIZEABLE_DB, SIZEABLE_SPEED, SLIP
from stapes.tasks.monitor.sound.review import CORROBORATED, Review

_MOST_OF_THE_BANDS = 0.85


def damage_text(found: Review) -> str:
    parts = [
        f"new impacts or beats at {line.hertz:.3g} Hz, {decibels_text(line.prominence)} above the noise"
        for line in found.impacts[:1]
    ]
    parts += [
        f"new tone at {hertz_text(line.hertz)}, {decibels_text(line.prominence)} above the noise"
        for line in found.tones[:1]
    ]
    if found.damage >= CORROBORATED or not parts:
        parts.insert(0 if found.damage >= 1 else len(parts), _spectrum_text(found))
    return "; ".join(parts)


def _spectrum_text(found: Review) -> str:
    if not found.sure.any():
        return "unlike the baseline"
    sure = found.sure.reshape(2, -1)
    first, end = most_changed_run(sure[np.abs(sure).sum(axis=1).argmax()])
    run = slice(first, end)
    # After more gain, a fault that is quieter may be as loud as the anchor.
    references = [each for each in (found.from_anchor, found.from_recent) if each is not None]
    change = max(references, key=lambda each: np.vdot(each.reshape(2, -1)[:, run], sure[:, run]))
    steady, transient = map(fmean, change.reshape(2, -1)[:, run].tolist())
    now_and_before = found.groups, found.groups - change
    if abs(transient) > abs(steady) + 1 and any(crest(each)[run].mean() > 1 for each in now_and_before):
        what = f"clicks {decibels_text(transient)} {'stronger' if transient > 0 else 'weaker'}"
    else:
        what = f"steady sound {decibels_text(steady)} {'louder' if steady > 0 else 'quieter'}"
    if end - first > _MOST_OF_THE_BANDS * sure.shape[1]:
        return f"{what} at all frequencies"
    edges = DIGEST_GRID.edges
    return f"{what} at {span_text(edges[first * BANDS_PER_GROUP + 1], edges[end * BANDS_PER_GROUP])}"


def harmless_causes(found: Review, is_sudden: bool) -> dict[str, str]:
    """By kind, the words for each harmless cause that is large enough to name."""
    causes, gain, speed = {}, found.fit.gain, found.fit.speed - 1
    steady = found.from_anchor[: len(found.from_anchor) // 2]
    is_quieter = steady.min() < -max(SIZEABLE_DB, steady.max())
    is_uneven = not found.is_explained or found.response is not None
    if (
        is_quieter
        and is_uneven
        and (found.is_running_in or not (is_sudden or (abs(gain) >= SIZEABLE_DB and found.is_explained)))
    ):
        return {"quieter": f"up to {decibels_text(steady.min())} quieter, as when running in"}
    if abs(speed) >= SIZEABLE_SPEED:
        kind = "faster" if speed > 0 else "slower"
        causes[kind] = ("a new operating state: " if abs(speed) > SLIP else "") + f"{abs(speed):.0%} {kind}"
    if found.response is not None and np.ptp(found.response) >= max(SIZEABLE_DB, abs(gain)):
        causes["filter"] = f"another microphone or mounting, by up to {decibels_text(np.abs(steady).max())}"
    elif abs(gain) >= SIZEABLE_DB:
        kind = "more gain" if gain > 0 else "less gain"
        causes[kind] = f"{decibels_text(gain)} {kind}"
    return causes or ({"state": "a new operating state"} if is_sudden else {})
