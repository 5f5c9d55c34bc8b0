"""The feature-coding paper's detector: a convolutional autoencoder's error, fused with a latent distance."""

from stapes.papers.feature_coding.detector.detector import PaperDetector, PaperTopDetector

__all__ = ["PaperDetector", "PaperTopDetector"]
