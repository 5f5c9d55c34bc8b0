"""What fits a link: the codec, how often to take a clip, and how often to send."""

import math
from dataclasses import dataclass

from stapes.codecs.digest import MIN_BYTES
from stapes.codecs.registry import DEFAULT_SPEC, codec_class, split_spec
from stapes.edge.budget import lorawan
from stapes.edge.transports.uploader import BATCH_BYTES, BATCH_CLIPS, RECORD_BYTES
from stapes.errors import SettingError
from stapes.util.units import DAY, HOUR, MINUTE, duration, size

RESERVE = 0.1
"""The share of an allowance that is left for retries and restarts."""
CONNECTION_BYTES = 7_500
"""A name look-up, TCP's opening and closing, and a TLS handshake with a public chain of certificates."""
EXCHANGE_BYTES = 900
"""A request and its reply in TLS and TCP, with a heartbeat's body but without records."""
_SEGMENT_SHARE = 0.08  # TCP/IP headers of 52 bytes on each segment of 1,400 and on its acknowledgement.
_RECEIVE_WINDOWS = 3  # A class A device listens for this long after a frame, and cannot send.
_ROUND_INTERVALS = (
    *(1, 2, 5, 10, 12, 15, 20, 30, 40),
    *(MINUTE * count for count in (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 36, 40, 45)),
    *(HOUR * count for count in (1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 8, 12, 24)),
)


@dataclass(frozen=True)
class Packets:
    codec: str
    bytes: int

    @classmethod
    def of(cls, spec: str, clip: float, measured: int | None = None) -> "Packets":
        name, value = split_spec(spec)
        found = codec_class(name)
        if name in ("digest", "tags", "mel"):
            if measured is not None:
                raise SettingError(f"the setting of {name} fixes its size, so leave out --packet-bytes")
            codec = found(value)
            return cls(codec.spec, codec.value if codec.shortest_prefix else int(codec.value * clip / 8))
        if measured is None:
            raise SettingError(
                f"the size of {name} packets depends on the sound: encode a recording, "
                "and give the size that `stapes info` shows as --packet-bytes"
            )
        return cls(name if value is None else f"{name}:{value}", measured)


@dataclass(frozen=True)
class RadioPlan:
    region: lorawan.Region
    rate: lorawan.DataRate
    packets: Packets
    every: float
    spacing: int
    limited_by: str

    @property
    def airtime(self) -> float:
        return self.rate.airtime(self.packets.bytes)


@dataclass(frozen=True)
class DataPlan:
    packets: Packets
    every: float
    batch: float
    rounding: int

    @property
    def daily_bytes(self) -> float:
        """As billed: each batch has a connection of its own, and may bring a heartbeat."""
        clips = math.ceil(round(self.batch / self.every, 6))
        records = clips * (RECORD_BYTES + self.packets.bytes)
        requests = min(clips, max(math.ceil(clips / BATCH_CLIPS), math.ceil(records / BATCH_BYTES)))
        sent = CONNECTION_BYTES + EXCHANGE_BYTES * (1 + requests) + records * (1 + _SEGMENT_SHARE)
        step = max(self.rounding, 1)
        return math.ceil(sent / step) * step * DAY / self.batch


def plan_radio(
    region: lorawan.Region,
    rate: lorawan.DataRate,
    packets: Packets | None,
    clip: float,
    every: float | None,
    fair_use: bool,
) -> RadioPlan:
    """The most frequent clips; or, at a given interval, the largest digest up to the default one."""
    if packets and packets.bytes > rate.payload:
        raise SettingError(
            f"{packets.codec} takes {packets.bytes} bytes a clip, "
            f"and a frame at DR{rate.number} in {region.name} holds {rate.payload}"
        )
    for choice in [packets] if packets else _digests(rate.payload):
        airtime = rate.airtime(choice.bytes)
        limits = {"receive windows": airtime + _RECEIVE_WINDOWS}
        if region.duty_cycle:
            limits["duty cycle"] = airtime / region.duty_cycle
        if fair_use:
            limits["fair use"] = DAY / (lorawan.FAIR_USE_SECONDS // airtime)
        limit = max(limits, key=limits.__getitem__)
        spacing = math.ceil(limits[limit])
        if every is None:  # Longer than the spacing, so that a backlog shrinks.
            every = next(interval for interval in _intervals(clip) if interval > spacing)
        if every >= spacing:
            return RadioPlan(region, rate, choice, every, spacing, limit)
    raise SettingError(
        f"a clip every {duration(every or 0)} does not fit: even for {choice.codec}, "
        f"the limit is one in {duration(spacing)} ({limit})"
    )


def plan_data(
    daily_bytes: float, rounding: int, packets: Packets | None, clip: float, every: float | None
) -> DataPlan:
    """Clips as often as fits when connections get half of the allowance; then batches as often as fits."""
    budget = daily_bytes * (1 - RESERVE)
    batches = [interval for interval in _ROUND_INTERVALS if interval >= MINUTE]
    connection = max(rounding, CONNECTION_BYTES + 2 * EXCHANGE_BYTES)
    prompt = [batch for batch in batches[:-1] if connection * DAY / batch > budget / 2]
    longest = batches[-1] if every else batches[len(prompt)]
    for choice in [packets] if packets else _digests(lorawan.MAX_PAYLOAD):
        for interval in [every] if every else _intervals(clip):
            for batch in sorted({max(batch, interval) for batch in batches if batch <= longest}):
                plan = DataPlan(choice, interval, batch, rounding)
                if plan.daily_bytes <= budget:
                    return plan
    raise SettingError(
        f"the allowance gives {size(daily_bytes)} a day, and even {plan.packets.codec} every "
        f"{duration(plan.every)}, sent every {duration(plan.batch)}, "
        f"needs {size(plan.daily_bytes / (1 - RESERVE))}"
    )


def _digests(most: int) -> list[Packets]:
    largest = min(most, Packets.of(DEFAULT_SPEC, 0).bytes)
    return [Packets(f"digest:{count}", count) for count in range(largest, MIN_BYTES - 1, -1)]


def _intervals(clip: float) -> list[float]:
    return [clip, *(interval for interval in _ROUND_INTERVALS if interval > clip)]
