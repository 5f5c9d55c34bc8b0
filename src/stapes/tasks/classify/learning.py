"""From labelled recordings to a calibrated classifier, and how it does on those held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np

from stapes.codecs.base import Codec
from stapes.codecs.registry import make_codec
from stapes.errors import ModelError, SettingError
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.tasks.classify.base import Network, training_shares
from stapes.tasks.classify.calibration import allowing_for, calibrate, exemplar_indices, strangeness, unit
from stapes.tasks.classify.confusion import confusion_counts
from stapes.tasks.classify.datasets.discovery import Labelled, Report
from stapes.tasks.classify.datasets.split import held_out
from stapes.tasks.classify.model import Classifier
from stapes.tasks.classify.training_clips import Gathered, TrainingClip, gather
from stapes.util.arrays import Bools, Floats, Ints
from stapes.util.progress import track

_SURE_SECONDS = 1.0  # Less of a sound is named wrongly and with confidence, unless training had such clips.


@dataclass(frozen=True)
class Learned:
    model: Classifier
    gathered: Gathered[TrainingClip]
    trained_on: Ints
    """By class, the clips that the network had learned when it was tested."""
    confusions: dict[str, Ints]
    """For each coding, the held-out clips by true class (rows) and by the class that the model named."""


def learn_classifier(
    labelled: Labelled, codec: Codec, network: Network, training: Training, fail: Report
) -> Learned:
    network.prepare(codec)
    shares = training_shares(codec.spec)
    shares[codec.spec] = max(shares.values())
    codecs = sorted((make_codec(spec, codec.weights) for spec in shares), key=lambda each: each.value)
    entries = labelled.entries
    _held_out([entry.label for entry in entries], [entry.recording for entry in entries], training.seed)
    gathered = gather(entries, codecs, network, fail)
    clips = gathered.clips
    labels = sorted({clip.label for clip in clips})
    for label in sorted({entry.label for entry in entries} - set(labels)):
        fail(f"the class {label!r} is left out: none of its files holds usable sound")
    if len(labels) < 2:
        raise ModelError("fewer than two classes hold usable sound")

    finest = median_high(clip.finest for clip in clips)
    if finest < codec.value:
        raise SettingError(f"most clips are stored as {codec.name}:{finest}: train with that --codec")

    classes = np.array([labels.index(clip.label) for clip in clips])
    held = _held_out([clip.label for clip in clips], [clip.recording for clip in clips], training.seed)
    turns = [index for index, each in enumerate(codecs) for _ in range(shares[each.spec])]
    lessons = [[clip.codings[index] for index in turns] for clip in clips]
    fitted = network.fit_for_use(lessons, classes, held, [codecs[index] for index in turns], training)
    own = [each.spec for each in codecs].index(codec.spec)

    def outputs(graph: Graph, chosen: Ints, coding: int, description: str) -> tuple[Floats, Floats]:
        heard = [clips[at].codings[coding] for at in chosen]
        logits, embeddings = zip(
            *(network.outputs(graph, each) for each in track(heard, description)), strict=True
        )
        return np.array(logits), np.array(embeddings)

    def remembered(graph: Graph, taught: Ints) -> Floats:
        return unit(outputs(graph, taught[exemplar_indices(classes[taught])], own, "Remembering")[1])

    taught, test = np.flatnonzero(~held), np.flatnonzero(held)
    graph = Graph(fitted.tested)
    exemplars = remembered(graph, taught)
    calibrations, confusions = [], {}
    for index, coding in enumerate(codecs):
        logits, embeddings = outputs(graph, test, index, f"Testing {coding.spec}")
        strange = strangeness(logits, embeddings, exemplars, fitted.outlier_class)
        logits = logits[:, : len(labels)]
        calibrations.append(calibrate(coding.value, logits, strange, classes[test]))
        if coding.value <= finest:  # Stored packets tell nothing of a higher bitrate than their own.
            confusions[coding.spec] = confusion_counts(classes[test], logits.argmax(axis=1), len(labels))
    if fitted.held_scenes:
        inputs, wanted = zip(*fitted.held_scenes, strict=True)
        logits, embeddings = map(np.concatenate, zip(*(graph(each[None]) for each in inputs), strict=True))
        strange = strangeness(logits, embeddings, exemplars, fitted.outlier_class)
        calibrations = allowing_for(calibrations, logits[:, : len(labels)], strange, np.array(wanted))
    if fitted.final is not fitted.tested:
        exemplars = remembered(Graph(fitted.final), np.arange(len(clips)))

    shortest = min(_SURE_SECONDS, float(np.median([clip.seconds for clip in clips])) / 2)
    model = Classifier(
        codec,
        network,
        labels,
        labelled.groupings,
        calibrations,
        shortest,
        fitted.final,
        exemplars,
        fitted.outlier_class,
    )
    return Learned(model, gathered, np.bincount(classes[taught]), confusions)


def _held_out(labels: Sequence[str], recordings: Sequence[str], seed: int) -> Bools:
    held = held_out(labels, recordings, seed)
    if not held.any():
        raise ModelError(
            "no class has a second recording to test and calibrate on, and pieces of one recording would "
            "flatter the model: add recordings"
        )
    return held
