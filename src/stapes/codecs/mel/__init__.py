"""The `mel` codec: a transform-coded log-mel spectrogram under a ceiling. See docs/formats/mel.md."""

from stapes.codecs.mel.analysis import GRID, analyse, clamped
from stapes.codecs.mel.codec import MelCodec

__all__ = ["GRID", "MelCodec", "analyse", "clamped"]
