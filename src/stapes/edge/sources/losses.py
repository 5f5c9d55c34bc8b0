"""Sound that a camera or a microphone lost: finding where, and joining what is left without a click."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from stapes.util.arrays import Floats

_FADE_SECONDS = 0.04
_SEARCH_SECONDS = 0.05
_LEAP_SECONDS = 0.5
_RECENT_FRAMES = 50


class LossDetector:
    """Finds losses from a stream's timestamps, which on many cameras jitter or run at a wrong rate.

    The lead of the stamps over the sound that came wavers with jitter, but a loss raises it for good.
    """

    def __init__(self) -> None:
        self._heard = 0.0
        self._leads: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._rises: deque[bool] = deque(maxlen=_RECENT_FRAMES)

    def follows_loss(self, stamp: float | None, seconds: float) -> bool:
        """For each frame in turn, from its timestamp and its length."""
        heard, self._heard = self._heard, self._heard + seconds
        if stamp is None:
            return False
        lead, leads = stamp - heard, self._leads
        leaps = bool(leads) and abs(lead - leads[-1]) > _LEAP_SECONDS
        rises = bool(leads) and lead - max(leads) > seconds / 2
        if leaps:
            leads.clear()
        leads.append(lead)
        self._rises.append(rises)
        runs_fast = len(self._rises) > 4 and sum(self._rises) > 0.75 * len(self._rises)
        return leaps or (rises and not runs_fast)


def without_overruns(reads: Iterable[tuple[Floats, bool]]) -> Iterator[tuple[Floats, bool]]:
    """From blocks and whether PortAudio reported an overrun, to whole blocks and whether they follow a gap.

    With ALSA, an overrun is reported by the read after the one that it broke. So both are left out.
    """
    held, gap = None, False
    for samples, overran in reads:
        if held is not None and not overran:
            yield held, gap
            gap = False
        held, gap = None if overran else samples, gap or overran


def join(before: Floats, after: Floats, rate: int) -> tuple[Floats, Floats]:
    """The two sides of a loss, changed so that one runs into the other.

    A hard cut clicks like a damaged bearing, and a fade between tones that are out of phase dips. So `after`
    begins where it is most like the end of `before`, and the two are faded at a constant power.
    """
    fade = min(round(_FADE_SECONDS * rate), len(before), len(after) // 2)
    if not fade:
        return before, after
    reach = min(round(_SEARCH_SECONDS * rate), len(after) - fade)
    offset = after.mean(dtype=np.float64)  # Many microphones add a constant one.
    old, new = before[-fade:] - offset, after[: fade + reach] - offset
    energies = np.convolve(new**2, np.ones(fade), "valid") * (old @ old)
    likeness = np.correlate(new, old) / np.sqrt(energies + 1e-30)
    start = int(likeness.argmax())
    rising = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade) ** 2
    falling = 1 - rising
    power = rising**2 + falling**2 + 2 * max(likeness[start], 0) * rising * falling
    seam = (old * falling + new[start : start + fade] * rising) / np.sqrt(power) + offset
    return before[:-fade], np.concatenate([seam.astype(after.dtype), after[start + fade :]])
