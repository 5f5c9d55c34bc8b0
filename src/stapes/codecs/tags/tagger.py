"""A pretrained ONNX network from 16 kHz sound to the probabilities of AudioSet's classes."""

import hashlib
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from stapes.codecs.tags.audioset import CLASSES, INDEX_OF_LABEL, INDEX_OF_MID
from stapes.codecs.tags.download import DEFAULT_TAGGER, tagger_files
from stapes.errors import MissingDependencyError, ModelError
from stapes.nn.runtime import Graph
from stapes.signal.rungs import DEAD_DB, Waveform, decibels
from stapes.signal.spectrum import centred
from stapes.util.arrays import Floats, Ints
from stapes.util.extras import require_extra

TAGGER_VARIABLE = "STAPES_TAGGER"
RATE = 16_000

_LONGEST = 10 * RATE  # AudioSet's own clips, and about the most that CED takes.
_SHORTEST = RATE // 2
_PEAK = 0.5
_LABEL_ROW = re.compile(r'([0-9]{1,9})[",;\t ]+(/[a-z]/\w+)')


class TaggerError(ModelError, MissingDependencyError):
    """A tagger that cannot be opened. No other input would fare better, so it stops a batch."""


class Tagger:
    def __init__(self, model_file: Path, labels_file: Path | None) -> None:
        self.model_file = model_file
        model = _read(model_file)
        self.sha256 = hashlib.sha256(model).digest()
        self.classes = np.arange(len(CLASSES)) if labels_file is None else _classes_in(labels_file)
        """The AudioSet index of each of the network's outputs, or -1 for one that is not AudioSet's."""
        try:
            self._graph = Graph(np.frombuffer(model, np.uint8), trusted=True)
        except ModelError as error:
            raise ModelError(f"{model_file}: {error}") from error
        self.run(np.random.default_rng(0).normal(0, 0.1, RATE))  # A network of another kind fails now.

    def probabilities(self, sound: Waveform) -> Floats:
        """Each of the 527 classes' probability: for a long clip, its highest in any piece of 10 s."""
        samples = centred(sound, RATE)
        pieces = np.array_split(samples, math.ceil(len(samples) / _LONGEST))
        highest: Floats = np.max([self.run(piece) for piece in pieces], axis=0)
        return highest

    def run(self, samples: Floats) -> Floats:
        """The same for up to 10 s at `RATE`. A microphone's gain is arbitrary, so it is taken out."""
        probabilities = np.zeros(len(CLASSES) + 1)  # The spare place takes the outputs numbered -1.
        peak = max(float(samples.max()), -float(samples.min()))
        if decibels(peak**2) < DEAD_DB:
            probabilities[INDEX_OF_LABEL["Silence"]] = 1
            return probabilities[:-1]
        scaled = np.zeros((1, max(len(samples), _SHORTEST)), np.float32)
        np.multiply(samples, _PEAK / peak, out=scaled[0, : len(samples)])
        try:
            outputs = self._graph(scaled)[0]
        except ModelError as error:
            raise ModelError(f"{self.model_file} is no tagger of waveforms: {error}") from error
        if np.shape(outputs) != (1, len(self.classes)):
            raise ModelError(
                f"{self.model_file} gives an array of shape {np.shape(outputs)} for one clip, where "
                f"{len(self.classes)} probabilities are expected: labels.csv must list its classes"
            )
        if not (outputs.min() >= 0 and outputs.max() <= 1.001):
            raise ModelError(f"{self.model_file} gives values outside 0 to 1: it must end in a sigmoid")
        probabilities[self.classes] = outputs[0]
        return probabilities[:-1]


def named_tagger(name: str | os.PathLike[str] | None = None) -> str | None:
    """The tagger that the caller or the environment names, if either does."""
    return os.fspath(name or os.environ.get(TAGGER_VARIABLE, "")) or None


@contextmanager
def using_tagger(name: str) -> Iterator[None]:
    """Within the block, `STAPES_TAGGER` is this, for worker processes too."""
    former = os.environ.get(TAGGER_VARIABLE, "")
    os.environ[TAGGER_VARIABLE] = str(Path(name).resolve()) if Path(name).exists() else name
    try:
        yield
    finally:
        os.environ[TAGGER_VARIABLE] = former


def open_tagger(name: str | os.PathLike[str] | None = None) -> Tagger:
    """A folder or a model on the Hugging Face hub; else that in `STAPES_TAGGER`; else the default."""
    return _opened(named_tagger(name) or DEFAULT_TAGGER, Path.cwd())


@lru_cache(maxsize=2)
def _opened(name: str, working_folder: Path) -> Tagger:
    require_extra("neural", "a tagger")
    try:
        return Tagger(*tagger_files(name))
    except ModelError as error:
        raise TaggerError(str(error)) from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the tagger's {path}: {error.strerror}") from error


def _classes_in(path: Path) -> Ints:
    rows = sorted((int(index), mid) for index, mid in _LABEL_ROW.findall(_read(path).decode("latin-1")))
    if not rows or [index for index, _ in rows] != list(range(len(rows))):
        raise ModelError(f"{path} must give each output's index, from 0, and then its id, such as 0,/m/09x0r")
    return np.array([INDEX_OF_MID.get(mid, -1) for _, mid in rows])
