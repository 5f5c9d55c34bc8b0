"""Sound to an fcm packet, and the packet to a spectrogram or a feature map."""

import math

import numpy as np

from stapes.archive import Archive
from stapes.codecs.base import Setting
from stapes.codecs.clip_header import Extent
from stapes.codecs.fcm.geometry import quality_level, unit_scaled
from stapes.codecs.fcm.packet import STEPS_PER_DB, Body
from stapes.codecs.fcm.packing import pack, packed_shape, unpack
from stapes.codecs.fcm.weights import Weights
from stapes.codecs.learned import LearnedCodec
from stapes.codecs.video import HIGHEST_QP, PEAK, decode_picture, encode_picture
from stapes.errors import PacketError
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import FLOOR_DB, Features, Spectrogram, Waveform
from stapes.signal.spectrum import log_mel
from stapes.util.arrays import Floats


class FcmCodec(LearnedCodec[Weights]):
    name = "fcm"
    rung = Spectrogram
    setting = Setting("QP", 0, min(HIGHEST_QP.values()), 25)
    networks_class = Weights

    def __init__(self, value: int | None = None, weights: Archive | None = None) -> None:
        super().__init__(value, weights)
        self.inner = self.networks.inner

    @property
    def description(self) -> str:
        return f"{self.spec} ({self.inner.upper()})"

    def encode_body(self, sound: Waveform) -> bytes:
        extent = Extent.of(sound)
        levels = np.maximum(log_mel(sound, PAPER_GRID).db, FLOOR_DB) * STEPS_PER_DB
        db_range = math.floor(levels.min()), math.ceil(levels.max())
        level = quality_level(self.value)
        frame = pack(self.networks.latent(unit_scaled(levels, *db_range), level))
        latent_range = float(frame.min()), float(frame.max())
        pixels = np.rint(unit_scaled(frame, *latent_range) * PEAK).astype(np.uint16)
        stream = encode_picture(pixels, self.inner, self.value)
        return Body(
            extent, self.inner, self.value, self.packet_fingerprint, db_range, latent_range, stream
        ).to_bytes()

    def decode_body(self, body: bytes) -> Spectrogram:
        parts = Body.from_bytes(body)
        picture = _finite(self.networks.picture(*self._received(parts)))
        low, high = (level / STEPS_PER_DB for level in parts.db_range)
        db = low + np.clip(picture, 0, 1) * (high - low)
        bandwidth = min(parts.extent.rate / 2, PAPER_GRID.edges[-1])
        return Spectrogram(db, PAPER_GRID, parts.extent.seconds, bandwidth)

    def features(self, packet: bytes) -> Features:
        """The restored finest feature map: channels by height by width."""
        parts = Body.from_bytes(self.body(packet))
        finest = _finite(self.networks.finest(*self._received(parts)))
        return Features(np.ascontiguousarray(finest), self.weights.fingerprint, parts.extent.seconds)

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return Body.from_bytes(body).extent.seconds

    @classmethod
    def value_of(cls, body: bytes) -> int:
        return Body.from_bytes(body).qp

    @classmethod
    def description_of(cls, body: bytes) -> str:
        return f"{super().description_of(body)} ({Body.from_bytes(body).inner.upper()})"

    def _received(self, parts: Body) -> tuple[Floats, int, int]:
        """The decoded latent, its quality level, and the picture's length in frames."""
        if (parts.fingerprint, parts.inner) != (self.packet_fingerprint, self.inner):
            raise self.other_weights(
                f"{parts.fingerprint.hex()}, {parts.inner.upper()}",
                f"{self.packet_fingerprint.hex()}, {self.inner.upper()}",
            )
        frames = PAPER_GRID.frames(parts.extent.seconds)
        shape = self.networks.latent_shape(frames)
        pixels = decode_picture(parts.stream, parts.inner, packed_shape(shape)).astype(np.float32)
        least, most = parts.latent_range
        return unpack(least + pixels * ((most - least) / PEAK), shape), quality_level(parts.qp), frames


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise PacketError("the packet decodes to values that are not finite: it or the weights are damaged")
    return values
