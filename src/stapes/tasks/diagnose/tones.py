"""Faults that hum at a multiple of the shaft's speed: unbalance, misalignment, vanes and gear mesh."""

import numpy as np

from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.digest import usable_bands
from stapes.tasks.diagnose.evidence import (
    SPEED_TOLERANCE,
    Diagnosis,
    HealthyClips,
    healthy_prominence,
    usual_most,
)
from stapes.tasks.diagnose.machine import Machine
from stapes.util.arrays import Bools, Floats

_ROUNDING_HZ = 1.2
_EXACT = 0.015
_MAINS_HZ = (50.0, 60.0, 100.0, 120.0)
_CLEAR_DB = 12.0
_GROWTH_DB = 6.0


def humming_part(machine: Machine, clip: Digest, healthy: HealthyClips) -> Diagnosis | None:
    """The fault whose tone has grown in one clip, by more than the rest of the sound."""
    # Misalignment raises the first order too, so the second is asked first. Two vanes would explain it.
    orders = {machine.teeth: "gear mesh", machine.vanes: "vanes"}
    orders |= {order: part for order, part in [(2, "misalignment"), (1, "unbalance")] if order not in orders}
    grown: dict[int, tuple[float, float]] = {}
    for order in filter(None, orders):
        tone = _tone_near(clip.tones, order * machine.shaft_hz, SPEED_TOLERANCE)
        if tone is None or clip.tones.prominence[tone] < _CLEAR_DB:
            continue
        hertz = float(clip.tones.hertz[tone])
        if _is_the_shafts(hertz, order, machine, clip, healthy):
            grown[order] = hertz, _growth(hertz, float(clip.tones.prominence[tone]), clip, healthy)
    most = max((db for _, db in grown.values()), default=0)
    for order, (hertz, db) in grown.items():
        if db >= max(_GROWTH_DB, most - _GROWTH_DB):
            if _has_rival(hertz, order, machine, clip, healthy):
                return None
            times = {1: "", 2: "twice "}.get(order, f"{order} times ")
            return Diagnosis(
                orders[order],
                f"a tone at {hertz:.0f} Hz, {times}the shaft's speed, has grown by {db:.0f} dB or more",
            )
    return None


def _near(tones: Floats, hertz: float, share: float) -> Bools:
    near: Bools = np.abs(tones - hertz) <= share * hertz + _ROUNDING_HZ
    return near


def _tone_near(tones: Lines, hertz: float, share: float) -> int | None:
    (near,) = _near(tones.hertz, hertz, share).nonzero()
    return int(near[0]) if len(near) else None


def _is_the_shafts(hertz: float, order: int, machine: Machine, clip: Digest, healthy: HealthyClips) -> bool:
    """A tone that the healthy machine lacked could come from anywhere, and so must fit closely."""

    def is_mains(hertz: float) -> bool:
        return any(abs(hertz - mains) <= _ROUNDING_HZ for mains in _MAINS_HZ)

    before = healthy.consulted.tones
    had = np.count_nonzero((_near(before.hertz, hertz, SPEED_TOLERANCE) & before.listed).any(axis=1))
    if 2 * had >= len(healthy):
        return True
    # The mains have no tone at the shaft's other orders.
    others = [other * hertz / order for other in (1, 2, 3) if other != order]
    if any(not is_mains(other) and _tone_near(clip.tones, other, _EXACT) is not None for other in others):
        return True
    return abs(hertz - order * machine.shaft_hz) <= _EXACT * hertz + _ROUNDING_HZ and not is_mains(hertz)


def _has_rival(hertz: float, order: int, machine: Machine, clip: Digest, healthy: HealthyClips) -> bool:
    """Whether a tone about as strong is new too, and none of the shaft's. Of many, one fits by chance."""
    multiples = np.outer([1, order, machine.vanes or 1, machine.teeth or 1], [1, 2, 3, 4])
    family = np.append(multiples, order + np.array([-2, -1, 1, 2])) * hertz / order
    tones, before = clip.tones, healthy.consulted.tones
    least = tones.prominence[np.abs(tones.hertz - hertz).argmin()] - _GROWTH_DB
    return any(
        db >= least
        and np.abs(family - other).min() > _EXACT * other + _ROUNDING_HZ
        and db >= healthy_prominence(before, other, SPEED_TOLERANCE * other + _ROUNDING_HZ) + _GROWTH_DB / 2
        for other, db in zip(tones.hertz.tolist(), tones.prominence.tolist(), strict=True)
    )


def _growth(hertz: float, prominence: float, clip: Digest, healthy: HealthyClips) -> float:
    """In dB: the rise of the tone's band against the other bands, or of its prominence if that is more."""
    within_hz = SPEED_TOLERANCE * hertz + _ROUNDING_HZ
    bands = usable_bands(clip.bandwidth)
    low, own, high = np.abs(clip.grid.centres - hertz + [[within_hz], [0], [-within_hz]]).argmin(axis=1)
    before = healthy.consulted.steady
    overall = max(0.0, float(np.median(clip.steady[:bands] - healthy.typical[:bands])))
    band = float(clip.steady[own]) - overall - usual_most(before[:, low : high + 1].max(axis=1))
    known = healthy_prominence(healthy.consulted.tones, hertz, within_hz)
    # Prominence also rises when the noise around a tone falls, and then the band does not.
    return max(band, prominence - known) if known and band > 0 else band
