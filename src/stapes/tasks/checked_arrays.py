"""Checked reading of a detector's arrays, so that a damaged model is refused when it is opened."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.errors import ModelError


def stored_array(archive: Archive, name: str, dtype: type[np.generic], *shape: int | None) -> NDArray[Any]:
    """A finite array of this type and shape, where `None` stands for any length but zero."""
    array = archive.arrays.get(name)
    if (
        array is None
        or array.dtype != dtype
        or array.size == 0
        or array.ndim != len(shape)
        or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
        or not np.isfinite(array).all()
    ):
        raise ModelError(f"the model is damaged: its array {name!r} is missing or wrong")
    return array
