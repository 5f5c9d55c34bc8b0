"""Filling in what models find in clips. A clip that fails gets its reason, and holds up no other."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from stapes.codecs.digest import MAX_BYTES
from stapes.errors import StapesError
from stapes.server.db.clip_rows import StoredClip
from stapes.server.scoring.model_store import ModelCache, NoWeightsError
from stapes.server.text import printable
from stapes.signal.statistics.digest import as_digest
from stapes.tasks.detect.conditions import SILENT
from stapes.tasks.detect.model import Judgement, digest_size

log = logging.getLogger(__name__)


@contextmanager
def _excusing(clip: StoredClip) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError:
        raise
    except Exception as error:
        if not isinstance(error, StapesError):
            log.exception("clip %d could not be scored", clip.id)
        clip.found.verdict = "waiting" if isinstance(error, NoWeightsError) else "refused"
        clip.found.reason = printable(error)


def classify_clip(library: ModelCache, classifier_id: int, clip: StoredClip) -> None:
    """Give the clip a label, with the verdict `heard`."""
    with _excusing(clip):
        classifier, found = library.classifier(classifier_id), clip.found
        with library.hand.holding([clip]):
            naming = classifier.classify(clip.packet)
        found.verdict, found.reason = ("silent", SILENT) if naming.doubt == "silence" else ("heard", None)
        found.label, found.probability = printable(naming.label), naming.top[0].probability
        found.unknown, found.level, found.classifier_id = naming.unknown, naming.level, classifier_id
        found.sound_group, found.pollution = naming.groups.get("group"), naming.groups.get("pollution")


def measure(library: ModelCache, clip: StoredClip) -> float | None:
    """Give the clip its level, if it can be decoded."""
    with _excusing(clip):
        codecs = library.codecs_for(clip.packet)
        with library.hand.holding([clip]):
            clip.found.level = as_digest(library.decode(clip.packet, codecs)[1]).level
        return clip.found.level
    return None


def judge(library: ModelCache, model_id: int, clips: Sequence[StoredClip]) -> None:
    """All at once, which is quicker. If that fails, one by one, so that only the clip to blame is refused."""
    if len(clips) > 1 and library.hand.suspects.isdisjoint(clip.id for clip in clips):
        with suppress(Exception):
            _judge_together(library, model_id, clips)
            return
    for clip in clips:
        with _excusing(clip):
            _judge_together(library, model_id, [clip])


def _judge_together(library: ModelCache, model_id: int, clips: Sequence[StoredClip]) -> None:
    model = library.detector(model_id)
    # Fitting a large model takes time and memory, for which no packet is to blame.
    for size in {digest_size(clip.packet) if clip.codec == "digest" else MAX_BYTES for clip in clips}:
        model.nearest(min(size, model.largest_size))
        model.threshold(size)
    with library.hand.holding(clips):
        results = model.judge([clip.packet for clip in clips])
    for clip, result in zip(clips, results, strict=True):
        found = clip.found
        found.model_id, found.score, found.threshold = model_id, None, None
        if not isinstance(result, Judgement):
            found.verdict, found.reason = "refused", printable(result)
        elif result.state == "silent":
            found.verdict, found.reason, found.level = "silent", SILENT, result.level
        else:
            found.verdict, found.reason, found.level = result.state, None, result.level
            found.score, found.threshold = result.score, result.threshold
