"""The trained autoencoder, run on a clip of any length without PyTorch."""

from collections.abc import Iterable

import numpy as np

from stapes.archive import Archive
from stapes.codecs.learned import LazyGraphs
from stapes.codecs.twostage.brotli_zstd import Dictionary
from stapes.codecs.twostage.clip_ends import extended
from stapes.codecs.twostage.geometry import LEAD, OVERHANG, STRIDE, latent_length
from stapes.errors import ModelError
from stapes.nn.runtime import Graph
from stapes.util.arrays import Floats

KIND, VERSION = "twostage", 1
FILTERS = "filters"
"""The array that the quality bench draws. Coding does not use it."""

_PIECE = 512  # Values of the latent at a time: few enough for the processor's cache.
_LEAD_VALUES = LEAD // STRIDE


class Weights:
    def __init__(self, archive: Archive) -> None:
        archive.expect(KIND, VERSION)
        try:
            self._graphs = LazyGraphs(archive, ("encoder", "decoder"))
            self.dictionary = Dictionary(*(archive.arrays[name].tobytes() for name in Dictionary._fields))
        except KeyError as error:
            raise ModelError(f"the twostage weights are damaged: they lack {error}") from error

    def latent(self, samples: Floats) -> Floats:
        return encoded(self._graphs["encoder"], samples)

    def sound(self, latent: Floats) -> Floats:
        """`STRIDE` samples for each value but those of the lead."""
        starts = range(0, len(latent) - _LEAD_VALUES, _PIECE)
        pieces = (latent[at : at + _LEAD_VALUES + _PIECE] for at in starts)
        return _joined(self._graphs["decoder"], pieces, STRIDE * len(latent) - LEAD)


def encoded(encoder: Graph, samples: Floats) -> Floats:
    """The pieces overlap by the network's reach, so they join as if the clip had passed through whole."""
    length, span = latent_length(len(samples)), STRIDE * _PIECE
    padded = extended(samples, LEAD, STRIDE * length + OVERHANG - LEAD - len(samples))
    pieces = (padded[at : at + span + OVERHANG] for at in range(0, STRIDE * length, span))
    return _joined(encoder, pieces, length)


def _joined(network: Graph, pieces: Iterable[Floats], length: int) -> Floats:
    whole = np.concatenate([network(piece[None])[0].ravel() for piece in pieces])
    if len(whole) != length or whole.dtype != np.float32 or not np.isfinite(whole).all():
        raise ModelError("the twostage weights are damaged: their network gives nothing usable")
    return whole
