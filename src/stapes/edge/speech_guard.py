"""Keeps words on the sensor: a `mel` clip that may hold speech goes as tags, and has no richer copy."""

import logging
from importlib.util import find_spec

from stapes.codecs.base import Codec
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.download import DEFAULT_TAGGER, default_is_fetched
from stapes.codecs.tags.speech import may_hold_speech
from stapes.codecs.tags.tagger import named_tagger, open_tagger
from stapes.signal.rungs import Waveform

log = logging.getLogger(__name__)


class SpeechGuard:
    def __init__(self, codec: Codec) -> None:
        self._tagger = open_tagger()
        self._wordless = TagsCodec() if codec.name == "mel" else codec

    @property
    def packet_bytes(self) -> int:
        """The most that a clip of speech takes, which for a short clip is more than `mel` does."""
        return self._wordless.value

    def wordless_packet(self, sound: Waveform) -> bytes | None:
        """What to send, and all that may be kept, if the clip may hold speech. Otherwise None."""
        if not may_hold_speech(self._tagger, sound):
            return None
        return self._wordless.encode(sound)


def speech_guard(codec: Codec, replays: bool) -> SpeechGuard | None:
    """A guard, where words could leave unasked and there is a tagger. Either way, the log says what holds."""
    if not (codec.name == "mel" or (replays and codec.name in ("digest", "tags"))):
        return None  # Either nothing holds words, or the owner chose a codec whose purpose is to send sound.
    if codec.name == "tags" or named_tagger() or _default_is_at_hand():
        guard = SpeechGuard(codec)
        outcome = "goes as tags, and has no richer copy" if codec.name == "mel" else "is not kept for replay"
        log.info("a clip that may hold speech %s", outcome)
        return guard
    log.warning(
        "speech can be understood from %s: a speech recogniser recovers 48%% of the words from mel:400, and "
        "85%% from mel:1500. With --tagger %s, no clip that may hold speech leaves in such a form",
        "what this sensor sends" if codec.name == "mel" else "the clips that the server may ask for",
        DEFAULT_TAGGER,
    )
    return None


def _default_is_at_hand() -> bool:
    return all(map(find_spec, ("onnxruntime", "huggingface_hub"))) and default_is_fetched()
