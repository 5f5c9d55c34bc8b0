"""What each judged clip does to a machine's severity."""

from stapes.tasks.monitor.tracking.tracker import Tracker

__all__ = ["Tracker"]
