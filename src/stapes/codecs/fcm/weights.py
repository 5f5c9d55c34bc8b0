"""The trained networks, run on a clip of any length without PyTorch."""

import operator
from collections.abc import Callable

import numpy as np

from stapes.archive import Archive
from stapes.codecs.fcm.geometry import LATENT_STRIDE, LEVEL_QPS, PYRAMID_STRIDES, Zoom, padded
from stapes.codecs.fcm.packet import INNER_CODECS
from stapes.codecs.fcm.packing import Shape
from stapes.codecs.learned import LazyGraphs
from stapes.errors import ModelError
from stapes.signal.grid import PAPER_GRID
from stapes.util.arrays import Floats

KIND, VERSION = "fcm", 1

# A long clip passes through the networks in windows, so that memory stays level. In latent columns:
_WINDOW = 32
_CONTEXT = 4
_FINEST_PER_LATENT = LATENT_STRIDE // PYRAMID_STRIDES[0]


class Weights:
    def __init__(self, archive: Archive) -> None:
        archive.expect(KIND, VERSION)
        try:
            self.inner = INNER_CODECS[INNER_CODECS.index(archive.facts["inner"])]
            self.zoom = Zoom(*map(operator.index, archive.facts["zoom"]))
            self._graphs = LazyGraphs(archive, ("encoder", "decoder", "head"))
            gains = np.array([archive.arrays["gain"], archive.arrays["inverse_gain"]], np.float32)
            _, levels, self._channels = gains.shape
            if levels != len(LEVEL_QPS) or not self._channels or not set(self.zoom) <= {1, 2}:
                raise ValueError("its sizes do not fit")
            if not np.isfinite(gains).all():
                raise ValueError("its gains are not finite")
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise ModelError(f"the fcm weights are damaged ({error})") from error
        self._gain, self._inverse_gain = gains[..., None, None]

    def latent_shape(self, frames: int) -> Shape:
        return self._channels, PAPER_GRID.bands // self.zoom.block[0], -(-frames // self.zoom.block[1])

    def latent(self, picture: Floats, level: int) -> Floats:
        """NN-part1, FENet and the gain unit."""
        block = self.zoom.block[1]
        latent = _windowed(self._graphs["encoder"], padded(picture, block)[None], block, 1)
        if latent.shape != self.latent_shape(picture.shape[1]) or not np.isfinite(latent).all():
            raise ModelError("the fcm weights are damaged: they give no usable latent")
        gained: Floats = latent * self._gain[level]
        return gained

    def finest(self, latent: Floats, level: int, frames: int) -> Floats:
        """The inverse gain unit and DRNet."""
        restored = _windowed(
            self._graphs["decoder"], latent * self._inverse_gain[level], 1, _FINEST_PER_LATENT
        )
        return restored[..., : -(-frames // self.zoom.cell[1])]

    def picture(self, latent: Floats, level: int, frames: int) -> Floats:
        """The inverse gain unit, DRNet and the head."""
        picture = _windowed(
            lambda window: self._graphs["head"](*self._graphs["decoder"](window)),
            latent * self._inverse_gain[level],
            1,
            self.zoom.block[1],
        )[0, :, :frames]
        if picture.shape != (PAPER_GRID.bands, frames):
            raise ModelError("the fcm weights are damaged: they give a picture of the wrong size")
        return picture


def _windowed(network: Callable[[Floats], list[Floats]], given: Floats, takes: int, gives: int) -> Floats:
    """Run a network that `takes` so many columns for each latent column, and `gives` so many."""
    pieces = []
    for first in range(0, given.shape[-1] // takes, _WINDOW):
        lead = min(first, _CONTEXT)
        found = network(given[None, ..., (first - lead) * takes : (first + _WINDOW + _CONTEXT) * takes])[0]
        if found.ndim != 4:
            raise ModelError("the fcm weights are damaged: they give no feature map")
        pieces.append(found[0, ..., lead * gives : (lead + _WINDOW) * gives])
    return np.concatenate(pieces, -1)
