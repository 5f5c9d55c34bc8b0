"""A twostage packet's settings and body. docs/formats/twostage-packet.md gives the layout."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Self, get_args

from stapes.codecs.clip_header import Extent
from stapes.codecs.learned import FINGERPRINT_BYTES
from stapes.codecs.twostage.geometry import GAINS
from stapes.codecs.twostage.lossless import Backend
from stapes.errors import PacketError, SettingError
from stapes.signal.rungs import MAX_AMPLITUDE

PLAIN = 16
"""In place of a level: the latent itself, at 16 bits a value."""

_BACKENDS: tuple[Backend, ...] = get_args(Backend)
LOSSLESS_OPTIONS = (*_BACKENDS, "dictionary")
_OPTIONS = (*LOSSLESS_OPTIONS, "nearest", "floor")
_LAYOUT = struct.Struct(f"<BBb{FINGERPRINT_BYTES}s")
_OFFSET = struct.Struct("<f")
_BACKEND_BITS, _DICTIONARY_BIT, _FLOOR_BIT, _OFFSET_BIT = 3, 4, 8, 16


class Method(NamedTuple):
    """The second stage."""

    level: int
    backend: Backend = "range"
    dictionary: bool = False
    floor: bool = False

    @classmethod
    def named(cls, level: int, options: Sequence[str]) -> Self:
        given = set(options)
        if unknown := sorted(given.difference(_OPTIONS)):
            raise SettingError(f"twostage has no option {unknown[0]!r}; there are {', '.join(_OPTIONS)}")
        backends = [backend for backend in _BACKENDS if backend in given]
        if len(backends) > 1 or {"nearest", "floor"} <= given:
            raise SettingError("twostage takes one of range, brotli and zstd, and one of nearest and floor")
        method = cls(level, backends[0] if backends else "range", "dictionary" in given, "floor" in given)
        if flaw := method._flaw():
            raise SettingError(flaw)
        return method

    @property
    def options(self) -> list[str]:
        """Those that are not the default."""
        chosen = {self.backend: self.backend != "range", "dictionary": self.dictionary, "floor": self.floor}
        return [option for option, on in chosen.items() if on]

    def _flaw(self) -> str | None:
        if self.level >= PLAIN and self != Method(PLAIN):
            return f"twostage:{PLAIN} is the plain autoencoder, which has no second stage to take options"
        if self.dictionary and self.backend == "range":
            return "a dictionary is for Brotli or Zstandard: add +brotli or +zstd"
        return None


class Body(NamedTuple):
    extent: Extent
    method: Method
    gain: int
    fingerprint: bytes
    offset: float
    stream: bytes

    def to_bytes(self) -> bytes:
        level, backend, dictionary, floor = self.method
        flags = _BACKENDS.index(backend) | _DICTIONARY_BIT * dictionary | _FLOOR_BIT * floor
        offset = _OFFSET.pack(self.offset) if self.offset else b""
        fields = _LAYOUT.pack(level, flags | _OFFSET_BIT * bool(offset), self.gain, self.fingerprint)
        return self.extent.to_bytes() + fields + offset + self.stream

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        extent, rest = Extent.split(body)
        start = _LAYOUT.size + (_OFFSET.size if len(rest) > 1 and rest[1] & _OFFSET_BIT else 0)
        if len(rest) <= start:
            raise PacketError("the packet ends inside its header")
        level, flags, gain, fingerprint = _LAYOUT.unpack_from(rest)
        (offset,) = _OFFSET.unpack_from(rest, _LAYOUT.size) if flags & _OFFSET_BIT else (0.0,)
        backend = flags & _BACKEND_BITS
        if backend < len(_BACKENDS) and flags < 2 * _OFFSET_BIT and gain in GAINS:
            method = Method(
                level, _BACKENDS[backend], bool(flags & _DICTIONARY_BIT), bool(flags & _FLOOR_BIT)
            )
            if not method._flaw() and abs(offset) <= MAX_AMPLITUDE:
                return cls(extent, method, gain, fingerprint, offset, rest[start:])
        raise PacketError("the twostage packet's header is damaged")
