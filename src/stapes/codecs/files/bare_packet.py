"""A file that holds one packet and no framing, as a server or a network's console hands it out."""

import hashlib
from typing import BinaryIO

from stapes.codecs.container import Record, scan
from stapes.codecs.header import MAX_PACKET_BYTES
from stapes.codecs.registry import packet_class
from stapes.errors import StapesError

_LONGEST_HEADER = 258


def bare_record(file: BinaryIO) -> Record | None:
    """The file's packet as a stream of its own, or `None` if the file is anything else."""
    try:
        lead = file.read(_LONGEST_HEADER)
        codec = packet_class(lead)
        packet = lead + file.read(MAX_PACKET_BYTES)
        seconds = codec.seconds(codec.body(packet))
    except StapesError:
        return None
    if any(isinstance(item, Record) for item in scan(packet)):  # A `.stapes` file with a damaged start.
        return None
    return Record(
        packet, int.from_bytes(hashlib.sha256(packet).digest()[:8]), 0, None, 0.0, round(seconds, 6)
    )
