"""Uncoded sound: 16-bit PCM at the source's rate, under one scale that fits the clip's peak."""

import math

import numpy as np

from stapes.codecs.clip_header import Extent, ExtentCodec
from stapes.errors import PacketError
from stapes.signal.rungs import MAX_AMPLITUDE, Waveform
from stapes.util.arrays import Floats

HIGHEST_EXPONENT = math.ceil(math.log2(MAX_AMPLITUDE))
_LOWEST_EXPONENT = -64
_FRACTION_BITS = 15


def peak_exponent(samples: Floats) -> int:
    """The least power of two that, taken as full scale, lets 16-bit PCM hold every sample."""
    highest_code = 1 - 2.0**-_FRACTION_BITS
    peak = max(float(samples.max()) / highest_code, -float(samples.min()), 2.0**_LOWEST_EXPONENT)
    return math.ceil(math.log2(peak))


class RawCodec(ExtentCodec):
    """A 16-bit source comes back exactly. Any other keeps 16 bits below its own peak, loud or faint."""

    name = "raw"
    rung = Waveform

    def encode_body(self, sound: Waveform) -> bytes:
        extent = Extent.of(sound)
        exponent = peak_exponent(sound.samples)
        pcm = np.rint(np.ldexp(sound.samples, _FRACTION_BITS - exponent)).astype("<i2")
        return extent.to_bytes() + exponent.to_bytes(signed=True) + pcm.tobytes()

    def decode_body(self, body: bytes) -> Waveform:
        extent, rest = Extent.split(body)
        exponent = int.from_bytes(rest[:1], signed=True)
        if len(rest) != 1 + 2 * extent.samples or not _LOWEST_EXPONENT <= exponent <= HIGHEST_EXPONENT:
            raise PacketError("the raw packet is cut short or damaged")
        pcm = np.frombuffer(rest, "<i2", offset=1).astype(np.float32)
        return Waveform(np.ldexp(pcm, exponent - _FRACTION_BITS, out=pcm), extent.rate)
