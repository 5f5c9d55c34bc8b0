"""Many digests as arrays with a row a clip, so that one NumPy call serves them all."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, overload

import numpy as np

from stapes.signal.rungs import Digest, Lines
from stapes.signal.statistics.digest import DIGEST_GRID
from stapes.util.arrays import Bools, Floats, Ints


class LineBatch(NamedTuple):
    """The fields of `Lines`. Past a clip's count of lines, its prominences are 0 and the rest is filling."""

    counts: Ints
    hertz: Floats
    prominence: Floats
    rest_below: Floats
    reach: Floats | None
    folded: Bools

    @classmethod
    def of(cls, clips: Sequence[Lines]) -> Self:
        counts = np.array([len(lines.hertz) for lines in clips], np.intp)
        hertz, prominence, reach = np.zeros((3, len(clips), counts.max(initial=0)))
        for row, (lines, count) in enumerate(zip(clips, counts.tolist(), strict=True)):
            hertz[row, :count], prominence[row, :count] = lines.hertz, lines.prominence
            reach[row, :count] = 1 if lines.reach is None else lines.reach
        return cls(
            counts,
            hertz,
            prominence,
            np.array([lines.rest_below for lines in clips], float),
            reach if any(lines.reach is not None for lines in clips) else None,
            np.array([lines.folded for lines in clips], bool),
        )

    @property
    def listed(self) -> Bools:
        """Clips by ranks: where there is a line."""
        return np.arange(self.hertz.shape[1]) < self.counts[:, None]

    def lines(self, clip: int) -> Lines:
        own = clip, slice(self.counts.item(clip))
        reach = None if self.reach is None else self.reach[own]
        return Lines(
            self.hertz[own], self.prominence[own], self.rest_below.item(clip), reach, self.folded.item(clip)
        )

    def rows(self, clips: slice | Ints) -> Self:
        counts = self.counts[clips]
        own = clips, slice(counts.max(initial=0))
        reach = None if self.reach is None else self.reach[own]
        return type(self)(
            counts, self.hertz[own], self.prominence[own], self.rest_below[clips], reach, self.folded[clips]
        )


class Batchable(Sequence[Digest]):
    """Digests that are quicker to get all at once than one by one."""

    @abstractmethod
    def batch(self) -> "DigestBatch": ...

    def __iter__(self) -> Iterator[Digest]:
        return iter(self.batch())


@dataclass(eq=False, slots=True)
class DigestBatch(Sequence[Digest]):
    """The fields of `Digest`. An index gives one of those, and a slice or an array of indices a batch."""

    level: Floats
    steady: Floats
    transient: Floats
    tones: LineBatch
    impacts: LineBatch
    seconds: Floats
    bandwidth: Floats
    precision: Floats
    depth: Ints

    @classmethod
    def of(cls, clips: Sequence[Digest]) -> "DigestBatch":
        if isinstance(clips, DigestBatch):
            return clips
        if isinstance(clips, Batchable):
            return clips.batch()
        clips = list(clips)
        return cls(
            np.array([clip.level for clip in clips]),
            np.array([clip.steady for clip in clips], float).reshape(-1, DIGEST_GRID.bands),
            np.array([clip.transient for clip in clips], float).reshape(-1, DIGEST_GRID.bands),
            LineBatch.of([clip.tones for clip in clips]),
            LineBatch.of([clip.impacts for clip in clips]),
            np.array([clip.seconds for clip in clips]),
            np.array([clip.bandwidth for clip in clips]),
            np.array([clip.precision for clip in clips]),
            np.array([clip.depth for clip in clips], np.intp).reshape(-1, 2),
        )

    def __len__(self) -> int:
        return len(self.level)

    @overload
    def __getitem__(self, index: int) -> Digest: ...
    @overload
    def __getitem__(self, index: slice | Ints) -> "DigestBatch": ...
    def __getitem__(self, index: int | slice | Ints) -> "Digest | DigestBatch":
        if isinstance(index, (slice, np.ndarray)):
            return DigestBatch(
                self.level[index],
                self.steady[index],
                self.transient[index],
                self.tones.rows(index),
                self.impacts.rows(index),
                self.seconds[index],
                self.bandwidth[index],
                self.precision[index],
                self.depth[index],
            )
        return Digest(
            self.level.item(index),
            self.steady[index],
            self.transient[index],
            self.tones.lines(index),
            self.impacts.lines(index),
            DIGEST_GRID,
            self.seconds.item(index),
            self.bandwidth.item(index),
            self.precision.item(index),
            (self.depth.item(index, 0), self.depth.item(index, 1)),
        )
