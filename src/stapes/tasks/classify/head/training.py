"""From labelled `tags` packets to a calibrated classifier.

A fit takes a moment, so every clip is held out in turn to test and calibrate, and the model learns from all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from stapes.codecs.adapt import Policy, adapt
from stapes.codecs.files.records import records_of
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.packet import MAX_BYTES, MIN_BYTES
from stapes.errors import MissingDependencyError, ModelError, SettingError, StapesError
from stapes.signal.reading import ReadOptions
from stapes.tasks.classify.base import HEAD
from stapes.tasks.classify.calibration import calibrate, exemplar_indices, strangeness
from stapes.tasks.classify.confusion import confusion_counts
from stapes.tasks.classify.datasets.discovery import Entry, Report
from stapes.tasks.classify.datasets.groups import Groupings
from stapes.tasks.classify.datasets.split import make_folds
from stapes.tasks.classify.head.network import Head, Regression
from stapes.tasks.classify.model import Classifier
from stapes.tasks.classify.training_clips import Gathered
from stapes.util.arrays import Floats, Ints
from stapes.util.progress import track

MAX_CLIPS = 20_000
_FOLDS = 5


class LabelledPacket(NamedTuple):
    packet: bytes
    label: str
    recording: str
    """Clips of one recording, or of one event, are held out together."""

    @property
    def level(self) -> float:
        return TagsCodec().decode(self.packet).laeq

    @property
    def key(self) -> bytes:
        return self.packet


@dataclass(frozen=True)
class FittedHead:
    model: Classifier
    trained_on: Ints
    """Clips by class."""
    confusions: dict[str, Ints]
    """For the model's budget and for the smallest, held-out clips by true class (rows) and named class."""


def fit_head(
    clips: Sequence[LabelledPacket],
    size: int | None = None,
    groupings: Groupings | None = None,
    seed: int = 0,
) -> FittedHead:
    """The head reads the first `size` bytes of a packet: by default, as many as most of these have."""
    labels = sorted({clip.label for clip in clips})
    if len(labels) < 2:
        raise ModelError("fewer than two classes hold usable sound")
    if len(clips) > MAX_CLIPS:
        raise ModelError(f"a head learns from at most {MAX_CLIPS:,} clips, not {len(clips):,}")
    usual = median_low(TagsCodec.value_of(TagsCodec.body(clip.packet)) for clip in clips)
    codec, network = TagsCodec(size or usual), Head(HEAD)
    if usual < codec.value:
        raise SettingError(f"most clips are stored as tags:{usual}: train with that --codec")
    rows = {
        budget: np.array([network.hear(TagsCodec(budget), clip.packet).values for clip in clips])
        for budget in sorted({MIN_BYTES, codec.value})
    }
    number_of = {label: number for number, label in enumerate(labels)}
    classes = np.array([number_of[clip.label] for clip in clips])
    folds = make_folds([clip.label for clip in clips], [clip.recording for clip in clips], _FOLDS, seed)
    # A class with one recording has nothing to learn from while that is held out.
    testable = np.array([len(set(folds[classes == number])) > 1 for number in range(len(labels))])[classes]
    if not testable.any():
        raise ModelError(
            "no class has a second recording to test and calibrate on, and pieces of one recording would "
            "flatter the model: add recordings"
        )

    def fitted(chosen: Ints) -> tuple[Regression, Floats]:
        some, their_classes = rows[codec.value][chosen], classes[chosen]
        return Regression.fit(some, their_classes, len(labels)), some[exemplar_indices(their_classes), :-1]

    logits = {budget: np.zeros((len(clips), len(labels))) for budget in rows}
    strange = {budget: np.zeros(len(clips)) for budget in rows}
    for fold in np.unique(folds[testable]):
        held, (regression, exemplars) = folds == fold, fitted(np.flatnonzero(folds != fold))
        for budget, heard in rows.items():
            logits[budget][held], embeddings = regression(heard[held])
            strange[budget][held] = strangeness(logits[budget][held], embeddings, exemplars)

    truth, calibrations, confusions = classes[testable], [], {}
    for setting in sorted({*rows, MAX_BYTES}):  # A longer packet is cut, so it is calibrated alike.
        budget = min(setting, codec.value)
        calibrations.append(calibrate(setting, logits[budget][testable], strange[budget][testable], truth))
        confusions[f"tags:{budget}"] = confusion_counts(
            truth, logits[budget][testable].argmax(1), len(labels)
        )
    regression, exemplars = fitted(np.arange(len(clips)))
    shortest = min(1.0, float(np.median([codec.seconds(codec.body(clip.packet)) for clip in clips])) / 2)
    model = Classifier(
        codec, network, labels, groupings or {}, calibrations, shortest, regression.exported(), exemplars
    )
    return FittedHead(model, np.bincount(classes), confusions)


def gather_packets(entries: Sequence[Entry], size: int, fail: Report) -> Gathered[LabelledPacket]:
    """A file that cannot be read goes to `fail`. Its intact clips are kept."""
    # Even for the smallest head, packets get far enough to name their tagger and to differ from each other.
    codec, gathered = TagsCodec(max(size, 32)), Gathered[LabelledPacket]()
    for entry in track(entries, "Tagging"):
        clips: list[LabelledPacket] = []
        try:
            clips.extend(
                LabelledPacket(each, entry.label, entry.recording) for each in _packets(entry, codec)
            )
        except (SettingError, MissingDependencyError):
            raise
        except StapesError as error:
            fail(f"{entry.path}: {str(error).removeprefix(f'{entry.path}: ')}")
        gathered.add(entry, clips, fail)
        if len(gathered.clips) > MAX_CLIPS:
            raise SettingError(f"the recordings hold over {MAX_CLIPS:,} clips, the limit of one head")
    for label in sorted({entry.label for entry in entries} - {clip.label for clip in gathered.clips}):
        fail(f"the class {label!r} is left out: none of its files holds usable sound")
    return gathered


def _packets(entry: Entry, codec: TagsCodec) -> Iterator[bytes]:
    for record in records_of(entry.path, codec, options=ReadOptions(entry.channel, pad=True)):
        yield adapt(record.packet, codec, Policy.of_classifier([MIN_BYTES, MAX_BYTES]))
