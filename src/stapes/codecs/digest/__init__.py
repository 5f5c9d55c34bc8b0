"""The `digest` codec: a clip's statistics in 11 to 222 bytes, the most telling bits first.

This package turns a `Digest` into integers and back; csrc/core/digest_model.c orders and codes their bits.
docs/formats/digest.md specifies both.
"""

from stapes.codecs.digest.codec import DigestCodec
from stapes.codecs.digest.fields import (
    MAX_BYTES,
    MIN_BYTES,
    entropy_decoded,
    is_digest,
    is_whole,
    read_fields,
)
from stapes.codecs.digest.quantising import dequantised
from stapes.codecs.digest.spectra import aligned

__all__ = [
    "MAX_BYTES",
    "MIN_BYTES",
    "DigestCodec",
    "aligned",
    "dequantised",
    "entropy_decoded",
    "is_digest",
    "is_whole",
    "read_fields",
]
