"""The bench's one kind of job: the measures of a few clips through one codec."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.errors import RungError
from stapes.lab.harness.cache_keys import code_key, key_of
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording
from stapes.lab.harness.result_cache import CachedJob
from stapes.lab.quality.metrics import Quality
from stapes.signal.rungs import Spectrogram, Waveform
from stapes.signal.synthesis import audible


@dataclass(frozen=True)
class Measuring:
    cache: PacketCache
    candidate: CodecUnderTest | None
    """None is the control, which delivers silence."""
    recordings: Sequence[Recording]

    def job(self) -> CachedJob:
        """Its result has the array `measures`: clips by the fields of `Quality`."""
        clips = [recording.key for recording in self.recordings]
        return CachedJob(key_of(code_key(Measuring), self.candidate and self.candidate.key, clips), self._run)

    def _run(self, checkpoint: Path) -> Archive:
        measures = [Quality.of(recording.read(), self._heard(recording)) for recording in self.recordings]
        return Archive("quality", 1, arrays={"measures": np.array(measures)})

    def _heard(self, recording: Recording) -> Waveform:
        if self.candidate is None:
            return Waveform(np.zeros(16, np.float32), 16_000)
        heard = self.candidate.codec.decode(self.cache.packet(self.candidate, recording))
        if isinstance(heard, Spectrogram):
            heard = audible(heard)
        if not isinstance(heard, Waveform) or not np.isfinite(heard.samples).all():
            raise RungError(f"{recording.path} does not decode to sound with finite samples")
        return heard
