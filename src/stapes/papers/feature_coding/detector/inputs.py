"""What the autoencoder sees: a clip's min-max scaled log-mel picture, or a learned codec's feature map."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from stapes.codecs.base import Codec
from stapes.errors import OutputError, RungError
from stapes.signal.grid import PAPER_GRID
from stapes.signal.spectrum import as_spectrogram
from stapes.util.arrays import Floats

STRIDE = 16
"""The autoencoder takes heights and widths that are multiples of this."""

_MOST_KEPT_VALUES = 1 << 19
_HALF_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class DetectorInput:
    source: Floats | Callable[[], Floats]
    """A large feature map (5 MB a clip at the published width) is not kept, but decoded again."""
    weights: str | None = None
    """For a feature map, the fingerprint of the codec's weights."""

    def values(self) -> Floats:
        """Channels by height by frames, in half precision."""
        return self.source() if callable(self.source) else self.source


def picture_of(codec: Codec, packet: bytes) -> DetectorInput:
    if codec.learned:
        with suppress(RungError):
            features = codec.features(packet)
            if features.values.ndim == 3:
                large = features.values.size > _MOST_KEPT_VALUES
                source = partial(_feature_map, codec, packet) if large else _halved(features.values)
                return DetectorInput(source, features.fingerprint.hex())
    db = as_spectrogram(codec.decode(packet), PAPER_GRID).db
    return DetectorInput(_halved((db[None] - db.min()) / (np.ptp(db) or 1.0)))


def all_values(pictures: Sequence[DetectorInput]) -> list[Floats]:
    """Every picture, decoded once. Those too large to keep are mapped from a temporary file."""
    if not any(callable(picture.source) for picture in pictures):
        return [picture.values() for picture in pictures]
    places = []
    try:
        with tempfile.TemporaryFile(prefix="stapes-") as file:
            for picture in pictures:
                values = picture.values()
                places.append((file.tell(), values.shape))
                file.write(values.tobytes())
            file.flush()
            mapped = np.memmap(file, mode="r")
    except OSError as error:
        raise OutputError(f"cannot keep the feature maps in {tempfile.gettempdir()}: {error}") from error
    return [np.ndarray(shape, np.float16, mapped, offset) for offset, shape in places]


def padded(values: Floats, frames: int) -> Floats:
    """Mirrored at its ends, to at least `frames` and to multiples of `STRIDE`, in single precision."""
    _, height, width = values.shape
    padding = (0, 0), (0, -height % STRIDE), (0, frames + -frames % STRIDE - width)
    return np.pad(values, padding, "symmetric").astype(np.float32)


def _feature_map(codec: Codec, packet: bytes) -> Floats:
    return _halved(codec.features(packet).values)


def _halved(values: Floats) -> Floats:
    return np.clip(values, -_HALF_MAX, _HALF_MAX).astype(np.float16, order="C")
