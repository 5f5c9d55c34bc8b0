"""How much phones may send. A phone that is refused keeps its clips, and sends them later."""

import ipaddress
from typing import NamedTuple

from stapes.server.errors import TooOftenError


class Rate(NamedTuple):
    a_second: float
    at_once: int


# In clips, of which a phone makes one in 5 s. An address gets less, so that it cannot use up a link.
LINK, ADDRESS = Rate(40, 4_000), Rate(10, 1_000)
_SWEEP_SECONDS = 60


class Allowance:
    """Leaky buckets, each kept as the time when it will be empty. For use from one thread."""

    def __init__(self) -> None:
        self._empty_at: dict[tuple[str, str], float] = {}
        self._swept_at = 0.0

    def spend(self, link: str, address: str, clips: int, now: float) -> None:
        if now - self._swept_at > _SWEEP_SECONDS:
            self._empty_at = {bucket: when for bucket, when in self._empty_at.items() if when > now}
            self._swept_at = now
        filled = {}
        for bucket, rate in (((link, ""), LINK), ((link, _network(address)), ADDRESS)):
            filled[bucket] = max(self._empty_at.get(bucket, now), now) + clips / rate.a_second
            if round((filled[bucket] - now) * rate.a_second) > rate.at_once:
                raise TooOftenError("too many clips at once: send them later")
        self._empty_at |= filled


def _network(address: str) -> str:
    """A subscriber has a whole /64 of IPv6."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address or "unknown"
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
