"""What scoring can find in a clip. The values are stored, and shown in the API and the export."""

from enum import StrEnum


class ClipVerdict(StrEnum):
    LEARNING = "learning"
    """It came while the sensor had no baseline."""
    HEALTHY = "healthy"
    ANOMALY = "anomaly"
    SILENT = "silent"
    """The machine is stopped, or the microphone is dead."""
    HEARD = "heard"
    """It was measured or named, with no search for faults."""
    WAITING = "waiting"
    """For a classifier or a codec's weights."""
    REFUSED = "refused"
