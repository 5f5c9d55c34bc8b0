"""LoRaWAN's regions and data rates, and the time that a frame spends on the air."""

import math
import re
from dataclasses import dataclass, replace

from stapes.errors import SettingError

FRAME_BYTES = 13
"""What a frame adds to its payload: header, address, counter, port and integrity code."""
MAX_PAYLOAD = 222
FAIR_USE_SECONDS = 30
"""The airtime a day that The Things Network allows a device."""


@dataclass(frozen=True)
class DataRate:
    number: int
    spreading: int | None
    """`None` for FSK at 50 kbit/s."""
    payload: int
    kilohertz: int = 125

    @property
    def name(self) -> str:
        return f"SF{self.spreading}BW{self.kilohertz}" if self.spreading else "FSK"

    def is_called(self, typed: str) -> bool:
        """By number or by spreading factor: `5`, `DR5`, `SF7` or `SF7BW125`."""
        wanted = re.sub(r"[\s_/-]|KHZ", "", typed.upper())
        return wanted in (str(self.number), f"DR{self.number}", self.name, self.name.partition("BW")[0])

    def airtime(self, payload: int) -> float:
        """Semtech's formula, for a preamble of 8 symbols, an explicit header, a CRC and coding rate 4/5."""
        length = payload + FRAME_BYTES
        if self.spreading is None:
            return (length + 11) * 8 / 50_000  # Preamble, sync word, length and CRC.
        symbol = 2.0**self.spreading / (1000 * self.kilohertz)
        bits_a_symbol = self.spreading - (2 if symbol > 0.016 else 0)
        blocks = math.ceil((8 * length - 4 * self.spreading + 44) / (4 * bits_a_symbol))
        return (12.25 + 8 + 5 * blocks) * symbol


@dataclass(frozen=True)
class Region:
    name: str
    rates: tuple[DataRate, ...]
    """Slowest first, without those that the dwell time forbids."""
    duty_cycle: float | None = None
    dwell: float | None = None
    lifted: tuple[DataRate, ...] = ()
    """The rates on a network without the dwell time, if the region has such networks."""

    def without_dwell(self) -> "Region":
        if self.dwell and not self.lifted:
            raise SettingError(f"no network in {self.name} can lift the dwell time")
        return replace(self, rates=self.lifted or self.rates, dwell=None)

    def offering(self, typed: str) -> "Region":
        """A device at a rate that the dwell time forbids must be on a network that has lifted it."""
        within, lifted = (any(rate.is_called(typed) for rate in rates) for rates in (self.rates, self.lifted))
        return self.without_dwell() if lifted and not within else self

    def rate(self, typed: str) -> DataRate:
        for rate in self.rates:
            if rate.is_called(typed):
                return rate
        known = ", ".join(f"DR{rate.number} ({rate.name})" for rate in self.rates)
        limit = f" within its dwell time of {self.dwell * 1000:g} ms" if self.dwell else ""
        raise SettingError(f"{self.name} has no uplink data rate {typed!r}{limit}; there are {known}")


def _rates(first: int, payloads: dict[int, int]) -> tuple[DataRate, ...]:
    """Consecutive data rates at 125 kHz, from their payloads by spreading factor."""
    return tuple(DataRate(number, *rate) for number, rate in enumerate(payloads.items(), first))


_UNHURRIED = _rates(0, {12: 51, 11: 51, 10: 51, 9: 115, 8: MAX_PAYLOAD, 7: MAX_PAYLOAD})
_WITHIN_DWELL = {10: 11, 9: 53, 8: 125, 7: MAX_PAYLOAD}
_WIDE, _FSK = DataRate(6, 7, MAX_PAYLOAD, 250), DataRate(7, None, MAX_PAYLOAD)
_EUROPEAN = (*_UNHURRIED, _WIDE, _FSK)
_AUSTRALIAN_WIDE = DataRate(6, 8, MAX_PAYLOAD, 500)
_CHINESE = _rates(1, {11: 23, 10: 86, 9: 164, 8: MAX_PAYLOAD, 7: MAX_PAYLOAD})
REGIONS = (
    Region("EU868", _EUROPEAN, duty_cycle=0.01),
    Region("US915", (*_rates(0, _WITHIN_DWELL), DataRate(4, 8, MAX_PAYLOAD, 500)), dwell=0.4),
    Region(
        "AU915",
        (*_rates(2, _WITHIN_DWELL), _AUSTRALIAN_WIDE),
        dwell=0.4,
        lifted=(*_UNHURRIED, _AUSTRALIAN_WIDE),
    ),
    Region("AS923", (*_rates(2, _WITHIN_DWELL), _WIDE, _FSK), duty_cycle=0.01, dwell=0.4, lifted=_EUROPEAN),
    Region("CN470", (*_CHINESE, DataRate(6, 7, MAX_PAYLOAD, 500), _FSK), dwell=1, lifted=_UNHURRIED),
    Region("EU433", _EUROPEAN, duty_cycle=0.01),
    Region("IN865", (*_UNHURRIED, _FSK)),
    Region("KR920", _UNHURRIED),
    Region("RU864", _EUROPEAN, duty_cycle=0.01),
)
_BANDS = {
    "EU863870": "EU868",
    "US902928": "US915",
    "AU915928": "AU915",
    "CN470510": "CN470",
    "RU864870": "RU864",
    "IN865867": "IN865",
    "KR920923": "KR920",
    **{f"AS923{group}": "AS923" for group in "1234"},
}


def region(typed: str) -> Region:
    name = re.sub(r"[\s_-]", "", typed.upper())
    for known in REGIONS:
        if known.name == _BANDS.get(name, name):
            return known
    raise SettingError(f"no region is called {typed!r}; there are {', '.join(each.name for each in REGIONS)}")


def safe_spacing(payload: int) -> int:
    """The seconds between frames that keep to a 1% duty cycle at any data rate."""
    return math.ceil(100 * _UNHURRIED[0].airtime(payload))
