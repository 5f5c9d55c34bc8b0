"""Telling a packet from another kind of LoRaWAN frame.

A digest spends no byte on a checksum, so nearly any bytes after its header decode. But a real one describes
a sound that can exist, and being range-coded it has no fixed layout. The same goes for tags, whose levels
must fit each other.
"""

import math
from collections.abc import Collection, Sequence
from itertools import compress, pairwise

import numpy as np

from stapes.codecs.digest import DigestCodec, dequantised, entropy_decoded
from stapes.codecs.registry import packet_class
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.audioset import CLASSES
from stapes.errors import PacketError
from stapes.signal.digest_batch import DigestBatch
from stapes.signal.levels import FAST_SECONDS
from stapes.signal.rungs import DEAD_DB, Digest, Tags
from stapes.tasks.listen import HEARD
from stapes.util.arrays import Bools, Floats

RUN = 3
"""So many varied frames in a row show that a port carries packets."""
STEADY_RUN = 10
"""A very steady sound gives frames that hardly vary. So many, with no clip between them, count as packets."""
SHORT_BYTES = 24
"""Status messages are mostly shorter than this."""

# Cayenne LPP's types and the bytes of their values: myDevices' own, then those that ElectronicCats added.
_LPP_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 101: 2, 102: 1, 103: 2, 104: 1, 113: 6, 115: 2, 134: 6, 136: 9}
_LPP_BYTES |= {100: 4, 116: 2, 117: 2, 118: 4, 120: 1, 121: 2, 125: 2, 128: 2, 130: 4, 131: 4, 132: 2}
_LPP_BYTES |= {133: 4, 135: 3, 142: 1}
_LPP_CHANNELS = 32  # The format allows 256, but devices count from 0 or 1, and random bytes do not.
_IMPOSSIBLE_DB = 15  # The coarse outline of a pure tone overshoots by up to half of this.
_VARIED_SHARE = 0.8
_ALIKE_DB = 6
_LOUDEST_DB = 3  # Full scale, at the A filter's highest gain, is below this.
_LONGEST_TAGS_SECONDS = 60
_CAYENNE = "it is a Cayenne LPP message, not a packet"
_IMPOSSIBLE = "it is no digest: its spectrum holds far more power than its level"


def why_foreign(packet: bytes) -> str:
    """Why a frame that parses as a packet is none, if that shows in the frame alone."""
    return why_each_foreign([packet])[packet]


def why_each_foreign(packets: Collection[bytes]) -> dict[bytes, str]:
    digests, others = _by_codec(packets)
    causes = {packet: _why_no_tags(packet) for packet in others}
    if digests:
        batch = _decoded(digests)
        are_impossible = (_surplus(batch) > _IMPOSSIBLE_DB) & ~_is_dead(batch)
        causes |= dict.fromkeys(compress(digests, are_impossible), _IMPOSSIBLE)
    return {packet: _CAYENNE if _is_cayenne(packet) else causes.get(packet, "") for packet in packets}


def _why_no_tags(packet: bytes) -> str:
    try:
        tags = _tags(packet)
    except PacketError as error:
        return str(error)
    # A peak of one instant gives the Fast detector all the clip's energy, and no peak can give it more.
    if tags and tags.lafmax > min(_LOUDEST_DB, tags.laeq + 10 * math.log10(tags.seconds / FAST_SECONDS) + 2):
        return "it is no tags packet: no sound has such levels"
    return ""


def is_convincing(packet: bytes) -> bool:
    """Whether its spectra fit its level and each other, as in most real digests and 2% of random ones."""
    if tags := _tags(packet):
        return _names_one_sound(tags)
    return packet_class(packet) is DigestCodec and bool(_are_convincing(_decoded([packet]))[0])


def sure_digests(packets: Collection[bytes]) -> set[bytes]:
    """Those that are too long or too convincing for a status message."""
    digests, _ = _by_codec(packets)
    sure = {packet for packet in digests if len(packet) >= SHORT_BYTES}
    if short := [packet for packet in digests if len(packet) < SHORT_BYTES]:
        sure.update(compress(short, _are_convincing(_decoded(short))))
    return sure


def goes_with(packet: bytes, known: bytes) -> bool:
    """Whether it may come from the sensor that sent the `known` packet. A status message may share a port."""
    if sure_digests([packet]):
        return True
    if packet_class(packet) is not packet_class(known):
        return False
    if (tags := _tags(packet)) and not why_foreign(known) and (usual := _tags(known)):
        if tags.tagger is None or usual.tagger is None:
            return tags.seconds == usual.seconds
        return tags.tagger == usual.tagger
    if len(packet) == len(known):
        return True
    if (one := _digest(packet)) is None or (other := _digest(known[: len(packet)])) is None:
        return True  # Other codecs' packets vary in length.
    return bool(max(abs(one.level - other.level), np.abs(one.steady - other.steady).mean()) < _ALIKE_DB)


def has_varied_run(packets: Sequence[bytes]) -> bool:
    """Whether some in a row differ in nearly every byte of their second halves, as no status messages do."""
    steps = [_varies(*pair) for pair in pairwise(packets)]
    return any(all(steps[at : at + RUN - 1]) for at in range(len(steps) - RUN + 2))


def _varies(first: bytes, second: bytes) -> bool:
    differs = [one != other for one, other in zip(first, second, strict=False)]
    tail = differs[len(differs) // 2 :]
    return len(tail) >= 5 and sum(tail) >= _VARIED_SHARE * len(tail)


def _is_cayenne(frame: bytes) -> bool:
    """Readings, each a channel, a type and a value, fill it exactly."""
    at = 0
    while at + 1 < len(frame) and frame[at] < _LPP_CHANNELS and frame[at + 1] in _LPP_BYTES:
        at += 2 + _LPP_BYTES[frame[at + 1]]
    return at == len(frame)


def _by_codec(packets: Collection[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The digests, and the others."""
    digests: list[bytes] = []
    others: list[bytes] = []
    for packet in packets:
        (digests if packet_class(packet) is DigestCodec else others).append(packet)
    return digests, others


def _decoded(digests: list[bytes]) -> DigestBatch:
    return dequantised([entropy_decoded(DigestCodec.body(packet)) for packet in digests])


def _digest(packet: bytes) -> Digest | None:
    digest = DigestCodec().decode(packet) if packet_class(packet) is DigestCodec else None
    return digest if isinstance(digest, Digest) else None


def _tags(packet: bytes) -> Tags | None:
    return TagsCodec().decode(packet) if packet_class(packet) is TagsCodec else None


def _names_one_sound(tags: Tags) -> bool:
    """Whether its two best classes are of one source, at levels that a microphone gives."""
    if len(tags.classes) < 2 or tags.probabilities[0] < HEARD or tags.seconds > _LONGEST_TAGS_SECONDS:
        return False
    first, second = (CLASSES[index] for index in tags.classes[:2].tolist())
    is_akin = first.source == second.source or (first.pollution and second.pollution)
    return bool(is_akin and tags.laeq > DEAD_DB and tags.lafmax - tags.la90 < 60)


def _are_convincing(digests: DigestBatch) -> Bools:
    crest, surplus = digests.transient - digests.steady, _surplus(digests)
    fits = (
        (surplus > -3) & (surplus < 1.5) & (np.percentile(crest, 10, axis=1) > 0) & (crest.mean(axis=1) < 25)
    )
    convincing: Bools = fits | _is_dead(digests)
    return convincing


def _is_dead(digests: DigestBatch) -> Bools:
    """The digest of a dead microphone, whose every band stands at the floor."""
    loudest: Floats = np.maximum(digests.steady, digests.transient).max(axis=1)
    return (loudest < DEAD_DB) & (digests.level < DEAD_DB)


def _surplus(digests: DigestBatch) -> Floats:
    """By how many dB the steady spectrum's power exceeds the level."""
    top = digests.steady.max(axis=1)
    shares = np.exp((digests.steady - top[:, None]) * (math.log(10) / 10))
    surplus: Floats = top + 10 * np.log10(shares.sum(axis=1)) - digests.level
    return surplus
