"""The DCASE challenge's baseline: a dense autoencoder on a few log-mel frames, scored by its error."""

from stapes.papers.dcase_baseline.detector import DcaseDetector

__all__ = ["DcaseDetector"]
