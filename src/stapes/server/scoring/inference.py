"""Filling in what models find in clips. A clip that fails gets its reason, and holds up no other."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from stapes.codecs.digest import MAX_BYTES
from stapes.errors import StapesError
from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.scoring.model_store import ModelCache, NoWeightsError
from stapes.server.text import printable
from stapes.signal.statistics.digest import as_digest
from stapes.tasks.detect.conditions import SILENT
from stapes.tasks.detect.digests import digest_size
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.verdict import Judgement

log = logging.getLogger(__name__)


@contextmanager
def excusing(clip: StoredClip) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError:
        raise
    except Exception as error:
        if not isinstance(error, StapesError):
            log.exception("clip %d could not be scored", clip.id)
        clip.found.verdict = ClipVerdict.WAITING if isinstance(error, NoWeightsError) else ClipVerdict.REFUSED
        clip.found.reason = printable(error)


def measure(cache: ModelCache, clip: StoredClip) -> float | None:
    """Give the clip its level, if it can be decoded."""
    with excusing(clip):
        codecs = cache.codecs_for(clip.packet)
        with cache.marker.holding([clip]):
            clip.found.level = as_digest(cache.decode(clip.packet, codecs)[1]).level
        return clip.found.level
    return None


def judge(cache: ModelCache, model_id: int, clips: Sequence[StoredClip]) -> None:
    """Score history: all at once, or if that fails one by one, so that only the clip to blame is refused."""
    if len(clips) > 1 and cache.marker.suspects.isdisjoint(clip.id for clip in clips):
        with suppress(Exception):
            _judge_together(cache, model_id, clips)
            return
    for clip in clips:
        with excusing(clip):
            _judge_together(cache, model_id, [clip])


def trial(cache: ModelCache, model: Model, clips: Sequence[StoredClip]) -> list[Judgement | StapesError]:
    """The model's judgements, with the clips as the current ones."""
    # Fitting a large model takes time and memory, for which no packet is to blame.
    for size in {digest_size(clip.packet) if clip.codec == "digest" else MAX_BYTES for clip in clips}:
        model.threshold(size)
    with cache.marker.holding(clips):
        return model.judge([clip.packet for clip in clips])


def _judge_together(cache: ModelCache, model_id: int, clips: Sequence[StoredClip]) -> None:
    results = trial(cache, cache.detector(model_id), clips)
    for clip, result in zip(clips, results, strict=True):
        found = clip.found
        found.model_id, found.score, found.threshold = model_id, None, None
        if not isinstance(result, Judgement):
            found.verdict, found.reason = ClipVerdict.REFUSED, printable(result)
        elif result.state == "silent":
            found.verdict, found.reason, found.level = ClipVerdict.SILENT, SILENT, result.level
        else:
            found.verdict, found.reason, found.level = ClipVerdict(result.state), None, result.level
            found.score, found.threshold = result.score, result.threshold
