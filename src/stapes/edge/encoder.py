"""Encodes clips, and keeps a richer copy of recent ones where the owner lets the server ask for it."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stapes.codecs.base import Codec
from stapes.codecs.container import Record
from stapes.codecs.registry import make_codec, split_spec
from stapes.edge.clock import moment
from stapes.edge.speech_guard import speech_guard
from stapes.errors import SettingError
from stapes.protocol import MAX_BODY_BYTES, REPLAY_CODECS, Wanted
from stapes.signal.rungs import Waveform

_REPLAY_BITRATES = {"mel": 1_500, "opus": 16_000}
_REPLAY_BUFFER_BYTES = 16 << 20
_COPY_BYTES = 500  # What Python adds to a packet.


class ReplayBuffer:
    """Recent clips, coded only as the owner allows. They are never written to disk."""

    def __init__(self, specs: Sequence[str] = (), seconds: float = 0) -> None:
        self.codecs: dict[str, Codec] = {}
        for name, value in map(split_spec, specs):
            if name not in REPLAY_CODECS:
                raise SettingError(f"--replay takes {' or '.join(REPLAY_CODECS)}, not {name!r}")
            self.codecs[name] = make_codec(f"{name}:{_REPLAY_BITRATES[name] if value is None else value}")
        self._seconds = seconds
        self._copies: OrderedDict[Wanted, tuple[float, Record]] = OrderedDict()
        self._size = 0
        self._lock = threading.RLock()

    def __len__(self) -> int:
        self._expire()
        return len(self._copies)

    def keep(self, sound: Waveform, record: Record) -> None:
        for name, codec in self.codecs.items():
            copy = replace(record, packet=codec.encode(sound))
            if len(copy.packet) + _COPY_BYTES <= MAX_BODY_BYTES["replay"]:
                key = Wanted(record.stream, record.sequence, name)
                with self._lock:
                    self.discard(key)
                    self._copies[key] = (moment(), copy)
                    self._size += len(copy.packet) + _COPY_BYTES
        self._expire()

    def find(self, wanted: Wanted) -> Record | None:
        with self._lock:
            self._expire()
            return self._copies[wanted][1] if wanted in self._copies else None

    def discard(self, wanted: Wanted) -> None:
        with self._lock:
            if copy := self._copies.pop(wanted, None):
                self._size -= len(copy[1].packet) + _COPY_BYTES

    def _expire(self) -> None:
        with self._lock:
            while self._copies:
                oldest, (kept, _) = next(iter(self._copies.items()))
                if self._size <= _REPLAY_BUFFER_BYTES and moment() - kept <= self._seconds:
                    break
                self.discard(oldest)


class ClipEncoder:
    def __init__(self, codec: Codec, replay_buffer: ReplayBuffer) -> None:
        self.codec, self._replay_buffer = codec, replay_buffer
        self._guard = speech_guard(codec, bool(replay_buffer.codecs))

    def encode(self, sound: Waveform, blank: Record) -> Record:
        """`blank` with its packet."""
        if self._guard and (wordless := self._guard.wordless_packet(sound)):
            return replace(blank, packet=wordless)
        record = replace(blank, packet=self.codec.encode(sound))
        self._replay_buffer.keep(sound, record)
        return record

    def rehearse(self, seconds: float) -> int:
        """The size of a packet of noise. A codec that cannot work fails here, before it costs a clip."""
        noise = np.random.default_rng(0).normal(0, 0.1, round(seconds * 16_000) + 1)
        sound = Waveform.from_samples(noise, 16_000)
        for codec in self._replay_buffer.codecs.values():
            codec.encode(sound)
        return max(len(self.codec.encode(sound)), self._guard.packet_bytes if self._guard else 0)
