"""The Mahalanobis distance of a latent vector from those of healthy clips (equation 8)."""

from typing import NamedTuple, Self

import numpy as np

from stapes.util.arrays import Floats

LATENT_SIZE = 128
EPSILON = 1e-3
_CLIPS_A_DIMENSION = 5
"""With fewer, the covariance is shrunk."""


class Mahalanobis(NamedTuple):
    mean: Floats
    whitening: Floats

    @classmethod
    def fit(cls, latents: Floats) -> Self:
        clips, size = latents.shape
        mean = latents.mean(axis=0)
        centred = latents - mean
        covariance = (
            ledoit_wolf(centred) if clips < _CLIPS_A_DIMENSION * size else centred.T @ centred / clips
        )
        return cls(mean, np.linalg.inv(np.linalg.cholesky(covariance + EPSILON * np.eye(size))))

    def distance(self, latent: Floats) -> float:
        return float(np.linalg.norm(self.whitening @ (latent - self.mean)))


def ledoit_wolf(centred: Floats) -> Floats:
    """The covariance of the rows, drawn towards a sphere by as much as its own sampling error."""
    count, size = centred.shape
    sample = centred.T @ centred / count
    sphere = np.eye(size) * np.trace(sample) / size
    gap = np.sum((sample - sphere) ** 2)
    sampling_error = (np.mean(np.sum(centred**2, axis=1) ** 2) - np.sum(sample**2)) / count
    share = np.clip(sampling_error / gap, 0, 1) if gap else 0.0
    shrunk: Floats = sample + share * (sphere - sample)
    return shrunk
