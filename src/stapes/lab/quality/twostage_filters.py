"""Pictures of the filters that the twostage encoder learned."""

from collections.abc import Iterable

import numpy as np

from stapes.codecs.twostage.geometry import ENCODER_WIDTHS, KERNEL
from stapes.codecs.twostage.weights import FILTERS, KIND
from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.reporting.html import ReportFigure
from stapes.lab.reporting.plots import drawing, png

_ROWS, _COLUMNS = 4, 4


def filter_pictures(candidates: Iterable[CodecUnderTest]) -> list[ReportFigure]:
    """One a layer, or none if no candidate has such filters."""
    weights = next((candidate.codec.weights for candidate in candidates if candidate.name == KIND), None)
    filters = weights.arrays.get(FILTERS) if weights else None
    if filters is None or filters.shape != (sum(ENCODER_WIDTHS[1:]), KERNEL):
        return []
    pictures = []
    for number, layer in enumerate(np.split(filters, np.cumsum(ENCODER_WIDTHS[1:-1])), 1):
        strongest = layer[np.argsort(-np.linalg.norm(layer, axis=1))]
        with drawing(5.2, 4) as figure:
            panels = figure.subplots(_ROWS, _COLUMNS, sharex=True, sharey=True)
            for axes, taps in zip(panels.flat, strongest, strict=False):
                axes.axhline(0, color="0.85", linewidth=1)
                axes.plot(range(1, KERNEL + 1), taps, marker=".")
                axes.set_xticks(range(1, KERNEL + 1, 3))
            figure.supxlabel("Tap", fontsize="medium")
            caption = f"Layer {number}: {_ROWS * _COLUMNS} of {len(layer)} filters"
            pictures.append(ReportFigure(png(figure, dpi=90), caption))
    return pictures
