"""The first baseline as a monitor uses it, at one size of digest. Later sound never moves it."""

import math
from functools import cache

import numpy as np

from stapes.signal.rungs import Digest
from stapes.tasks.detect.digests import Decoded, reaching
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.spectra import crest, grouped, scatter, spectra
from stapes.tasks.diagnose import HealthyClips
from stapes.tasks.monitor.sound.doubt import HealthyScatter
from stapes.tasks.monitor.sound.lines import HealthyLines
from stapes.util.arrays import Floats, median

RANGE_DEVIATIONS = 2.0

_SUSPECT_RATE = 0.06  # The third highest of 50 scores varies far less with the baseline than the highest.
_USUAL_UNREST_DB = 0.75
_CLICKING_DB = 3.0
_NEPERS_A_DB = math.log(10) / 10


class Anchor:
    def __init__(self, model: Model, size: int) -> None:
        detector = model.nearest(size)
        self.states = states = detector.states
        self.limit = detector.threshold(max(model.false_alarms, _SUSPECT_RATE))
        """The score above which a clip counts as evidence."""
        self._references = detector.healthy[: len(detector.calibration.references)]
        self.healthy = HealthyClips(self._references)
        clips = list(self._references)
        steady, _ = np.split(grouped(spectra(clips, states.bands)), 2, axis=1)
        fifths, last = np.array_split(steady, 5), slice(-max(5, len(clips) // 10), None)
        self._first, self._last = median(fifths[0]), median(steady[last])
        chance = np.median([scatter(each) for each in fifths], axis=0)
        fall = np.sqrt(np.mean(np.maximum(self._first - self._last - chance, 0) ** 2))
        is_quieter = total_db(self._first) - total_db(self._last) >= _USUAL_UNREST_DB
        self.unrest = max(0.0, float(fall) - _USUAL_UNREST_DB) * is_quieter
        """By how many dB the steady spectrum sank during the baseline, as it does while a machine runs in."""
        self.first_mark = len(states.members) + bool(reaching(model.added, size))
        self.last_state = max(range(len(states.members)), key=lambda state: states.members[state][-1])
        # It outlives the model when that widens, and so keeps only packets: a detector is far larger.
        further = [*model.added, *(clip for mark in model.marks for clip in mark.clips)]
        self._marked, self._widened = (
            Decoded(reaching(each, size), size) for each in (further, model.widened)
        )
        self.needs_later_clips = False
        """Whether the sensor has been upgraded since, so that healthy impact rates come from later clips."""
        self._lines: dict[bool, tuple[HealthyLines, HealthyLines]] = {}
        self._gather_lines(clips, clips[0].impacts.folded)
        self._midway = (total_db(self._first) + total_db(self._last)) / 2
        self.scatters = [HealthyScatter(states, state) for state in range(len(states.centres))]
        self.totals = [total_db(centre[: states.bands]) for centre in states.centres]
        self.clicks = [each * (each > _CLICKING_DB) for each in crest(states.group_centres)]
        """By state: the `crest` of each group that clicks, and 0 for the others."""

    def lines(self, folded: bool) -> tuple[HealthyLines, HealthyLines]:
        """Healthy tones and impact rates, the latter from clips of one format version."""
        if folded not in self._lines:
            self._gather_lines(list(self._references), folded)
        return self._lines[folded]

    def _gather_lines(self, first: list[Digest], folded: bool) -> None:
        marked = list(self._marked)
        alike = [clip for clip in first if clip.impacts.folded == folded]
        if 2 * len(alike) < len(first):
            self.needs_later_clips = True
            alike += [clip for clip in self._widened if clip.impacts.folded == folded]
        self._lines[folded] = HealthyLines("tones", first, marked), HealthyLines("impacts", alike, marked)

    def is_as_at_first(self, groups: Floats) -> bool:
        """Whether this is more like the baseline's start than its end, which running in never is again."""
        steady = groups[: len(self._first)]
        if total_db(steady) < self._midway:
            return False
        from_first, from_last = steady - self._first, steady - self._last
        return bool(from_first.dot(from_first) < from_last.dot(from_last))


def total_db(bands: Floats) -> float:
    return 10 * math.log10(np.exp(bands * _NEPERS_A_DB).sum())


def pairs(groups: Floats) -> Floats:
    return (groups[..., 1:] + groups[..., :-1]) / 2


def wide(groups: Floats) -> Floats:
    """Each spectrum's groups in pairs: twelve bands at the full bandwidth."""
    means: Floats = groups.dot(_pairing(groups.shape[-1] // 2))
    return means


@cache
def _pairing(groups: int) -> Floats:
    """An odd group, the lowest, is left out."""
    pair = (np.arange(groups) - groups % 2) // 2
    return np.kron(np.eye(2), (pair[:, None] == np.arange(groups // 2)) / 2)
