"""The confusion matrix, and its picture."""

import io
from collections.abc import Sequence

import numpy as np

from stapes.util.arrays import Ints

_MOST_NAMED = 120
_MOST_NUMBERED = 60
_LONGEST_NAME = 28


def confusion_counts(true: Ints, named: Ints, classes: int) -> Ints:
    """Clips by true class (rows) and by the class that they were given."""
    return np.bincount(true * classes + named, minlength=classes**2).reshape(classes, classes)


def confusion_picture(counts: Ints, labels: Sequence[str], title: str) -> bytes:
    """A PNG. The shade is a cell's share of its row, and the number its count.

    A label that Matplotlib's font cannot draw is shown by its place among the labels.
    """
    import matplotlib
    from matplotlib.figure import Figure

    side = 4.5 + 0.17 * min(len(labels), _MOST_NAMED)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    undrawable = _undrawable("".join([*labels, title]))
    labels = [f"class {at + 1}" if undrawable & set(text) else text for at, text in enumerate(labels)]
    title = "".join("?" if letter in undrawable else letter for letter in title)
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure((side, side), layout="constrained")
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xlabel="Named as", ylabel="True class", title=title)
        if len(labels) <= _MOST_NAMED:
            names = [
                text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…" for text in labels
            ]
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=9)
            axes.set_yticks(range(len(names)), names, fontsize=9)
        if len(labels) <= _MOST_NUMBERED:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                size = 7 if len(labels) > 15 else 10
                axes.text(
                    column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=size
                )
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _undrawable(text: str) -> set[str]:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties()))
    return {letter for letter in text if not font.get_char_index(ord(letter))}
