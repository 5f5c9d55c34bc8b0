"""Sound to a twostage packet, and the packet to sound or to the latent."""

from collections.abc import Sequence

import numpy as np

from stapes.archive import Archive
from stapes.codecs.base import Setting
from stapes.codecs.clip_header import Extent
from stapes.codecs.learned import LearnedCodec
from stapes.codecs.twostage.brotli_zstd import Dictionary
from stapes.codecs.twostage.clip_ends import MARGIN, resampled, with_margins
from stapes.codecs.twostage.geometry import RATE, amplitude, centred, latent_length, normalised
from stapes.codecs.twostage.lossless import compress, decompress
from stapes.codecs.twostage.packet import LOSSLESS_OPTIONS, PLAIN, Body, Method
from stapes.codecs.twostage.transform import block_shape, quantised, to_coefficients, to_latent
from stapes.codecs.twostage.weights import Weights
from stapes.errors import PacketError
from stapes.signal.rungs import MAX_AMPLITUDE, Features, Waveform
from stapes.util.arrays import Floats

_HALF = np.dtype("<f2")


class TwoStageCodec(LearnedCodec[Weights]):
    name = "twostage"
    rung = Waveform
    setting = Setting(f"the level N, or {PLAIN} for the plain autoencoder", 0, PLAIN, 4)
    lossless_options = frozenset(LOSSLESS_OPTIONS)
    networks_class = Weights

    def __init__(self, value: int | None = None, weights: Archive | None = None) -> None:
        super().__init__(value, weights)
        self.method = Method(self.value)

    def choose(self, options: Sequence[str]) -> None:
        self.method = Method.named(self.value, options)

    @property
    def spec(self) -> str:
        return "+".join([super().spec, *self.method.options])

    def encode_body(self, sound: Waveform) -> bytes:
        extent, method = Extent.of(sound), self.method
        sound, offset = centred(sound)
        samples, gain = normalised(resampled(sound, RATE, _inner_samples(extent)))
        latent = self.networks.latent(samples)
        if method.level == PLAIN:
            stream = latent.clip(np.finfo(_HALF).min, np.finfo(_HALF).max).astype(_HALF).tobytes()
        else:
            values = quantised(to_coefficients(with_margins(latent)), method.level, method.floor)
            stream = compress(values, method.backend, self._dictionary(method))
        return Body(extent, method, gain, self.packet_fingerprint, offset, stream).to_bytes()

    def decode_body(self, body: bytes) -> Waveform:
        parts = Body.from_bytes(body)
        inner = self.networks.sound(self._latent(parts))[: _inner_samples(parts.extent)]
        samples = resampled(Waveform(inner * amplitude(parts.gain), RATE), *parts.extent) + parts.offset
        return Waveform(samples.clip(-MAX_AMPLITUDE, MAX_AMPLITUDE, out=samples), parts.extent.rate)

    def features(self, packet: bytes) -> Features:
        """The latent as the decoder gets it: a value for 8 samples at 22,050 Hz, whatever the clip's gain."""
        parts = Body.from_bytes(self.body(packet))
        return Features(self._latent(parts), self.weights.fingerprint, parts.extent.seconds)

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return Body.from_bytes(body).extent.seconds

    @classmethod
    def value_of(cls, body: bytes) -> int:
        return Body.from_bytes(body).method.level

    @classmethod
    def options_of(cls, body: bytes) -> list[str]:
        return Body.from_bytes(body).method.options

    def _dictionary(self, method: Method) -> Dictionary | None:
        return self.networks.dictionary if method.dictionary else None

    def _latent(self, parts: Body) -> Floats:
        self.check_weights(parts.fingerprint)
        method, length = parts.method, latent_length(_inner_samples(parts.extent))
        if method.level < PLAIN:
            wide = length + 2 * MARGIN
            values = decompress(parts.stream, block_shape(wide), method.backend, self._dictionary(method))
            return to_latent(values / 2**method.level, wide)[MARGIN:-MARGIN]
        if len(parts.stream) == length * _HALF.itemsize:
            latent = np.frombuffer(parts.stream, _HALF)
            if np.isfinite(latent).all():
                return latent.astype(np.float32)
        raise PacketError("the twostage packet is cut short or damaged")


def _inner_samples(extent: Extent) -> int:
    """The clip's length at the network's rate, by a rule that no resampler's rounding can change."""
    return -(-extent.samples * RATE // extent.rate)
