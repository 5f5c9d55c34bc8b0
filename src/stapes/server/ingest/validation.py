"""What a message may hold, decided before anything is written or decoded."""

from collections.abc import Sequence
from typing import NamedTuple

from stapes.codecs.container import MAGIC, Damage, Record, pack_record, scan
from stapes.codecs.registry import packet_class
from stapes.errors import PacketError, StapesError
from stapes.protocol import MAX_RECORDS, Heartbeat
from stapes.server.errors import TooLargeError

LONGEST_SECONDS = 180
MOST_SAMPLES = 18_000_000
"""These two bound what one packet can cost to decode. A digest costs the same at any length."""

SAMPLE_BYTES = 1_024
"""So much is kept of bytes that are no whole record. They may be a recording."""

_SYNC, _MOST_SYNCS = b"\xd3\x1e", 20 * MAX_RECORDS
_YEAR_2000 = 946_684_800
_CLOCK_SLACK = 300


class Admitted(NamedTuple):
    record: Record
    codec: str
    seconds: float


class Refused(NamedTuple):
    reason: str
    data: bytes


Location = tuple[float, float]
"""Latitude and longitude, in degrees."""


class Arrival(NamedTuple):
    """What one message of a sensor has brought."""

    sensor_id: int
    admitted: Sequence[Admitted] = ()
    refused: Sequence[Refused] = ()
    location: Location | None = None
    is_expected: bool = True
    """Whether it should have brought a clip, as a battery report should not."""
    replayed: Sequence[Admitted] = ()
    heartbeat: Heartbeat | None = None


def admit(record: Record) -> Admitted | Refused:
    try:
        codec, seconds = described(record.packet)
    except StapesError as error:
        return Refused(str(error), pack_record(record))
    # A record's duration is exact and a packet's may be coarse, but only the packet's is proven.
    return Admitted(
        record, codec, record.seconds if abs(record.seconds - seconds) < 0.1 * seconds else seconds
    )


def described(packet: bytes) -> tuple[str, float]:
    """The codec and the duration of a packet that the server takes."""
    kind = packet_class(packet)
    body = kind.body(packet)
    seconds = kind.seconds(body)
    if not kind.fixed_cost and seconds > LONGEST_SECONDS:
        raise PacketError(
            f"the server takes {kind.name} clips of up to {LONGEST_SECONDS} s, not {seconds:g} s"
        )
    if kind.samples(body) > MOST_SAMPLES:
        raise PacketError(f"the server takes clips of up to {MOST_SAMPLES:,} samples, and this may hold more")
    return kind.name, seconds


def read_message(body: bytes) -> tuple[list[Admitted], list[Refused]]:
    """The records of a `.stapes` file."""
    too_many = TooLargeError(f"a message holds up to {MAX_RECORDS:,} records")
    if body.count(_SYNC) > _MOST_SYNCS:  # Each is a place where a damaged file must be searched.
        raise too_many
    admitted: list[Admitted] = []
    refused: list[Refused] = []
    for item in scan(body):
        if isinstance(item, Record):
            outcome = admit(item)
            if isinstance(outcome, Admitted):
                admitted.append(outcome)
            else:
                refused.append(outcome)
        elif item.end > item.start:
            refused.append(_sampled(item, body))
        if len(admitted) + len(refused) > MAX_RECORDS:
            raise too_many
    return admitted, refused


def _sampled(damage: Damage, body: bytes) -> Refused:
    size = damage.end - damage.start
    cut = f" ({size:,} bytes, of which the first are kept)" if size > SAMPLE_BYTES else ""
    return Refused(damage.cause + cut, body[damage.start : damage.start + min(size, SAMPLE_BYTES)])


def is_stapes_file(body: bytes) -> bool:
    return body.startswith((MAGIC, _SYNC))


def is_credible(time: float | None, now: float) -> bool:
    """Not of a clock that was never set, nor of one that runs ahead."""
    return time is not None and _YEAR_2000 <= time <= now + _CLOCK_SLACK
