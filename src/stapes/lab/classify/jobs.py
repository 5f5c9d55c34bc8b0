"""The two kinds of job: a network learns the training folds; it scores the test fold through one codec."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.errors import ModelError
from stapes.lab.classify.decode_cache import DecodeCache
from stapes.lab.harness.cache_keys import key_of
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.recordings import Recording
from stapes.lab.harness.result_cache import CachedJob
from stapes.lab.harness.runner import one_torch_thread
from stapes.nn.training import Training
from stapes.tasks.classify.base import HEAD
from stapes.util.arrays import Ints

_VERSION = 1  # A change to what a job computes needs a new version.


@dataclass(frozen=True)
class Learning:
    """It holds nothing of the test fold."""

    decode_cache: DecodeCache
    candidates: Sequence[CodecUnderTest]
    recordings: Sequence[Recording]
    labels: Ints
    classes: int
    training: Training

    def job(self, network_key: str) -> CachedJob:
        """Its result has the array `graph`."""
        options = [self.training.preset, self.training.device, self.training.seed]
        data = [[each.key for each in some] for some in (self.candidates, self.recordings)]
        facts = [self.decode_cache.code, network_key, options, data, self.labels.tolist(), self.classes]
        return CachedJob(key_of("classifier-graph", _VERSION, facts), self._run)

    def _run(self, checkpoint: Path) -> Archive:
        clips = []
        for recording in self.recordings:
            heard = {
                candidate: self.decode_cache.heard(candidate, recording) for candidate in set(self.candidates)
            }
            clips.append([heard[candidate] for candidate in self.candidates])
        with nullcontext() if self.decode_cache.network.family == HEAD else one_torch_thread():
            training = replace(self.training, checkpoint=checkpoint)
            graph = self.decode_cache.network.fit(clips, self.labels, self.classes, training)
        return Archive("classifier-graph", _VERSION, arrays={"graph": graph})


@dataclass(frozen=True)
class Scoring:
    """It holds no labels."""

    decode_cache: DecodeCache
    learned: Archive
    candidate: CodecUnderTest
    recordings: Sequence[Recording]

    def job(self) -> CachedJob:
        """Its result has the array `logits`."""
        facts = [self.decode_cache.code, self.learned.fingerprint.hex(), self.candidate.key]
        return CachedJob(
            key_of("class-logits", _VERSION, facts, [each.key for each in self.recordings]), self._run
        )

    def _run(self, checkpoint: Path) -> Archive:
        network = self.decode_cache.network
        graph = network.opened(self.learned.arrays["graph"])
        heard = (self.decode_cache.heard(self.candidate, recording) for recording in self.recordings)
        logits = np.array([network.outputs(graph, each)[0] for each in heard])
        if not np.isfinite(logits).all():
            raise ModelError("the network gave scores that are not finite")
        return Archive("class-logits", _VERSION, arrays={"logits": logits})
