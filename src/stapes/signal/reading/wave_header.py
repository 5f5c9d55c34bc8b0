"""What FFmpeg does not tell of a WAV file: whether its length is true, and its GUANO metadata."""

import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

_CHUNK = struct.Struct("<4sI")
_CHUNK_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")
_MAX_CHUNKS = 1_000
_MAX_GUANO_BYTES = 1 << 20


def is_wave(file: BinaryIO) -> bool:
    return next(_chunks(file), None) is not None


def understates_length(file: BinaryIO) -> bool:
    """Whether this is a WAV file with more samples after the place where its header says that they end."""
    size = file.seek(0, os.SEEK_END)
    for name, position, length in _chunks(file):
        if name == b"data":
            # Writers disagree on the byte that pads a chunk of odd length.
            ends = {position + length, position + length + length % 2}
            return not any(_samples_end_at(file, end, size) for end in ends)
    return False


def guano_text(file: BinaryIO) -> str | None:
    for name, _, length in _chunks(file):
        if name == b"guan":
            return file.read(min(length, _MAX_GUANO_BYTES)).decode(errors="replace")
    return None


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, position and length, with the file at that position."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(36)
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:12] != b"WAVE":
        return
    position = 12
    for _ in range(_MAX_CHUNKS):
        if position + _CHUNK.size > size:
            return
        file.seek(position)
        name, length = _CHUNK.unpack(file.read(_CHUNK.size))
        position += _CHUNK.size
        if name == b"data" and head[12:16] == b"ds64":
            length = int.from_bytes(head[28:36], "little")
        yield name, position, length
        position += length + length % 2


def _samples_end_at(file: BinaryIO, position: int, size: int) -> bool:
    """Whether what follows is nothing, another chunk or an ID3 tag."""
    if position + _CHUNK.size > size:
        return True
    file.seek(position)
    name, length = _CHUNK.unpack(file.read(_CHUNK.size))
    if name in (b"LIST", b"ID3\2", b"ID3\3", b"ID3\4") or (name[:3] == b"TAG" and size - position == 128):
        return True
    return bool(_CHUNK_NAME.fullmatch(name)) and position + _CHUNK.size + length <= size
