"""The DCASE challenge's baseline: a dense autoencoder on a few log-mel frames, scored by its error."""

from stapes.tasks.detect.dcase.detector import DcaseDetector

__all__ = ["DcaseDetector"]
