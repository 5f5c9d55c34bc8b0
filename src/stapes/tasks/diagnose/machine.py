"""A machine's speed and geometry, and the rates at which its parts knock or hum."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, Self

from stapes.errors import SettingError

BEARING_FORM = "BALLS,BALL_MM,PITCH_MM[,DEGREES]"


def _check(owner: object, field: str, what: str, lowest: float, highest: float, kind: type = float) -> None:
    """Refuse a field outside its range, and make it a plain number of its kind."""
    value: Any = getattr(owner, field)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and lowest <= value <= highest and (kind is float or value == int(value))):
        number = "a whole number" if kind is int else "a number"
        raise SettingError(f"{what} must be {number} from {lowest:g} to {highest:g}, not {value!r:.40}")
    object.__setattr__(owner, field, kind(value))


@dataclass(frozen=True)
class Bearing:
    """A rolling bearing whose inner ring turns with the shaft. Rollers count as balls."""

    balls: int
    """In one row."""
    ball_mm: float
    pitch_mm: float
    """The diameter of the circle through the balls' centres."""
    degrees: float = 0.0
    """The contact angle."""

    def __post_init__(self) -> None:
        _check(self, "balls", "the number of balls", 3, 500, int)
        _check(self, "ball_mm", "a ball's diameter in mm", 0.01, 1_000)
        _check(self, "pitch_mm", "the pitch diameter in mm", 0.1, 20_000)
        _check(self, "degrees", "the contact angle in degrees", 0, 90)
        # A catalogue's rounding can make the rollers of a full complement overlap a little.
        if self.ball_mm > 1.05 * self.pitch_mm * math.sin(math.pi / self.balls):
            raise SettingError(
                f"{self.balls} balls of {self.ball_mm:g} mm do not fit a pitch diameter of "
                f"{self.pitch_mm:g} mm: give {BEARING_FORM}, and count the balls of one row"
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            numbers: list[Any] = [float(part) for part in text.split(",")]
        except ValueError:
            numbers = []
        if len(numbers) not in (3, 4):
            raise SettingError(
                f"a bearing is {BEARING_FORM} with decimal points, such as 9,7.94,39.04, not {text!r:.60}"
            )
        return cls(*numbers)

    def __str__(self) -> str:
        """As `parse` takes it."""
        return f"{self.balls},{self.ball_mm:g},{self.pitch_mm:g}" + f",{self.degrees:g}" * (self.degrees > 0)

    @property
    def orders(self) -> dict[str, float]:
        """How many times a flaw in each part is struck in one turn of the shaft, if nothing slips."""
        ratio = self.ball_mm / self.pitch_mm * math.cos(math.radians(self.degrees))
        cage = (1 - ratio) / 2
        return {
            "outer race": self.balls * cage,
            "inner race": self.balls * (1 - cage),
            "ball": self.pitch_mm / self.ball_mm * (1 - ratio**2),  # It meets both races in each spin.
            "cage": cage,
        }


@dataclass(frozen=True)
class Machine:
    rpm: float
    """The speed of the shaft that carries the bearing, the impeller and the gear."""
    bearing: Bearing | None = None
    vanes: int | None = None
    """Of an impeller or a fan."""
    teeth: int | None = None
    """Of a gear."""

    def __post_init__(self) -> None:
        _check(self, "rpm", "the speed in rpm", 1, 500_000)
        if not isinstance(self.bearing, Bearing | None):
            raise SettingError(f"a machine's bearing is a Bearing, not {self.bearing!r:.60}")
        if self.vanes is not None:
            _check(self, "vanes", "the number of vanes", 2, 1_000, int)
        if self.teeth is not None:
            _check(self, "teeth", "the number of teeth", 4, 10_000, int)

    @classmethod
    def from_options(
        cls, rpm: float | None, bearing: str | None = None, vanes: int | None = None, teeth: int | None = None
    ) -> Self | None:
        """None if nothing is given."""
        if rpm is not None:
            return cls(rpm, None if bearing is None else Bearing.parse(bearing), vanes, teeth)
        if (bearing, vanes, teeth) != (None, None, None):
            raise SettingError("a bearing, vanes or teeth need the shaft's speed too: give the rpm")
        return None

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        """From what `to_json` gave."""
        try:
            bearing = fields.get("bearing")
            return cls(**{**fields, "bearing": None if bearing is None else Bearing(**bearing)})
        except (AttributeError, TypeError):
            raise SettingError(
                "a machine is an object with rpm, and optionally vanes, teeth and a bearing, which is an "
                "object with balls, ball_mm, pitch_mm and optionally degrees"
            ) from None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def shaft_hz(self) -> float:
        return self.rpm / 60
