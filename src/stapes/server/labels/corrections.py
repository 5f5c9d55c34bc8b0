"""Correcting a clip's label, and taking that back. The sums follow at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from stapes.codecs.tags.audioset import CLASSES
from stapes.errors import SettingError
from stapes.server.access import logbook
from stapes.server.db.clip_rows import SELECTION, StoredClip, one_batch, save_findings
from stapes.server.db.clip_search import require_clip
from stapes.server.db.database import Database
from stapes.server.db.rollups import roll_up
from stapes.server.db.schema import clips, corrections, quarter_sounds
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet.sensor import Sensor, changing
from stapes.server.places.place_sums import sum_places
from stapes.server.scoring.corrected import apply_corrections
from stapes.server.scoring.model_store import ModelCache, common_classifier
from stapes.server.scoring.naming import name_clip
from stapes.server.storage.retention import revisit
from stapes.server.survey.summing import resum
from stapes.server.text import checked_name
from stapes.tasks.listen import SOURCES

Pollution = Literal["related", "unrelated"]
Meaning = tuple[str, str, str]
"""A label, its source, and whether it is pollution-related."""

_SOURCE_OF = {"vehicle": "road"}
_TAGGERS: dict[str, Meaning] = {
    each.label.casefold(): (
        each.label,
        _SOURCE_OF.get(each.source, each.source),
        "related" if each.pollution else "unrelated",
    )
    for each in CLASSES
}


def correct(
    database: Database,
    clip_id: int,
    author: str,
    label: str,
    source: str | None = None,
    pollution: Pollution | None = None,
) -> None:
    """A label that the site or the tagger already has brings its source and pollution along."""
    label = checked_name(label)
    if source and source not in SOURCES:
        raise SettingError(f"a source is one of {', '.join(SOURCES)}")
    with _renaming(database, clip_id) as (connection, sensor, clip):
        if known := _meaning(connection, sensor.id, label):
            meaning = known[0], source or known[1], pollution or known[2]
        elif source and pollution:
            meaning = label, source, pollution
        else:
            raise SettingError(f"{label} is a new label: say its source, and whether it is pollution-related")
        row = dict(zip(("label", "source", "pollution"), meaning, strict=True))
        connection.execute(delete(corrections).where(corrections.c.clip_id == clip_id))
        made = {"clip_id": clip_id, "sensor_id": sensor.id, "author": author, "time": time.time()}
        connection.execute(insert(corrections), row | made)
        apply_corrections(connection, [clip])
        logbook.write(
            connection, sensor.id, "corrected", f"labelled clip {clip_id} as {meaning[0]}", by=author
        )


def take_back(cache: ModelCache, clip_id: int) -> None:
    """The clip is named again by the sensor's present models, and retention applies to it again."""
    with _renaming(cache.database, clip_id) as (connection, sensor, clip):
        if not connection.execute(delete(corrections).where(corrections.c.clip_id == clip_id)).rowcount:
            raise NotFoundError(f"clip {clip_id} has no correction")
        found, verdict = clip.found, clip.found.verdict
        found.label, found.unknown, found.source, found.sound_group, found.pollution = (
            "unknown",
            True,
            None,
            None,
            None,
        )
        name_clip(
            cache, [each for each in (sensor.classifier_id, common_classifier(connection)) if each], clip
        )
        clip.found.verdict = verdict
        logbook.write(connection, sensor.id, "corrected", f"took back the label of clip {clip_id}")
    with cache.database.write() as connection:  # Apart, since pruning takes its locks in the other order.
        revisit(connection, clip_id)


def own_labels(connection: Connection, sensor_id: int) -> dict[str, Meaning]:
    """Those of the sensor's corrections, by their folded case, each as it was last used."""
    query = select(*corrections.c["label", "source", "pollution"]).where(corrections.c.sensor_id == sensor_id)
    rows = connection.execute(query.order_by(corrections.c.time))
    return {label.casefold(): (label, source, pollution) for label, source, pollution in rows}


def _meaning(connection: Connection, sensor_id: int, label: str) -> Meaning | None:
    """By the site's corrections, or the tagger, or else a classifier that has named the sensor's clips."""
    if known := (_TAGGERS | own_labels(connection, sensor_id)).get(label.casefold()):
        return known
    heard = select(quarter_sounds.c.label).where(quarter_sounds.c.sensor_id == sensor_id).distinct()
    for each in connection.scalars(heard).all():
        if each.replace("_", " ").casefold() == label.replace("_", " ").casefold():
            named = select(*clips.c["source", "pollution"]).where(
                clips.c.sensor_id == sensor_id, clips.c.label == each
            )
            if row := connection.execute(named.order_by(clips.c.time.desc()).limit(1)).first():
                return each, row.source or "", row.pollution or "unrelated"
    return None


@contextmanager
def _renaming(database: Database, clip_id: int) -> Iterator[tuple[Connection, Sensor, StoredClip]]:
    with database.read() as connection:
        clip = require_clip(connection, clip_id)
    if clip.label is None and not clip.pending:
        raise ConflictError("this clip has no label to correct")
    with changing(database, clip.sensor_id) as (connection, sensor):
        scored = SELECTION.where(clips.c.id == clip_id, ~clips.c.pending)
        if not (found := one_batch(connection, connection.execute(scored).all())):
            raise ConflictError("this clip has not been scored yet: try again in a moment")
        yield connection, sensor, found[0]
        save_findings(connection, found)
        roll_up(connection, {sensor.id: found})
        sum_places(connection, sensor.id, found)
        if sensor.task != "detect":
            resum(connection, sensor.id, [(found[0].time, found[0].seconds)])
        if found[0].time == sensor.clip_time:
            sensor.recount_newest(found[0])
