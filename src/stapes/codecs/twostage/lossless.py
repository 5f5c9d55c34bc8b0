"""The lossless stage: whole numbers to bytes, by our range coder, Brotli or Zstandard."""

from typing import Literal

import numpy as np

from stapes.codecs import _entropy
from stapes.codecs.twostage import brotli_zstd
from stapes.codecs.twostage.brotli_zstd import Dictionary
from stapes.errors import PacketError
from stapes.util.arrays import Ints

Backend = Literal["range", "brotli", "zstd"]
MAX_VALUE = 2**24 - 1

_ESCAPE = 255
_MOST_BYTES_A_VALUE = 5


def compress(values: Ints, backend: Backend, shared: Dictionary | None = None) -> bytes:
    """`values` are blocks by coefficients, none beyond `MAX_VALUE`."""
    if backend == "range":
        return _entropy.twostage_encode(values.astype(np.int32).tobytes(), values.shape[1])
    return (brotli_zstd.to_brotli if backend == "brotli" else brotli_zstd.to_zstd)(as_bytes(values), shared)


def decompress(stream: bytes, shape: tuple[int, int], backend: Backend, shared: Dictionary | None) -> Ints:
    """Whatever the stream claims, little more is unpacked than values of this shape can need."""
    count = shape[0] * shape[1]
    try:
        if backend == "range":
            return np.frombuffer(_entropy.twostage_decode(stream, *shape), np.int32).reshape(shape)
        unpack = brotli_zstd.from_brotli if backend == "brotli" else brotli_zstd.from_zstd
        return _from_bytes(unpack(stream, shared, _MOST_BYTES_A_VALUE * count), count).reshape(shape)
    except ValueError as error:
        raise PacketError(f"the twostage packet is cut short or damaged ({error})") from error


def as_bytes(values: Ints) -> bytes:
    """A byte a value, counting 0, -1, 1, -2 and so on; then four for each that a byte could not hold."""
    folded = np.where(values < 0, -2 * values - 1, 2 * values).ravel().astype("<u4")
    return bytes(np.minimum(folded, _ESCAPE).astype(np.uint8)) + bytes(folded[folded >= _ESCAPE])


def _from_bytes(data: bytes, count: int) -> Ints:
    folded = np.frombuffer(data[:count], np.uint8).astype(np.int64)
    escaped = folded == _ESCAPE
    if len(data) != count + 4 * escaped.sum():
        raise ValueError("it holds the wrong number of values")
    folded[escaped] = np.frombuffer(data[count:], "<u4")
    if folded.max() > 2 * MAX_VALUE:
        raise ValueError("a value is out of range")
    return np.where(folded % 2, -(folded + 1) // 2, folded // 2)
