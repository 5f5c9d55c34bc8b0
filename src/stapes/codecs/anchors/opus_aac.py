"""Opus and AAC-LC through PyAV: the codec's frames with no container, and its delay removed."""

import math
import struct
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, cast

import av
import numpy as np

from stapes.codecs.anchors.raw import HIGHEST_EXPONENT, peak_exponent
from stapes.codecs.base import Setting
from stapes.codecs.clip_header import Extent, ExtentCodec
from stapes.errors import PacketError
from stapes.signal.rungs import MAX_AMPLITUDE, Waveform
from stapes.util.arrays import Floats

_FIELDS = struct.Struct("<IBb")
"""The bitrate asked for, the power of two that scales the decoded sound, and its lag in samples."""
_LONG_FRAME = 0xFF
"""A length byte of this value is followed by the length in two bytes."""


class _PerceptualCodec(ExtentCodec):
    rung = Waveform
    library: ClassVar[str]
    """FFmpeg's name for the encoder and the decoder."""
    sample_format: ClassVar[str]
    options: ClassVar[Mapping[str, str]]
    rates: ClassVar[tuple[int, ...]]
    """The rates that it codes at, lowest first."""
    varying_delay_seconds: ClassVar[float] = 0.0
    """How far its delay can stray from the fixed one."""

    @staticmethod
    @abstractmethod
    def _frame_samples(rate: int) -> int: ...

    @staticmethod
    @abstractmethod
    def _delay_samples(rate: int) -> int: ...

    @abstractmethod
    def _decoder(self, coded_rate: int) -> av.AudioCodecContext: ...

    def encode_body(self, sound: Waveform) -> bytes:
        extent = Extent.of(sound)
        # Opus clips at full scale, so louder sound is turned down here and up again when decoded.
        exponent = max(0, peak_exponent(sound.samples))
        coded = Waveform(np.ldexp(sound.samples, -exponent), sound.rate).resampled(self._coded_rate(extent))
        frames = self._encoded(coded, self._frame_count(extent))
        fields = _FIELDS.pack(self.value, exponent, self._lag(sound, frames))
        return extent.to_bytes() + fields + b"".join(map(_with_length, frames))

    def decode_body(self, body: bytes) -> Waveform:
        extent, rest = Extent.split(body)
        frames = list(_frames(rest[_FIELDS.size :], self._frame_count(extent)))
        _, exponent, lag = _FIELDS.unpack_from(rest)
        if exponent > HIGHEST_EXPONENT:
            raise PacketError(f"the {self.name} packet's scale is damaged")
        samples = np.ldexp(_window(self._decoded(frames, extent), lag, extent.samples), exponent)
        return Waveform(np.clip(samples, -MAX_AMPLITUDE, MAX_AMPLITUDE, out=samples), extent.rate)

    @classmethod
    def value_of(cls, body: bytes) -> int:
        return int.from_bytes(Extent.split(body)[1][:4], "little")

    def _coded_rate(self, extent: Extent) -> int:
        return next((rate for rate in self.rates if rate >= extent.rate), self.rates[-1])

    def _frame_count(self, extent: Extent) -> int:
        """The frames that cover the delay and the clip."""
        rate = self._coded_rate(extent)
        samples = -(-extent.samples * rate // extent.rate)
        return math.ceil((self._delay_samples(rate) + samples) / self._frame_samples(rate))

    def _lag(self, sound: Waveform, frames: list[bytes]) -> int:
        """By how many samples the frames trail their source once the fixed delay is removed."""
        reach = math.ceil(self.varying_delay_seconds * sound.rate)
        if not reach:
            return 0
        decoded = self._decoded(frames, Extent.of(sound))
        lags = sorted(range(-reach, reach + 1), key=abs)
        return max(lags, key=lambda lag: float(sound.samples @ _window(decoded, lag, len(sound.samples))))

    def _encoded(self, sound: Waveform, count: int) -> list[bytes]:
        encoder = cast(av.AudioCodecContext, av.CodecContext.create(self.library, "w"))
        encoder.sample_rate = sound.rate
        encoder.layout = "mono"
        encoder.format = self.sample_format
        encoder.bit_rate = self.value
        encoder.thread_count = 1
        encoder.options = dict(self.options)
        padded = np.zeros((1, count * self._frame_samples(sound.rate)), np.float32)
        padded[0, : len(sound.samples)] = sound.samples
        whole = av.AudioFrame.from_ndarray(padded, self.sample_format, "mono")
        whole.sample_rate = sound.rate
        whole.pts = 0
        return [bytes(frame) for frame in [*encoder.encode(whole), *encoder.encode(None)][:count]]

    def _decoded(self, frames: list[bytes], extent: Extent) -> Floats:
        decoder = self._decoder(self._coded_rate(extent))
        decoder.thread_count = 1
        rate = decoder.sample_rate
        samples: Floats = np.empty((len(frames), self._frame_samples(rate)), np.float32)
        expected = [(rate, 1, samples.shape[1])]
        for row, frame in zip(samples, frames, strict=True):
            try:
                pieces = decoder.decode(av.Packet(frame))
            except av.FFmpegError as error:
                raise PacketError(f"the {self.name} packet is damaged: {error.strerror}") from error
            if [(piece.sample_rate, piece.layout.nb_channels, piece.samples) for piece in pieces] != expected:
                raise PacketError(f"the {self.name} packet holds a frame of the wrong size")
            row[:] = pieces[0].to_ndarray()[0]
        if not np.all(np.abs(samples) <= MAX_AMPLITUDE):
            raise PacketError(f"the {self.name} packet is damaged: it decodes to impossible values")
        return Waveform(samples.ravel()[self._delay_samples(rate) :], rate).resampled(extent.rate).samples


class OpusCodec(_PerceptualCodec):
    name = "opus"
    setting = Setting("bit/s", 6_000, 256_000, 6_000)
    library = "libopus"
    sample_format = "flt"
    options: ClassVar = {"application": "audio", "vbr": "on", "frame_duration": "120"}
    rates = (8_000, 12_000, 16_000, 24_000, 48_000)
    varying_delay_seconds = 125e-6  # The speech layer's filters delay each frequency differently.

    @staticmethod
    def _frame_samples(rate: int) -> int:
        return rate * 120 // 1000

    @staticmethod
    def _delay_samples(rate: int) -> int:
        return rate * 65 // 10_000

    def _decoder(self, coded_rate: int) -> av.AudioCodecContext:
        decoder = cast(av.AudioCodecContext, av.CodecContext.create(self.library, "r"))
        decoder.sample_rate = 48_000  # FFmpeg decodes Opus at no other rate.
        decoder.layout = "mono"
        decoder.options = {"request_sample_fmt": self.sample_format}
        return decoder


class AacCodec(_PerceptualCodec):
    name = "aac"
    setting = Setting("bit/s", 4_000, 256_000, 32_000)
    library = "aac"
    sample_format = "fltp"
    options: ClassVar = {"profile": "aac_low", "flags": "+bitexact"}  # The flag keeps FFmpeg's name out.
    rates = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 64_000, 88_200, 96_000)

    @staticmethod
    def _frame_samples(rate: int) -> int:
        return 1024

    @staticmethod
    def _delay_samples(rate: int) -> int:
        return 1024

    def _decoder(self, coded_rate: int) -> av.AudioCodecContext:
        decoder = cast(av.AudioCodecContext, av.CodecContext.create(self.library, "r"))
        decoder.sample_rate = coded_rate
        # An AudioSpecificConfig: object type 2 (LC), the rate's index from the highest down, one channel.
        decoder.extradata = (2 << 11 | self.rates[::-1].index(coded_rate) << 7 | 1 << 3).to_bytes(2)
        return decoder


def _window(samples: Floats, start: int, length: int) -> Floats:
    """`length` samples from `start` on, with zeros where there are none."""
    before = max(0, -start)
    inside = samples[start + before : start + length]
    return np.pad(inside, (before, length - before - len(inside)))


def _with_length(frame: bytes) -> bytes:
    if len(frame) < _LONG_FRAME:
        return bytes([len(frame)]) + frame
    return bytes([_LONG_FRAME]) + len(frame).to_bytes(2, "little") + frame


def _frames(data: bytes, count: int) -> Iterator[bytes]:
    """Exactly `count` frames, which must fill `data`."""
    end = 0
    for _ in range(count):
        start, length = end + 1, int.from_bytes(data[end : end + 1])
        if length == _LONG_FRAME:
            start, length = start + 2, int.from_bytes(data[start : start + 2], "little")
        end = start + length
        if length == 0 or end > len(data):
            raise PacketError("the packet is cut short or damaged")
        yield data[start:end]
    if end != len(data):
        raise PacketError("the packet has bytes after its last frame")
