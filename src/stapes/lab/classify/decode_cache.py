"""What a network hears of a cached packet. A learned codec is slow to decode, so that is kept too."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.errors import ModelError, SettingError, StapesError
from stapes.lab.harness.cache_keys import code_key
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording
from stapes.signal.rungs import Features, Waveform
from stapes.tasks.classify.base import Network, NetworkInput


@dataclass(frozen=True)
class DecodeCache:
    network: Network
    code: str
    cache: PacketCache

    def heard(self, candidate: CodecUnderTest, recording: Recording) -> NetworkInput:
        if code_key(type(self.network)) != self.code:
            raise SettingError("a worker has other code for the network: start again")
        try:
            codec, packet = candidate.codec, self.cache.packet(candidate, recording)
            if not codec.learned:
                return self.network.hear(codec, packet)
            return self._heard_once(codec, packet, self.cache.folder / "decoded" / candidate.key)
        except StapesError as error:
            raise ModelError(f"{recording.path}: {error}") from error

    def _heard_once(self, codec: Codec, packet: bytes, folder: Path) -> NetworkInput:
        """Networks of one family share what they hear, and all share the decoded sound."""

        def hear() -> Archive:
            decoder = _CachingDecoder(codec, folder / "sound") if codec.rung is Waveform else codec
            heard = self.network.hear(decoder, packet)
            return Archive("heard", 1, {"level": heard.level}, {"values": heard.values})

        kept = _kept(folder / self.code, packet, hear)
        return NetworkInput(kept.arrays["values"], kept.facts["level"])


class _CachingDecoder:
    """For a codec that decodes to sound, which it keeps in a folder."""

    def __init__(self, codec: Codec, folder: Path) -> None:
        self.name, self.value, self._codec, self._folder = codec.name, codec.value, codec, folder

    def decode(self, packet: bytes) -> Waveform:
        def anew() -> Archive:
            sound = cast(Waveform, self._codec.decode(packet))
            return Archive("sound", 1, {"rate": sound.rate}, {"samples": sound.samples})

        kept = _kept(self._folder, packet, anew)
        return Waveform(kept.arrays["samples"], kept.facts["rate"])

    def features(self, packet: bytes) -> Features:
        return self._codec.features(packet)


def _kept(folder: Path, packet: bytes, compute: Callable[[], Archive]) -> Archive:
    path = folder / hashlib.sha256(packet).hexdigest()[:32]
    with suppress(ModelError):
        return Archive.load(path)
    archive = compute()
    archive.save(path)
    return archive
