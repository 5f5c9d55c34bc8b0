"""The codec's interface."""

from stapes.codecs import _entropy
from stapes.codecs.base import Codec, Setting
from stapes.codecs.digest.fields import (
    MAX_BYTES,
    MIN_BYTES,
    VERSIONS,
    entropy_decoded,
    is_digest,
    is_whole,
    read_duration,
)
from stapes.codecs.digest.quantising import SECONDS, dequantised, quantised
from stapes.codecs.header import header, split
from stapes.signal.rungs import Digest, Rung
from stapes.signal.statistics.digest import as_digest
from stapes.util.blas import one_blas_thread


class DigestCodec(Codec):
    """Writes version 2, and reads both. So its "body" is the whole packet, whose first byte says which."""

    name = "digest"
    version = 2
    rung = Digest
    setting = Setting("bytes a clip", MIN_BYTES, MAX_BYTES, default=51)
    shortest_prefix = MIN_BYTES
    fixed_cost = True

    @one_blas_thread()
    def encode(self, sound: Rung) -> bytes:
        """Any rung reduces to a digest, not only a waveform."""
        return self.encode_body(sound)

    def encode_body(self, sound: Rung) -> bytes:
        fields = quantised(as_digest(sound)).tobytes()
        return header(self.name, self.version) + _entropy.encode_digest(fields, self.value - 1)

    @classmethod
    def body(cls, packet: bytes) -> bytes:
        if is_digest(packet):
            return packet
        name, version, stream = split(packet)
        if name != cls.name or version not in VERSIONS.values():
            super().body(packet)  # Refuses it, and says why.
        return header(name, version) + stream

    def decode_body(self, body: bytes) -> Digest:
        return dequantised([entropy_decoded(body)])[0]

    @classmethod
    def value_of(cls, body: bytes) -> int:
        """A digest that ended before its budget did is as good as one of the largest size."""
        return MAX_BYTES if is_whole(entropy_decoded(body)) else len(body)

    @classmethod
    def description_of(cls, body: bytes) -> str:
        """A digest that ended before its budget did, as one of silence does, does not tell that budget."""
        size = len(body)
        return f"{cls.name}:{size}" if cls.value_of(body) == size else cls.name

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return float(SECONDS[read_duration(body)])
