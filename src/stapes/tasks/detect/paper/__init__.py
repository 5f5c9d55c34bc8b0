"""The feature-coding paper's detector: a convolutional autoencoder's error, fused with a latent distance."""

from stapes.tasks.detect.paper.detector import PaperDetector, PaperTopDetector

__all__ = ["PaperDetector", "PaperTopDetector"]
