"""The `mel` codec: a transform-coded log-mel spectrogram under a ceiling. docs/mel.md specifies it."""

from stapes.codecs.mel.codec import MelCodec
from stapes.codecs.mel.picture import GRID, analyse, clamped

__all__ = ["GRID", "MelCodec", "analyse", "clamped"]
