"""What a network hears of a cached packet. A learned codec is slow to decode, so that is kept too."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from copy import copy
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
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.base import Heard, Network


@dataclass(frozen=True)
class DecodeCache:
    network: Network
    code: str
    cache: PacketCache

    def heard(self, pathway: CodecUnderTest, recording: Recording) -> Heard:
        if code_key(type(self.network)) != self.code:
            raise SettingError("a worker has other code for the network: start again")
        try:
            codec, packet = pathway.codec, self.cache.packet(pathway, recording)
            if not codec.learned:
                return self.network.hear(codec, packet)
            return self._heard_once(codec, packet, self.cache.folder / "decoded" / pathway.key)
        except StapesError as error:
            raise ModelError(f"{recording.path}: {error}") from error

    def _heard_once(self, codec: Codec, packet: bytes, folder: Path) -> Heard:
        """Networks of one family share what they hear, and all share the decoded sound."""

        def hear() -> Archive:
            heard = self.network.hear(_decoding_once(codec, folder / "sound"), packet)
            return Archive("heard", 1, {"level": heard.level}, {"values": heard.values})

        kept = _kept(folder / self.code, packet, hear)
        return Heard(kept.arrays["values"], kept.facts["level"])


def _decoding_once(codec: Codec, folder: Path) -> Codec:
    if codec.rung is not Waveform:
        return codec

    def decode(packet: bytes) -> Waveform:
        def anew() -> Archive:
            sound = cast(Waveform, codec.decode(packet))
            return Archive("sound", 1, {"rate": sound.rate}, {"samples": sound.samples})

        kept = _kept(folder, packet, anew)
        return Waveform(kept.arrays["samples"], kept.facts["rate"])

    remembering = copy(codec)
    remembering.decode = decode  # type: ignore[method-assign]
    return remembering


def _kept(folder: Path, packet: bytes, compute: Callable[[], Archive]) -> Archive:
    path = folder / hashlib.sha256(packet).hexdigest()[:32]
    with suppress(ModelError):
        return Archive.load(path)
    archive = compute()
    archive.save(path)
    return archive
