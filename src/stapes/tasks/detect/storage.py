"""A model as an `Archive`, and back. docs/formats/model-file.md specifies the file."""

from dataclasses import asdict
from itertools import accumulate, pairwise
from math import log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.archive import Archive
from stapes.signal.reading import LONGEST_CLIP_SECONDS
from stapes.signal.rungs import (
    FLOOR_DB,
    MAX_AMPLITUDE,
    MAX_CHANNELS,
    MAX_CLIP_SECONDS,
    MAX_RATE,
    MIN_CLIP_SECONDS,
    MIN_RATE,
)
from stapes.tasks.checked_arrays import stored_array
from stapes.tasks.detect.base import StoredDetector, detector_class
from stapes.tasks.detect.conditions import Conditions
from stapes.tasks.detect.digests import digest_size, reaching
from stapes.tasks.detect.model import KIND, Mark, Model
from stapes.tasks.detect.nearest.calibration import METHOD, Calibration, Scale
from stapes.tasks.detect.nearest.detector import FEWEST_CLIPS, thinned
from stapes.tasks.detect.nearest.views import VIEWS
from stapes.tasks.detect.threshold import HIGHEST_RATE, LOWEST_RATE, scores_needed
from stapes.tasks.model_file import (
    damaged,
    opening_model,
    stored_codec,
    stored_count,
    stored_number,
    stored_text,
)

_VERSION = 2
_MOST_MARK_ID = 1 << 31


def to_archive(model: Model) -> Archive:
    calibration = model.calibration(model.largest_size)
    facts = {
        "codec": model.codec.spec,
        "detector": model.detector_name,
        "false_alarms": model.false_alarms,
        "clip_seconds": model.clip_seconds,
        "conditions": asdict(model.conditions),
        "added": len(model.added),
        "widened": len(model.widened),
        "marks": [{"id": mark.id, "text": mark.text, "clips": len(mark.clips)} for mark in model.marks],
        "calibration": METHOD,
    }
    if model.channel:
        facts["channel"] = model.channel
    digests = [*model.healthy, *model.added, *model.widened, *(c for m in model.marks for c in m.clips)]
    blobs = {"healthy": b"".join(digests)}
    if model.codec.weights is not None:
        blobs["weights"] = model.codec.weights.to_bytes()
    if model.network is not None:
        blobs["network"] = model.network.to_archive().to_bytes()
    arrays: dict[str, NDArray[Any]] = {
        **{name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()},
        "lengths": np.array([len(packet) for packet in digests], np.uint8),
        "references": calibration.references.astype(np.uint16),
        "scales": np.array(list(calibration.scales.values())),
        "held_out": calibration.held_out,
    }
    return Archive(KIND, _VERSION, facts, arrays)


def from_archive(archive: Archive) -> Model:
    archive.expect(KIND, _VERSION)
    facts, arrays = archive.facts, archive.arrays
    with opening_model():
        healthy, added, widened, *marked = _stored_digests(archive)
        marks = [
            Mark(stored_count(mark, "id", _MOST_MARK_ID), stored_text(mark["text"], "mark"), tuple(clips))
            for mark, clips in zip(facts.get("marks", ()), marked, strict=True)
        ]
        codec, network = stored_codec(archive), None
        detector = detector_class(stored_text(facts["detector"], "detector"))
        if not detector.accepts(codec):
            raise damaged(f"the {detector.name} detector cannot hear {codec.name} packets")
        if issubclass(detector, StoredDetector):
            network = detector.from_archive(Archive.from_bytes(arrays["network"].tobytes()))
        false_alarms = stored_number(facts, "false_alarms", LOWEST_RATE, HIGHEST_RATE)
        if scores_needed(false_alarms) > len(healthy):
            raise damaged(f"{len(healthy)} clips cannot support its false_alarms of {false_alarms:g}")
        clip_seconds = stored_number(facts, "clip_seconds", MIN_CLIP_SECONDS, LONGEST_CLIP_SECONDS)
        conditions = Conditions(
            stored_number(facts["conditions"], "seconds", MIN_CLIP_SECONDS / 2, 2 * MAX_CLIP_SECONDS),
            stored_number(facts["conditions"], "bandwidth", MIN_RATE / 4, MAX_RATE / 2),
            stored_number(facts["conditions"], "silent_below", FLOOR_DB, 20 * log10(MAX_AMPLITUDE)),
        )
        model = Model(codec, healthy, conditions, false_alarms, clip_seconds, network, added, widened, marks)
        if "channel" in facts:
            model.channel = stored_count(facts, "channel", MAX_CHANNELS) or None
        if facts.get("calibration") == METHOD:
            clips = len(thinned(reaching(healthy, model.largest_size)))
            model.calibrations[model.largest_size] = _stored_calibration(archive, clips)
        return model


def _stored_digests(archive: Archive) -> list[list[bytes]]:
    """The healthy digests, the added ones, those that widen the baseline, and each mark's."""
    facts, lengths = archive.facts, stored_array(archive, "lengths", np.uint8, None).tolist()
    joined = stored_array(archive, "healthy", np.uint8, sum(lengths)).tobytes()
    digests = [joined[first:end] for first, end in pairwise(accumulate(lengths, initial=0))]
    counts = [
        stored_count(facts, name, len(digests)) if name in facts else 0 for name in ("added", "widened")
    ]
    counts += [stored_count(mark, "clips", len(digests)) for mark in facts.get("marks", ())]
    if (healthy := len(digests) - sum(counts)) < FEWEST_CLIPS:
        raise damaged(f"it holds {healthy} healthy clips, where a model has at least {FEWEST_CLIPS}")
    for packet in digests[healthy:]:  # A model reads the others when it is made.
        digest_size(packet)
    return [digests[first:end] for first, end in pairwise(accumulate([0, healthy, *counts]))]


def _stored_calibration(archive: Archive, clips: int) -> Calibration:
    references = stored_array(archive, "references", np.uint16, None).astype(np.intp)
    scales = stored_array(archive, "scales", np.float64, len(VIEWS), len(Scale._fields))
    held_out = stored_array(archive, "held_out", np.float64, clips)
    named = {name: Scale(*scale) for name, scale in zip(VIEWS, scales.tolist(), strict=True)}
    spread = min(scale.spread for scale in named.values())
    if not FEWEST_CLIPS <= len(references) <= clips or references.max() >= clips or spread < 1e-3:
        raise damaged("its calibration does not fit its clips")
    return Calibration(references, named, held_out)
