"""From an audio file to blocks of mono samples, through FFmpeg's libraries."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.audio.plane import AudioPlane

from stapes.arrays import Floats
from stapes.errors import AudioError
from stapes.signal.wave_header import understates_length

# No listed format can refer to another file, and with no protocol allowed none could be opened.
_OPTIONS = {"format_whitelist": "wav,flac,ogg,mp3,mov", "protocol_whitelist": "none"}
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Block(NamedTuple):
    samples: Floats
    rate: int


def blocks(file: BinaryIO) -> Iterator[Block]:
    options = _OPTIONS | {"ignore_length": str(int(understates_length(file)))}
    file.seek(0)
    try:
        with av.open(file, "r", container_options=options, metadata_errors="replace") as container:
            for frame in container.decode(audio=0):
                kind = np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
                channels = frame.layout.nb_channels
                if frame.format.is_planar:
                    array = np.stack(
                        [np.frombuffer(AudioPlane(frame, i), kind, frame.samples) for i in range(channels)]
                    )
                else:
                    array = (
                        np.frombuffer(AudioPlane(frame, 0), kind, frame.samples * channels)
                        .reshape(-1, channels)
                        .T
                    )
                floats = array.astype(np.float32)
                if kind.kind != "f":
                    floats = floats / 2 ** (8 * kind.itemsize - 1) - int(kind.kind == "u")
                yield Block(floats.mean(axis=0), frame.sample_rate)
    except av.FFmpegError as error:
        raise AudioError(f"not readable as audio: {error.strerror}") from error
