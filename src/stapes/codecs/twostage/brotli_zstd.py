"""Brotli and Zstandard, with or without a dictionary. A bad stream raises `ValueError`.

They load only when used, so that a plain install can read a packet's header.
"""

from typing import Any, NamedTuple, Self

from stapes.errors import ModelError

_ZSTD_LEVEL = 19


class Dictionary(NamedTuple):
    dictionary: bytes
    """Typical bytes, to which a stream may refer."""
    primer: bytes
    """The same as the start of a Brotli stream. Brotli's binding takes no dictionary; a packet that goes on
    from this start has the same use of it."""

    @classmethod
    def of(cls, typical: bytes) -> Self:
        return cls(typical, _primed(typical)[1])


def to_brotli(data: bytes, shared: Dictionary | None) -> bytes:
    import brotli

    if shared is None:
        return bytes(brotli.compress(data))
    compressor, primer = _primed(shared.dictionary)
    if primer != shared.primer:
        raise ModelError(
            "this version of Brotli reads the weights' dictionary in another way than the one that "
            "fitted them: leave out +dictionary"
        )
    return bytes(compressor.process(data) + compressor.finish())


def from_brotli(stream: bytes, shared: Dictionary | None, limit: int) -> bytes:
    import brotli

    known, primer = shared or (b"", b"")
    decompressor = brotli.Decompressor()
    try:
        data: bytes = decompressor.process(primer + stream, output_buffer_limit=len(known) + limit + 1)
    except brotli.error as error:
        raise ValueError(error) from error
    if not decompressor.is_finished():
        raise ValueError("its Brotli stream does not end where it should")
    return data[len(known) :]


def to_zstd(data: bytes, shared: Dictionary | None) -> bytes:
    import zstandard

    return zstandard.ZstdCompressor(_ZSTD_LEVEL, _zstd_dictionary(shared)).compress(data)


def from_zstd(stream: bytes, shared: Dictionary | None, limit: int) -> bytes:
    import zstandard

    try:
        if not 0 < zstandard.frame_content_size(stream) <= limit:
            raise ValueError("its Zstandard frame states no size, or a wrong one")
        return zstandard.ZstdDecompressor(_zstd_dictionary(shared)).decompress(stream, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error


def _primed(dictionary: bytes) -> tuple[Any, bytes]:
    import brotli

    compressor = brotli.Compressor()
    return compressor, compressor.process(dictionary) + compressor.flush()


def _zstd_dictionary(shared: Dictionary | None) -> Any:
    import zstandard

    return shared and zstandard.ZstdCompressionDict(shared.dictionary, zstandard.DICT_TYPE_RAWCONTENT)
