"""The cache of coded clips: one file for each sound and candidate."""

import os
import struct
import time
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.recordings import Recording
from stapes.lab.harness.runner import Failure, run_jobs
from stapes.util.atomic_write import replacing

_CLIPS_A_JOB = 16
_HEAD = struct.Struct("<dI")  # CPU seconds spent encoding; the packet's CRC-32.


@dataclass(frozen=True)
class Cost:
    bytes: float
    """The mean length of a packet, header included."""
    bitrate: float
    """All bits over all seconds."""
    encode_ms: float
    """The median CPU time a clip, an outside encoder's included."""


@dataclass(frozen=True)
class PacketCache:
    folder: Path

    @classmethod
    def inside(cls, out: Path) -> "PacketCache":
        """The cache of a bench's output folder."""
        with replacing(out / "cache" / ".gitignore") as file:  # Which also proves that `out` takes files.
            file.write(b"*\n")
        return cls(out / "cache")

    def fill(
        self, candidates: Iterable[CodecUnderTest], recordings: Sequence[Recording], jobs: int | None
    ) -> dict[tuple[CodecUnderTest, Recording], Failure]:
        """Code what is missing, spread over the workers. Returns what could not be coded."""
        candidates = list(candidates)
        sounds = {recording.key: recording for recording in recordings}.values()
        batches = {}
        for candidate in {candidate.key: candidate for candidate in candidates}.values():
            missing = [recording for recording in sounds if self._load(candidate, recording) is None]
            for at in range(0, len(missing), _CLIPS_A_JOB):
                batches[candidate, at] = missing[at : at + _CLIPS_A_JOB]
        work = {job: partial(self._code, job[0], batch) for job, batch in batches.items()}
        failed: dict[tuple[str, str], Failure] = {}
        for job, outcome in run_jobs(work, "Coding", jobs).items():
            if isinstance(outcome, Failure):
                outcome = {recording.key: outcome for recording in batches[job]}
            failed |= {(job[0].key, sound): failure for sound, failure in outcome.items()}
        return {
            (candidate, recording): failed[candidate.key, recording.key]
            for candidate in candidates
            for recording in recordings
            if (candidate.key, recording.key) in failed
        }

    def packet(self, candidate: CodecUnderTest, recording: Recording) -> bytes:
        return self._entry(candidate, recording)[0]

    def cost(self, candidate: CodecUnderTest, recordings: Sequence[Recording]) -> Cost:
        entries = (self._entry(candidate, recording) for recording in recordings)
        sizes, times = np.array([(len(packet), spent) for packet, spent in entries]).T
        seconds = sum(recording.seconds for recording in recordings)
        return Cost(float(sizes.mean()), float(8 * sizes.sum() / seconds), float(1000 * np.median(times)))

    def _code(self, candidate: CodecUnderTest, recordings: list[Recording]) -> dict[str, Failure]:
        failed = {}
        for recording in recordings:
            try:
                self._entry(candidate, recording)
            except Exception as error:  # Other people's codecs run here.
                failed[recording.key] = Failure.of(error)
        return failed

    def _entry(self, candidate: CodecUnderTest, recording: Recording) -> tuple[bytes, float]:
        if entry := self._load(candidate, recording):
            return entry
        codec, sound = candidate.codec, recording.read()
        before = _cpu_seconds()
        packet = codec.encode(sound)
        spent = _cpu_seconds() - before
        with replacing(self._path(candidate, recording)) as file:
            file.write(_HEAD.pack(spent, zlib.crc32(packet)) + packet)
        return packet, spent

    def _load(self, candidate: CodecUnderTest, recording: Recording) -> tuple[bytes, float] | None:
        try:
            stored = self._path(candidate, recording).read_bytes()
            spent, checksum = _HEAD.unpack_from(stored)
        except (OSError, struct.error):
            return None
        packet = stored[_HEAD.size :]
        return (packet, spent) if packet and zlib.crc32(packet) == checksum else None

    def _path(self, candidate: CodecUnderTest, recording: Recording) -> Path:
        return self.folder / "packets" / candidate.key / recording.key


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
