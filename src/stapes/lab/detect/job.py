"""One job: a detector learns a section through one codec, and scores its test clips."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stapes.archive import Archive
from stapes.errors import ModelError, SettingError, StapesError
from stapes.lab.detect.datasets import Section
from stapes.lab.harness.cache_keys import code_key, key_of
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording
from stapes.lab.harness.result_cache import CachedJob
from stapes.lab.harness.runner import one_torch_thread
from stapes.nn.training import Training
from stapes.tasks.detect.base import Detector

_KIND, _VERSION = "detection-scores", 1  # A change to what `_Job` computes needs a new version.
_CLIPS_AT_ONCE = 64


def detection_job(
    section: Section,
    candidate: CodecUnderTest,
    detector: type[Detector[Any]],
    training: Training,
    cache: PacketCache,
) -> CachedJob:
    """Its result has the arrays `score` and `held_out`, and each of the detector's `parts` as `part.NAME`."""
    code = code_key(detector)
    clips = [[clip.key for clip in part] for part in (section.train, section.test)]
    options = [training.preset, training.device, training.seed]
    work = _Job(section.train, section.test, candidate, detector, code, cache)
    return CachedJob(
        key_of(_KIND, _VERSION, candidate.key, code, options, clips), partial(work.run, training)
    )


@dataclass(frozen=True)
class _Job:
    """All that a worker is sent. It holds no labels."""

    train: Sequence[Recording]
    test: Sequence[Recording]
    candidate: CodecUnderTest
    detector: type[Detector[Any]]
    code: str
    cache: PacketCache

    def run(self, training: Training, checkpoint: Path) -> Archive:
        if code_key(self.detector) != self.code:
            raise SettingError(
                "the detector's code changed during the run, or differs on a worker: run again"
            )
        with one_torch_thread() if self.detector.neural else nullcontext():
            fitted = self.detector.fit(self._heard(self.train), replace(training, checkpoint=checkpoint))
            batches = []
            for at in range(0, len(self.test), _CLIPS_AT_ONCE):
                heard = self._heard(self.test[at : at + _CLIPS_AT_ONCE])
                parts = {f"part.{name}": part for name, part in fitted.parts(heard).items()}
                batches.append({"score": fitted.score(heard), **parts})
        arrays = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        arrays["held_out"] = fitted.held_out
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ModelError("the detector gave scores that are not finite")
        return Archive(_KIND, _VERSION, arrays=arrays)

    def _heard(self, recordings: Sequence[Recording]) -> list[Any]:
        heard = []
        for recording in recordings:
            try:
                heard.append(
                    self.detector.hear(self.candidate.codec, self.cache.packet(self.candidate, recording))
                )
            except StapesError as error:
                raise ModelError(f"{recording.path}: {error}") from error
        return heard
