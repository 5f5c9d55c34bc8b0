"""How long each level was heard, as a quarter stores it, and the percentile levels of many quarters."""

from collections.abc import Iterable

import numpy as np

from stapes.util.arrays import Floats

_ENTRY = np.dtype([("tenths", "<i2"), ("seconds", "<f4")])


def packed(levels: Floats, seconds: Floats) -> bytes:
    tenths, places = np.unique(np.rint(10 * levels), return_inverse=True)
    entries = np.empty(len(tenths), _ENTRY)
    entries["tenths"], entries["seconds"] = tenths, np.bincount(places, seconds)
    return entries.tobytes()


def exceeded(histograms: Iterable[bytes], *percents: float) -> list[float | None]:
    """For each percent N, the highest level that was reached for at least N% of the time."""
    entries = np.frombuffer(b"".join(histograms), _ENTRY)
    if not len(entries):
        return [None] * len(percents)
    top = int(entries["tenths"].max())
    so_far = np.cumsum(np.bincount(top - entries["tenths"], entries["seconds"]))
    wanted = so_far[-1] * np.array(percents) / 100 * (1 - 1e-6)  # Rounding must not break a tie.
    return [(top - below) / 10 for below in np.searchsorted(so_far, wanted).tolist()]
