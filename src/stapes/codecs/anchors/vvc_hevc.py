"""The log-mel picture through a video codec, as in the feature-coding paper's VVC pathway."""

import math
import struct
from typing import ClassVar

import numpy as np

from stapes.codecs.base import Setting
from stapes.codecs.clip_header import Extent, ExtentCodec
from stapes.codecs.video import HIGHEST_QP, PEAK, Standard, decode_picture, encode_picture
from stapes.errors import PacketError
from stapes.signal.grid import PAPER_GRID
from stapes.signal.rungs import FLOOR_DB, Spectrogram, Waveform
from stapes.signal.spectrum import log_mel

_FIELDS = struct.Struct("<Bhh")
"""The QP, and the levels of the pixel values 0 and `PEAK`."""
_STEPS_PER_DB = 100
_CEILING_DB = 80


class _PictureCodec(ExtentCodec):
    rung = Spectrogram
    standard: ClassVar[Standard]

    def encode_body(self, sound: Waveform) -> bytes:
        extent = Extent.of(sound)
        levels = np.maximum(log_mel(sound, PAPER_GRID).db, FLOOR_DB) * _STEPS_PER_DB
        low, high = math.floor(levels.min()), math.ceil(levels.max())
        picture = np.rint((levels - low) * (PEAK / max(high - low, 1))).astype(np.uint16)
        return (
            extent.to_bytes()
            + _FIELDS.pack(self.value, low, high)
            + encode_picture(picture, self.standard, self.value)
        )

    def decode_body(self, body: bytes) -> Spectrogram:
        extent, rest = Extent.split(body)
        if len(rest) < _FIELDS.size:
            raise PacketError("the packet ends inside its header")
        low, high = (level / _STEPS_PER_DB for level in _FIELDS.unpack_from(rest)[1:])
        if not FLOOR_DB <= low <= high <= _CEILING_DB:
            raise PacketError(f"the packet claims levels from {low:g} to {high:g} dB: it is damaged")
        shape = PAPER_GRID.bands, PAPER_GRID.frames(extent.seconds)
        picture = decode_picture(rest[_FIELDS.size :], self.standard, shape)
        db = low + picture.astype(np.float32) * ((high - low) / PEAK)
        return Spectrogram(db, PAPER_GRID, extent.seconds, min(extent.rate / 2, PAPER_GRID.edges[-1]))

    @classmethod
    def value_of(cls, body: bytes) -> int:
        return int.from_bytes(Extent.split(body)[1][:1])


class VvcCodec(_PictureCodec):
    name = standard = "vvc"
    setting = Setting("QP", 0, HIGHEST_QP["vvc"], 30)


class HevcCodec(_PictureCodec):
    name = standard = "hevc"
    setting = Setting("QP", 0, HIGHEST_QP["hevc"], 30)
