"""AudioSet's 527 classes, in the order of its `class_labels_indices.csv`. A packet holds their indices.

The ids and labels are Google's (Gemmeke et al., ICASSP 2017; CC BY 4.0). The sources and the pollution
flags are this project's own, and model-labelled.
"""

import csv
from importlib.resources import files
from typing import NamedTuple


class SoundClass(NamedTuple):
    mid: str
    """AudioSet's id, such as /m/09x0r."""
    label: str
    source: str
    """Empty for a class that describes the room or the recording. `vehicle` could be of any kind."""
    pollution: bool


def _read() -> tuple[SoundClass, ...]:
    _, *rows = csv.reader(files(__package__).joinpath("audioset.csv").read_text("utf-8").splitlines())
    return tuple(SoundClass(mid, label, source, flag == "1") for mid, label, source, flag in rows)


CLASSES = _read()
INDEX_OF_MID = {each.mid: index for index, each in enumerate(CLASSES)}
INDEX_OF_LABEL = {each.label: index for index, each in enumerate(CLASSES)}
