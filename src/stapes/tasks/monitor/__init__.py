"""A machine's whole life from its clips: learning, stops, harmless change, severity and alarms.

docs/methods/severity.md gives the method and its reasons.
"""

from stapes.tasks.monitor.monitor import DEFAULT_BASELINE_CLIPS, Monitor, StaleError, feed_all
from stapes.tasks.monitor.readings import Alarm, Clip, Event, Reading, Severity

__all__ = [
    "DEFAULT_BASELINE_CLIPS",
    "Alarm",
    "Clip",
    "Event",
    "Monitor",
    "Reading",
    "Severity",
    "StaleError",
    "feed_all",
]
