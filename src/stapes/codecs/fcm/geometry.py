"""How the picture, the feature pyramid and the latent line up, and the quality levels."""

from typing import NamedTuple

import numpy as np

from stapes.util.arrays import Floats

PYRAMID_STRIDES = (4, 8, 16, 32)
LATENT_STRIDE = 64

LEVEL_QPS = (20, 25, 30, 35)
"""The QP around which each of the gain unit's quality levels is trained."""


def quality_level(qp: float) -> int:
    return int(np.argmin(np.abs(np.subtract(LEVEL_QPS, qp))))


class Zoom(NamedTuple):
    """How many times the picture is enlarged on its way into the backbone."""

    bands: int
    frames: int

    @property
    def cell(self) -> tuple[int, int]:
        """The bands and frames under one position of the finest feature map."""
        return PYRAMID_STRIDES[0] // self.bands, PYRAMID_STRIDES[0] // self.frames

    @property
    def block(self) -> tuple[int, int]:
        """The bands and frames under one position of the latent."""
        return LATENT_STRIDE // self.bands, LATENT_STRIDE // self.frames


def unit_scaled(values: Floats, low: float, high: float) -> Floats:
    """`low` becomes 0 and `high` 1. Where they are equal, so are the values, and all become 0."""
    return (values - low) / (high - low or 1.0)


def padded(picture: Floats, multiple: int) -> Floats:
    """Filled up to a multiple of frames with each band's mean, which costs few bits."""
    return np.pad(picture, ((0, 0), (0, -picture.shape[1] % multiple)), mode="mean")
