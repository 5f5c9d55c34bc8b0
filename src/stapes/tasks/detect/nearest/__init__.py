"""The default detector: its views of a digest, their calibration, and what changed in words."""
