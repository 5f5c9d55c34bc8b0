"""A head fitted on one sensor's corrections, tested on those that it did not learn from."""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select

from stapes.errors import StapesError
from stapes.server.admin import actions
from stapes.server.db.database import Database
from stapes.server.db.schema import clips, corrections
from stapes.server.errors import ConflictError
from stapes.server.fleet.sensor import get_sensor
from stapes.server.labels.corrections import own_labels
from stapes.tasks.classify.head.training import LabelledPacket, fit_head
from stapes.tasks.classify.model import Classifier

APART_SECONDS = 600
"""Corrected clips that follow each other more closely are one occasion, and are held out together."""
_PREVIEWED = 200


@dataclass(frozen=True)
class LabelResult:
    label: str
    clips: int
    occasions: int
    right: int
    """Held-out clips that the head gave this label."""


@dataclass(frozen=True)
class Trial:
    version: str
    """Of the corrections that it learned from."""
    labels: list[LabelResult]
    left_out: list[str]
    """Labels of only one occasion, which cannot be tested."""
    accuracy: float
    guessing: float
    """The accuracy of always giving the commonest label."""
    preview: dict[str, int]
    """How it names the latest clips that nobody corrected."""


def try_head(database: Database, sensor_id: int) -> tuple[Trial, Classifier]:
    """Nothing is stored. The same corrections give the same head."""
    tags = clips.c.sensor_id == sensor_id, clips.c.codec == "tags", clips.c.bytes > 0
    with database.read() as connection:
        get_sensor(connection, sensor_id)
        meanings = own_labels(connection, sensor_id).values()
        corrected = select(*clips.c["id", "time", "seconds", "packet"], corrections.c.label)
        corrected = corrected.join_from(corrections, clips).where(
            corrections.c.sensor_id == sensor_id, *tags[1:]
        )
        rows = connection.execute(corrected.order_by(clips.c.time, clips.c.id)).all()
        others = select(clips.c.packet).outerjoin(corrections).where(*tags, corrections.c.clip_id.is_(None))
        latest = connection.scalars(others.order_by(clips.c.time.desc()).limit(_PREVIEWED)).all()
    labelled, occasion, reached = [], 0, float("-inf")
    for row in rows:
        occasion += row.time - reached > APART_SECONDS
        reached = max(reached, row.time + row.seconds)
        labelled.append(LabelledPacket(row.packet, row.label, str(occasion)))
    occasions = Counter(label for label, _ in {each[1:] for each in labelled})
    labels = sorted(label for label, count in occasions.items() if count > 1)
    if len(labels) < 2:
        raise ConflictError(
            "a head needs two labels that were each corrected on two occasions, in tags clips more than "
            f"{APART_SECONDS // 60} minutes from any other corrected clip"
        )
    used = [meaning for meaning in meanings if meaning[0] in labels]
    sources = {label: source for label, source, _ in used if source}
    groupings = {"source": sources, "pollution": {label: pollution for label, _, pollution in used}}
    fitted = fit_head([each for each in labelled if each.label in labels], groupings=groupings)
    confusion = fitted.confusions[f"tags:{fitted.model.codec.value}"]
    preview = Counter[str]()
    for packet in latest:
        with suppress(StapesError):  # Scoring leaves the tagger's names on a clip that the head refuses.
            naming = fitted.model.classify(packet)
            preview["unknown" if naming.unknown else naming.label] += 1
    tested = confusion.sum(1)
    trial = Trial(
        hashlib.sha256(repr((labelled, groupings)).encode()).hexdigest()[:16],
        [
            LabelResult(each, int(tested[at]), occasions[each], int(confusion[at, at]))
            for at, each in enumerate(labels)
            if tested[at]
        ],
        sorted(occasions.keys() - set(labels)),
        float(confusion.trace() / tested.sum()),
        float(tested.max() / tested.sum()),
        dict(preview.most_common()),
    )
    return trial, fitted.model


def use_head(database: Database, sensor_id: int, version: str, rescore: bool = False) -> int:
    """Attach the head whose trial was shown, and give its id."""
    trial, model = try_head(database, sensor_id)
    if trial.version != version:
        raise ConflictError(
            "the corrections have changed since this head was tested: look at its accuracy again"
        )
    model_id = actions.attach(database, model.to_archive(), "head from corrections", sensor_id)
    if rescore:
        actions.score_again(database, sensor_id)
    return model_id
