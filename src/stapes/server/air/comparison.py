"""All that can be said of a sensor's sound and air, from the latest year of its readings."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from stapes.server.air.association import Estimate, compressed, correlation
from stapes.server.air.forecast import Forecast, forecast_gain
from stapes.server.air.hourly import hours_of, latest_end
from stapes.server.air.quantities import QUANTITIES, Quantity
from stapes.server.fleet.sensor import Sensor
from stapes.util.units import DAY

_YEAR = 365 * DAY
_RISK = 0.05


@dataclass(frozen=True)
class Comparison:
    quantity: Quantity
    hours: int
    """Those with both sound and a reading."""
    laeq: Estimate | None
    share: Estimate | None
    """These two are its correlations with them."""
    forecast: Forecast | None

    def as_row(self) -> dict[str, str | float | None]:
        forecast = self.forecast
        row: dict[str, str | float | None] = {"quantity": self.quantity.name, "hours": self.hours}
        for name, found in (
            ("laeq_r", self.laeq),
            ("share_r", self.share),
            ("gain", forecast and forecast.gain),
        ):
            for at, ending in enumerate(("", "_low", "_high")):
                row[name + ending] = round(found[at], 3) if found else None
        for name in ("days", "error_without", "error_with"):
            row[name] = round(getattr(forecast, name), 3) if forecast else None
        return row


def compare(connection: Connection, sensor: Sensor) -> list[Comparison]:
    """The correlations' intervals hold all together with 95% confidence, and so do the forecasts'."""
    if (end := latest_end(connection, sensor.id)) is None:
        return []
    hours, found = hours_of(connection, sensor, end - _YEAR, end), []
    sounds = [each for each in hours.sound.values() if np.isfinite(each).any()]
    heard = np.isfinite(list(hours.sound.values())).any(0)
    pollutants = sum(QUANTITIES[name].is_pollutant for name in hours.air)
    for name, values in hours.air.items():
        quantity, forecast = QUANTITIES[name], None
        if quantity.is_pollutant:
            forecast = forecast_gain(values, sounds, hours.of_week, 1 - _RISK / pollutants)
            values = compressed(values)
        confidence = 1 - _RISK / (2 * len(hours.air))
        laeq, share = (correlation(each, values, hours.of_week, confidence) for each in hours.sound.values())
        found.append(Comparison(quantity, int((heard & np.isfinite(values)).sum()), laeq, share, forecast))
    return found
