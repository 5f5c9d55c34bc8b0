"""What stands between an audio file and FFmpeg."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import av
from av.container import InputContainer

from stapes.errors import AudioError

_MAX_BARREN_BYTES = 32 << 20  # Room for cover art.


class Feed:
    """The file as FFmpeg reads it. It ends early where the disk fails, or where packets stop.

    FFmpeg would take the first for damage, and hold all of the second in memory.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, os.SEEK_END)
        self.seek, self.tell = file.seek, file.tell
        self._file = file
        file.seek(0)
        head = file.read(8)
        # MP4 and Matroska give each packet's size, and may hold any amount of index and video.
        self._unlimited = head[4:] in (b"ftyp", b"moov", b"mdat", b"wide") or head[:4] == b"\x1aE\xdf\xa3"
        self._barren = 0
        self._gave_up = False
        self._failure: OSError | None = None

    def read(self, count: int) -> bytes:
        self._gave_up |= self._barren > _MAX_BARREN_BYTES and not self._unlimited
        if self._gave_up or self._failure:
            return b""
        try:
            data = self._file.read(count)
        except OSError as error:
            self._failure, data = error, b""
        self._barren += len(data)
        return data

    def packets(self, container: InputContainer) -> Iterator["av.Packet[av.AudioStream]"]:
        for packet in container.demux(container.streams.audio[0]):
            self._barren = 0
            yield packet
        if self._gave_up and not self.is_blank_from(self.tell()):
            raise AudioError(f"the file is damaged: {_MAX_BARREN_BYTES >> 20} MiB in a row hold no sound")

    def is_blank_from(self, position: int) -> bool:
        """Whether all the rest is space that a recorder set aside and never filled."""
        former = self.tell()
        self.seek(position)
        blank = all(data == bytes(len(data)) for data in iter(lambda: self._file.read(1 << 20), b""))
        self.seek(former)
        return blank

    def check(self) -> None:
        if self._failure:
            raise self._failure
