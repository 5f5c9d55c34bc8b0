"""The default detector: how far a clip is from the nearest healthy one, in its most unusual view.

docs/methods/detector.md gives the method and its reasons.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import numpy as np

from stapes.codecs.base import Codec
from stapes.codecs.digest import aligned
from stapes.errors import ModelError
from stapes.nn.training import Training
from stapes.signal.rungs import Digest
from stapes.signal.statistics.digest import as_digest
from stapes.tasks.detect.base import Detector
from stapes.tasks.detect.nearest.calibration import Calibration, Scale, combined
from stapes.tasks.detect.nearest.views import VIEWS, LinesView, SpectrumView
from stapes.tasks.detect.operating_states import OperatingStates
from stapes.tasks.detect.threshold import threshold
from stapes.tasks.diagnose import HealthyClips
from stapes.util.arrays import Floats

FEWEST_CLIPS = 5
MOST_CLIPS = 2_000
"""Of more clips, this many are kept, evenly spread, so that time and memory stay bounded."""

_PRIOR_CLIPS = 20
_MOST_REACH = 1.25  # Enough to make up for a state's few clips, and too little to hide a fault.
_LATELY = 8
_BATCH = 256
_OTHER_BYTES = 12_000

Item = TypeVar("Item")


def thinned(clips: Sequence[Item]) -> list[Item]:
    kept = np.linspace(0, len(clips) - 1, min(len(clips), MOST_CLIPS)).round().astype(int)
    return [clips[index] for index in kept]


def calibrated(healthy: Sequence[Digest]) -> Calibration:
    if len(healthy) < FEWEST_CLIPS:
        raise ModelError(f"learning needs at least {FEWEST_CLIPS} healthy clips, not {len(healthy)}")
    return Calibration.of(healthy)


class NearestDetector(Detector[Digest]):
    name = "nearest"

    def __init__(
        self,
        healthy: Sequence[Digest],
        calibration: Calibration,
        widened: int = 0,
        states: Sequence[int] = (),
    ) -> None:
        """`healthy` holds the calibration's references, then `widened` later clips, then each further state.

        Only the references have a say in the views' measures.
        """
        self.healthy, self.calibration, self.held_out = healthy, calibration, calibration.held_out
        self.for_diagnosis = HealthyClips(healthy)
        clips = list(healthy)
        spans = list(pairwise(accumulate([0, len(calibration.references), widened, *states])))
        references, later, *further = (clips[first:end] for first, end in spans)
        self.views = {name: make_view(references) for name, make_view in VIEWS.items()}
        self.states = OperatingStates(references, further, later[-_LATELY:])
        self.quietest = min(clip.level for clip in clips)
        self._foldings = {clip.impacts.folded for clip in clips}
        self._seconds = float(np.median([digest.seconds for digest in references]))
        self._scale = Scale(*np.array(list(calibration.scales.values())).T[..., None])
        self._reaches = {name: np.ones(len(clips)) for name in self.views if further}
        for name, view in self.views.items():
            if later:
                view.include(later)
            for state, (first, end) in zip(further, spans[2:], strict=True):
                most = _MOST_REACH if isinstance(view, SpectrumView) else np.inf
                (view.include_state if isinstance(view, SpectrumView) else view.include)(state)
                among = view.distances(state)[:, first:end]
                self._reaches[name][first:end] = min(most, _reach(among, calibration.scales[name]))
            if isinstance(view, LinesView):
                view.close()
        self.memory = sum(view.memory for view in self.views.values()) + _OTHER_BYTES
        """About how many bytes it takes, without the clips."""

    @classmethod
    def accepts(cls, codec: Codec) -> bool:
        return True

    @classmethod
    def hear(cls, codec: Codec, packet: bytes) -> Digest:
        return as_digest(codec.decode(packet))

    @classmethod
    def held_out_count(cls, clips: int) -> int:
        return min(clips, MOST_CLIPS)

    @classmethod
    def fit(cls, healthy: Sequence[Digest], training: Training) -> Self:
        kept = thinned(healthy)
        calibration = calibrated(kept)
        return cls([kept[index] for index in calibration.references], calibration)

    def score(self, clips: Sequence[Digest]) -> Floats:
        return combined(self._view_scores(clips))

    def threshold(self, false_alarms: float) -> float:
        return threshold(self.held_out, false_alarms)

    def parts(self, clips: Sequence[Digest]) -> dict[str, Floats]:
        """For each view, by how many standard deviations the log distance exceeds a healthy clip's."""
        return dict(zip(self.views, self._view_scores(clips), strict=True))

    def _view_scores(self, clips: Sequence[Digest]) -> Floats:
        distances = np.empty((len(self.views), len(clips)))
        for first in range(0, len(clips), _BATCH):
            batch = [self._comparable(clip) for clip in clips[first : first + _BATCH]]
            apart = np.array([view.distances(batch) for view in self.views.values()])
            if self._reaches:
                apart /= np.array(list(self._reaches.values()))[:, None]
            np.minimum.reduce(apart, axis=2, out=distances[:, first : first + _BATCH])
        # A shorter clip's statistics are noisier: at worst, their variance grows as its length shrinks.
        distances /= [math.sqrt((1 + max(1, self._seconds / digest.seconds)) / 2) for digest in clips]
        return self._scale.score(np.log(distances))

    def _comparable(self, clip: Digest) -> Digest:
        """The clip, aligned with the nearest healthy one if that is of the other format version."""
        if self._foldings == {clip.impacts.folded}:
            return clip
        nearest = self.healthy[int(self.views["steady"].distances([clip]).argmin())]
        return clip if nearest.impacts.folded == clip.impacts.folded else aligned(clip, nearest)


def _reach(among_added: Floats, scale: Scale) -> float:
    """How much more than the other clips the added ones scatter.

    A few clips lie far apart whatever their state, so their own scatter counts as they become many.
    """
    if (count := len(among_added)) < 2:
        return 1.0
    nearest = np.partition(among_added, 1, axis=1)[:, 1]  # The first is the clip itself.
    return math.exp(max(0, np.median(np.log(nearest)) - scale.usual) * count / (count + _PRIOR_CLIPS))
