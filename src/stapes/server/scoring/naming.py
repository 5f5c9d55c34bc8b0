"""What a clip says of a place: its A-weighted levels, and the names of its sounds."""

from collections.abc import Sequence

from stapes.codecs.tags import TagsCodec
from stapes.errors import StapesError
from stapes.server.db.clip_rows import Finding, StoredClip
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.scoring.inference import excusing
from stapes.server.scoring.model_store import ModelCache
from stapes.server.text import printable
from stapes.signal.levels import estimate_laeq, measure_levels
from stapes.signal.rungs import Tags, Waveform
from stapes.tasks.classify.model import Naming
from stapes.tasks.detect.conditions import SILENT
from stapes.tasks.listen import HEARD, report

DEAD_MICROPHONE = "the microphone hears nothing"
_DEAD_DB = -100  # A-weighted. A working microphone's own noise is louder, even in a still night.
_POLLUTION = {True: "related", False: "unrelated", None: None}


def name_clip(cache: ModelCache, classifier_ids: Sequence[int], clip: StoredClip) -> None:
    """With the first classifier that is for its kind of packet. Tags have names even without one."""
    with excusing(clip):
        is_tags = clip.codec == "tags"
        if is_tags:
            _read_tags(clip)
        suited = (each for each in classifier_ids if (cache.classifier(each).codec.name == "tags") == is_tags)
        if (classifier_id := next(suited, None)) is None:
            return
        classifier, found = cache.classifier(classifier_id), clip.found
        try:
            with cache.marker.holding([clip]):
                naming = classifier.classify(clip.packet)
        except StapesError as error:
            if not is_tags:
                raise
            found.reason = f"it has the tagger's names, since the site's head refuses it: {printable(error)}"
            return
        _take_names(found, naming, classifier_id)
        if not is_tags:
            is_silent = naming.doubt == "silence"
            found.verdict, found.reason = (
                (ClipVerdict.SILENT, SILENT) if is_silent else (ClipVerdict.HEARD, None)
            )
            found.level, found.source = naming.level, found.sound_group
            found.pollution = naming.groups.get("pollution")


def estimate(cache: ModelCache, clip: StoredClip) -> None:
    """Give a clip of another codec than tags its LAeq, as far as that codec hears."""
    with excusing(clip):
        codecs = cache.codecs_for(clip.packet)
        with cache.marker.holding([clip]):
            heard = cache.decode(clip.packet, codecs)[1]
            assert not isinstance(heard, Tags)
            laeq = measure_levels(heard).laeq if isinstance(heard, Waveform) else estimate_laeq(heard)
        clip.found.laeq = round(laeq, 1)
        if laeq < _DEAD_DB and clip.found.verdict in (ClipVerdict.HEARD, ClipVerdict.WAITING):
            clip.found.verdict, clip.found.reason = ClipVerdict.SILENT, DEAD_MICROPHONE


def _read_tags(clip: StoredClip) -> None:
    heard = report(TagsCodec().decode(clip.packet))
    found = clip.found = Finding(ClipVerdict.HEARD, laeq=heard.laeq, lafmax=heard.lafmax, la90=heard.la90)
    found.label, found.probability = heard.main[:2] if heard.main else ("unknown", 0.0)
    if heard.laeq < _DEAD_DB:
        found.verdict, found.reason = ClipVerdict.SILENT, DEAD_MICROPHONE
    found.unknown = found.probability < HEARD
    found.source = found.sound_group = heard.source
    found.pollution = _POLLUTION[heard.pollution] or "unrelated"


def _take_names(found: Finding, naming: Naming, classifier_id: int) -> None:
    """A head that lacks a grouping leaves the tagger's."""
    found.label, found.probability = printable(naming.label), naming.top[0].probability
    found.unknown, found.classifier_id = naming.unknown, classifier_id
    found.source = naming.groups.get("source") or found.source
    found.sound_group = naming.groups.get("group") or found.source
    found.pollution = naming.groups.get("pollution") or found.pollution
