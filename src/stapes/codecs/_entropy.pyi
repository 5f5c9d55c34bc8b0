from stapes.util.arrays import Ints

def mel_encode(
    header: tuple[int, int, int, int],
    level: int,
    thrift: int,
    blocks: Ints,
    values: Ints,
    output: bytearray,
    /,
) -> int:
    """The stream's length, which may exceed `output`'s. `values` (int32) become what the decoder gets."""

def mel_header(body: bytes, /) -> tuple[int, int, int, int]:
    """Milliseconds, bandwidth and bands. A `ValueError` says what is wrong with the packet."""

def mel_decode(body: bytes, /) -> tuple[int, bytes, bytes]:
    """The level, the blocks and the values. A `ValueError` says what is wrong with the packet."""

def encode_digest(fields: bytes, size: int, /) -> bytes: ...
def decode_digest(version: int, body: bytes, /) -> bytes | None: ...
def twostage_encode(values: bytes, size: int, /) -> bytes:
    """`values` are int32, in blocks of `size`."""

def twostage_decode(stream: bytes, blocks: int, size: int, /) -> bytes:
    """The values. A `ValueError` says what is wrong with the stream."""
