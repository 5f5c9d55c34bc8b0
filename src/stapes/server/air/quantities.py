"""What can be measured beside sound, what files call it, and the units that it comes in."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from stapes.errors import SettingError
from stapes.util.sheets import heading

_MOLAR_LITRES = 24.055  # At 20 °C and 1013 hPa, as the EU and the UK convert.
_MASS = {"ugm3": (1.0, 0.0), "mgm3": (1e3, 0.0)}
_MICROGRAMS = "\N{MICRO SIGN}g/m\N{SUPERSCRIPT THREE}"


class Quantity(NamedTuple):
    name: str
    title: str
    unit: str
    lowest: float
    highest: float
    """A value outside these two is an instrument's mark for a missing one, or its fault."""
    units: Mapping[str, tuple[float, float]]
    """By `unit_key`, what to multiply by and then add."""
    headings: tuple[str, ...]
    is_pollutant: bool = False

    def conversion(self, unit: str) -> tuple[float, float]:
        if unit and unit_key(unit) not in self.units:
            raise SettingError(f"{self.title} cannot be read in {unit!r:.30}: give it in {self.unit}")
        return self.units[unit_key(unit)] if unit else (1, 0)


def _pollutant(
    name: str, title: str, grams: float | None, *headings: str, highest: float = 5_000
) -> Quantity:
    """An analyser near zero reads a little below it. Dropping those readings would bias the means."""
    ratio = grams / _MOLAR_LITRES if grams else 0
    units = _MASS | ({"ppb": (ratio, 0.0), "ppm": (1e3 * ratio, 0.0)} if grams else {})
    return Quantity(name, title, _MICROGRAMS, -20, highest, units, headings, True)


_DEGREES = {"c": (1, 0), "degc": (1, 0), "f": (5 / 9, -160 / 9), "degf": (5 / 9, -160 / 9), "k": (1, -273.15)}
_PRESSURES = {"hpa": (1, 0), "mbar": (1, 0), "mb": (1, 0), "pa": (0.01, 0), "kpa": (10, 0)}
_SPEEDS = {"ms": (1, 0), "ms1": (1, 0), "kmh": (1 / 3.6, 0), "mph": (0.44704, 0), "knots": (0.51444, 0)}

QUANTITIES = {
    each.name: each
    for each in (
        _pollutant("no2", "NO\N{SUBSCRIPT TWO}", 46.006, "nitrogendioxide"),
        _pollutant("no", "NO", 30.006, "nitricoxide"),
        _pollutant("nox", "NOx", 46.006, "nitrogenoxides", "nitrogenoxidesasnitrogendioxide", "noxasno2"),
        _pollutant("pm10", "PM10", None, "pm10particulatematter"),
        _pollutant("pm25", "PM2.5", None, "pm25particulatematter"),
        _pollutant("o3", "Ozone", 47.998, "ozone"),
        _pollutant("so2", "SO\N{SUBSCRIPT TWO}", 64.066, "sulphurdioxide", "sulfurdioxide"),
        Quantity("temperature", "Temperature", "°C", -70, 70, _DEGREES, ("temp", "airtemperature")),
        Quantity(
            "humidity", "Humidity", "%", 0, 100, {"%": (1, 0), "%rh": (1, 0)}, ("rh", "relativehumidity")
        ),
        Quantity("pressure", "Pressure", "hPa", 500, 1_100, _PRESSURES, ("airpressure",)),
        Quantity("wind", "Wind speed", "m/s", 0, 90, _SPEEDS, ("windspeed", "ws")),
        Quantity("rain", "Rain", "mm/h", 0, 400, {"mmh": (1, 0)}, ("rainrate",)),
    )
}
_BY_HEADING = {name: each for each in QUANTITIES.values() for name in (each.name, *each.headings)}


def unit_key(unit: str) -> str:
    """One spelling for µg/m³, ug/m3 and ugm-3. A method in brackets, as in `ugm-3 (FIDAS)`, is left out."""
    plain = unicodedata.normalize("NFKC", unit).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"\(.*|[^a-z0-9%]", "", plain)


def quantity_of(title: str) -> tuple[Quantity, str] | None:
    """What a column's title names, and any unit after it, as in `NO2 (ppb)`."""
    title = unicodedata.normalize("NFKC", re.sub(r"</?sub>|\(Hourly measured\)", "", title)).strip()
    if whole := _BY_HEADING.get(heading(title)):
        return whole, "%" if "%" in title else ""
    for split in re.finditer(r"[\s_(\[]+", title):
        name, rest = title[: split.start()], title[split.end() :].rstrip(")]")
        quantity = _BY_HEADING.get(heading(name))
        if quantity and (unit_key(rest) in quantity.units or set(split[0]) & set("([")):
            return quantity, rest
    return None
