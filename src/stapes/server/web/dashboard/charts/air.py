"""Sound, air and weather as charts that share one time axis."""

import math
from collections.abc import Iterator

import numpy as np

from stapes.server.air.hourly import Hours
from stapes.server.air.quantities import QUANTITIES
from stapes.server.web.dashboard.charts.svg import Axis, Plot
from stapes.server.web.dashboard.local_time import Clock
from stapes.server.web.dashboard.rendering import weighted_unit
from stapes.util.arrays import Floats
from stapes.util.units import HOUR


def air_plots(hours: Hours, calibration: float | None, clock: Clock) -> Iterator[Plot]:
    start, end = int(hours.starts[0]), int(hours.starts[-1]) + HOUR
    x = Axis(start, end, clock.ticks(start, end))

    def drawn(title: str, style: str, values: Floats, y: Axis | None = None) -> Iterator[Plot]:
        pairs = zip(hours.starts.tolist(), values.tolist(), strict=True)
        if spans := [(hour, hour + HOUR, value) for hour, value in pairs if not math.isnan(value)]:
            plot = Plot(title, x, y or Axis.covering(value for *_, value in spans))
            plot.steps(style, spans)
            yield plot

    yield from drawn(f"LAeq in {weighted_unit(calibration)}", "heard", hours.sound["laeq"])
    shares = Axis(0, 1, [(0, "0%"), (0.5, "50%"), (1, "100%")])
    yield from drawn("Pollution-related share of the sound", "heard", hours.sound["share"], shares)
    for name, values in hours.air.items():
        quantity = QUANTITIES[name]
        from_zero = Axis.covering([0, float(np.nanmax(values))]) if quantity.is_pollutant else None
        style = "pollutant" if quantity.is_pollutant else "weather"
        yield from drawn(f"{quantity.title} in {quantity.unit}", style, values, from_zero)
