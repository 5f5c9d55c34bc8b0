"""A baseline's operating states, such as idle and under load, and the test for a machine that stands still.

docs/methods/severity.md gives the method and its reasons.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes.signal.digest_batch import DigestBatch
from stapes.signal.rungs import Digest
from stapes.signal.statistics.digest import usable_bands
from stapes.tasks.detect.spectra import bands_of, crest, grouped, scatter, spectra
from stapes.util.arrays import Floats, Ints, median

_MOST_SPLITS = 4
_FEWEST_CLIPS = 3
_SEPARATION = 5.0  # In standard deviations. The halves of a steady drift lie 3.5 apart.
_LEAST_GAP_DB = 2.0
_EMPTY_SHARE = 0.15
_PRIOR_CLIPS = 5

_LEAST_DROP_DB = 3.0
_CERTAIN_DROP_DB = 20.0
_FAR_DB = 11.0
_HYSTERESIS = 0.3
_CHARACTER_SHARE = 0.7
_LASTING_CLIPS = 10
_MARGIN_DB = 2.0
_DOMINANT_DB = 6.0
_PLAIN_DB = 1.0


class OperatingStates:
    """Each array has a row a state: first those of the baseline, then one for each marked sound."""

    def __init__(
        self,
        healthy: Sequence[Digest],
        marked: Sequence[Sequence[Digest]] = (),
        lately: Sequence[Digest] = (),
    ) -> None:
        """`lately` is later healthy sound. A machine that has run in is quieter, and has not stopped."""
        first, *further = (DigestBatch.of(clips) for clips in (healthy, *marked))
        self.bands = usable_bands(first.bandwidth.min())
        self.precision = float(np.median(first.precision))
        rows, levels = spectra(first, self.bands), first.level
        self.members = _split(grouped(rows), np.arange(len(rows)), _MOST_SPLITS)
        """For each of the baseline's states, the indices of its clips."""
        states = [(rows[members], levels[members]) for members in self.members]
        states += [(spectra(clips, self.bands), clips.level) for clips in further]
        self.centres = np.array([median(rows) for rows, _ in states])
        self.levels = [float(median(levels)) for _, levels in states]
        self.deviations = _deviations([rows for rows, _ in states])
        self.group_centres = grouped(self.centres)
        self.group_deviations = _deviations([grouped(rows) for rows, _ in states])
        self._running = list(zip(self.centres, self.levels, strict=True))
        if lately:
            level = float(np.median(DigestBatch.of(lately).level))
            self._running.append((median(spectra(lately, self.bands)), level))
        self._stopped_below = min(level for _, level in self._running) - _LEAST_DROP_DB

    def nearest(self, rows: Floats) -> Ints:
        """The state of each row of `spectra`."""
        if len(self.centres) == 1:
            return np.zeros(len(rows), np.intp)
        return nearest_states(grouped(rows), self.group_centres[None])

    def is_stopped(self, clip: Digest, was_stopped: bool = False) -> bool:
        if clip.level > self._stopped_below:
            return False
        (row,) = spectra([clip], self.bands)
        return all(
            has_stopped(row, centre, level - clip.level, was_stopped) for centre, level in self._running
        )


def nearest_states(groups: Floats, centres: Floats) -> Ints:
    """`centres` is clips by states by groups. Shape counts for more than loudness, which gain moves."""
    apart = groups[:, None] - centres
    # In proportion to the variance plus a quarter of the squared mean.
    found: Ints = (np.vecdot(apart, apart) - 0.75 * apart.sum(axis=2) ** 2 / apart.shape[2]).argmin(axis=1)
    return found


def has_stopped(clip: Floats, running: Floats, drop: float, was_stopped: bool = False) -> bool:
    """Whether the machine's own sound is gone from a clip whose level is `drop` dB below the running one.

    A machine that is only quieter keeps its peaks and its clicks. The larger the drop, the more of
    them may seem to remain, since the hall has its own. After a stop it takes more of them to count as
    running again, since people talk beside a machine that stands still.
    """
    if not _LEAST_DROP_DB <= drop < _CERTAIN_DROP_DB:
        return drop >= _CERTAIN_DROP_DB
    bands = bands_of(clip)
    weights = np.clip((running - clip) / _DOMINANT_DB, 0, 1)
    had, has = _signature(running, bands), _signature(clip, bands)
    doubt = _PLAIN_DB**2 * weights.sum() / 2 + 1e-9  # A machine with no signature is told by its level.
    kept = ((weights * had) @ has + doubt / 2) / ((weights * had) @ had + doubt)
    if was_stopped:
        kept -= _HYSTERESIS
    elif drop < _FAR_DB and has @ has > _CHARACTER_SHARE**2 * (had @ had) and not is_plain(clip):
        return False  # It has another character, but as much of it.
    return bool(kept < (drop - _MARGIN_DB) / (_CERTAIN_DROP_DB - _MARGIN_DB))


def is_plain(row: Floats) -> bool:
    """Whether this is noise with no peaks and no clicks, as an empty hall's is."""
    return _character(row) < _PLAIN_DB


def running_clips(clips: Sequence[Digest], vouched: bool = True) -> NDArray[np.bool_]:
    """Which of these clips, of one bandwidth, are of the running machine.

    With no baseline to go by, a quiet state may be the machine at idle. If a person has `vouched` for the
    clips, it counts as a stop only if it has few peaks and clicks, as a hall's noise has. Otherwise it
    does so too if it lies far below a sound that lasted.
    """
    running = np.ones(len(clips), bool)
    if not clips:
        return running
    states = OperatingStates(clips)
    rows, levels = spectra(clips, states.bands), np.array([clip.level for clip in clips])
    for members, centre, level in zip(states.members, states.centres, states.levels, strict=True):
        drops = level - levels
        far = np.inf if vouched else _FAR_DB if len(members) >= _LASTING_CLIPS else _CERTAIN_DROP_DB
        for index in np.flatnonzero(running & (drops >= _LEAST_DROP_DB)):
            row, drop = rows[index], drops[index]
            is_hall = _character(row) < _character(centre) * min(0.5, drop / _CERTAIN_DROP_DB)
            running[index] = not ((is_hall or drop >= far) and has_stopped(row, centre, drop))
    return running


def _character(row: Floats) -> float:
    return float(np.sqrt(np.mean(_signature(row, bands_of(row)) ** 2)))


@cache
def _ripple(bands: int) -> Floats:
    """Takes a spectrum's broad slope and bend from it."""
    trend = np.vander(np.log1p(np.arange(bands) / 8), 3)
    ripple: Floats = np.eye(bands) - trend @ np.linalg.pinv(trend)
    return ripple


def _signature(row: Floats, bands: int) -> Floats:
    return np.concatenate([_ripple(bands) @ row[:bands], crest(grouped(row))])


def _deviations(states: Sequence[Floats]) -> Floats:
    """A state of few clips borrows the scatter of the others."""
    pooled = scatter(np.concatenate([rows - median(rows) for rows in states])) ** 2
    variances = [
        (len(rows) * scatter(rows) ** 2 + _PRIOR_CLIPS * pooled) / (len(rows) + _PRIOR_CLIPS)
        for rows in states
    ]
    return np.sqrt(variances)


def _split(groups: Floats, members: Ints, splits: int) -> list[Ints]:
    """Cut the clips in two along their main axis, for as long as that leaves a clear gap."""
    count = len(members)
    if not splits or count < 2 * _FEWEST_CLIPS:
        return [members]
    centred = groups[members] - groups[members].mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    along = centred @ axis / np.sqrt(len(axis))
    order = np.argsort(along, kind="stable")
    below = np.arange(_FEWEST_CLIPS, count - _FEWEST_CLIPS + 1)
    between = np.cumsum(along[order])[below - 1] ** 2 / (below * (count - below))
    low, high = np.split(order, [below[between.argmax()]])
    gap = median(along[high]) - median(along[low])
    if gap < max(_LEAST_GAP_DB, _SEPARATION * float(scatter(along[low]) + scatter(along[high])) / 2):
        # Three or more states leave wide halves, but an empty stretch between any two.
        empty = np.diff(along[order])[below - 1]
        if empty.max() < max(_LEAST_GAP_DB, _EMPTY_SHARE * np.ptp(along)):
            return [members]
        low, high = np.split(order, [below[empty.argmax()]])
    parts = [part for side in (low, high) for part in _split(groups, np.sort(members[side]), splits - 1)]
    return sorted(parts, key=lambda part: part[0])
