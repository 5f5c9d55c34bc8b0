"""Naming the faulty part from speed and geometry. docs/methods/diagnosis.md has the method."""

from stapes.tasks.diagnose.diagnosis import diagnose
from stapes.tasks.diagnose.evidence import Diagnosis, HealthyClips
from stapes.tasks.diagnose.machine import Bearing, Machine

__all__ = ["Bearing", "Diagnosis", "HealthyClips", "Machine", "diagnose"]
