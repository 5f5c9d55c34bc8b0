"""From decoded frames to blocks of mono samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer

from stapes.errors import AudioError
from stapes.signal.reading.demuxing import Gap, frames, measured_seconds, open_container, stated_seconds
from stapes.signal.reading.feed import Feed
from stapes.signal.reading.wave_header import guano_text
from stapes.signal.rungs import CANCELLED, MAX_CHANNELS, MAX_RATE, MIN_RATE, cancel
from stapes.util.arrays import Floats

MAX_LOST_SECONDS = 3_600
_BLOCK_SAMPLES = 1 << 16
_MAX_PADDING_SAMPLES = 1 << 13
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Block(NamedTuple):
    samples: Floats
    rate: int
    flaw: str | None = None
    """Why these samples only stand in for the sound."""
    skipped: int = 0
    """How many samples the recorder chose not to keep here. Such a block has none of its own."""


class Recording(NamedTuple):
    blocks: Iterator[Block]
    """All that can be read; then an `AudioError`, if the rest cannot."""
    estimated_seconds: float
    tags: dict[str, str]


@contextmanager
def decoding(file: BinaryIO, channel: int | None = None) -> Iterator[Recording]:
    """`channel` counts from 1. Without it, the channels are mixed."""
    guano = guano_text(file)
    with open_container(file) as (container, feed):
        tags = container.streams.audio[0].metadata | container.metadata
        tags = {key.lower(): value for key, value in tags.items()} | ({"guano": guano} if guano else {})
        yield Recording(_blocks(container, feed, channel), (container.duration or 0) / av.time_base, tags)


def true_seconds(file: BinaryIO) -> float:
    with open_container(file) as (container, feed):
        return measured_seconds(container, feed)


def _blocks(container: InputContainer, feed: Feed, channel: int | None) -> Iterator[Block]:
    """Frames are gathered before NumPy sees them, and the last are held until their padding is known."""
    queue, form = av.AudioFifo(), None
    seconds = lost_seconds = 0.0
    rate = 0

    def drained(count: int) -> Iterator[Block]:
        frame = queue.read(count) if count > 0 else None
        if frame is not None:
            yield _mono(frame, channel)

    try:
        for item in frames(container, feed):
            if isinstance(item, Gap):
                yield from drained(queue.samples)
                seconds += item.samples / _checked_rate(item.rate)
                lost_seconds += item.samples / item.rate
                if lost_seconds > MAX_LOST_SECONDS:
                    raise AudioError(f"the file is damaged: over {MAX_LOST_SECONDS} s are missing")
                for done in range(0, item.samples, _BLOCK_SAMPLES):
                    filler = np.zeros(min(_BLOCK_SAMPLES, item.samples - done), np.float32)
                    yield Block(filler, item.rate, "the file is damaged")
                continue
            if form != (form := (item.sample_rate, item.format.name, item.layout.name)):
                yield from drained(queue.samples)
                queue, rate = av.AudioFifo(), _checked_rate(item.sample_rate)
                if item.layout.nb_channels > MAX_CHANNELS:
                    raise AudioError(
                        f"it has {item.layout.nb_channels} channels; the limit is {MAX_CHANNELS}"
                    )
                if channel and channel > item.layout.nb_channels:
                    raise AudioError(f"it has no channel {channel}, only {item.layout.nb_channels}")
            item.pts = None
            queue.write(item)
            seconds += item.samples / rate
            if queue.samples >= _BLOCK_SAMPLES + _MAX_PADDING_SAMPLES:
                yield from drained(queue.samples - _MAX_PADDING_SAMPLES)
    except AudioError:
        yield from drained(queue.samples)
        raise
    stated = stated_seconds(container)
    excess = 0 if stated is None else round((seconds - stated) * rate)
    yield from drained(queue.samples - (excess if 0 < excess <= _MAX_PADDING_SAMPLES else 0))
    # An MP4 track's duration may include the encoder's delay, and the drift of the recorder's clock.
    slack = 0 if container.format.name == "flac" else _MAX_PADDING_SAMPLES + 1e-3 * seconds * rate
    if -excess > slack:
        raise AudioError(f"the file is cut short or damaged: its header promises {stated:.3f} s")


def _checked_rate(rate: int) -> int:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"its sample rate is {rate} Hz; the limits are {MIN_RATE} and {MAX_RATE} Hz")
    return rate


def _mono(frame: av.AudioFrame, chosen: int | None) -> Block:
    """The chosen channel, or the mean of all as in `Waveform.from_samples`."""
    kind = np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
    count = frame.layout.nb_channels
    planes = count if frame.format.is_planar else 1
    channels: list[Floats] = []
    for index in range(planes):  # Not `to_ndarray`, which would copy them all.
        plane = np.frombuffer(cast(bytes, AudioPlane(frame, index)), kind, frame.samples * count // planes)
        channels.extend(plane.reshape(frame.samples, -1).T)
    if chosen:
        channels = [channels[chosen - 1]]
    with np.errstate(over="ignore", invalid="ignore"):
        mono = channels[0].astype(np.float32)
        for channel in channels[1:]:
            mono += channel
        cancelled = cancel(channels, mono)
        mono /= len(channels) * (1 if kind.kind == "f" else 2.0 ** (8 * kind.itemsize - 1))
    if kind.kind == "u":
        mono -= 1
    return Block(mono, frame.sample_rate, CANCELLED if cancelled else None)
