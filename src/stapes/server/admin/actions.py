"""What a person can do about an alarm or a model. Each works while servers run, from any process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, delete, select

from stapes.archive import Archive
from stapes.errors import ModelError, SettingError
from stapes.server.access import logbook
from stapes.server.db import schema
from stapes.server.db.clip_search import find_clips, require_clip
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import AnyRow, facts, sensors
from stapes.server.errors import ConflictError, NotFoundError
from stapes.server.fleet import rescoring
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor, changing, get_sensor, save
from stapes.server.scoring import alarms
from stapes.server.scoring.model_store import (
    ModelCache,
    check_model,
    common_classifier,
    delete_revisions,
    find_model,
    store_model,
    store_revised,
)
from stapes.server.scoring.monitors import MonitorCache, drop_monitor, save_monitors
from stapes.tasks.detect.model import Mark, Model
from stapes.tasks.monitor import Monitor
from stapes.util.units import HOUR

_LIVE_SECONDS = HOUR


def open_alarm_of(database: Database, sensor_id: int) -> int:
    with database.read() as connection:
        sensor = get_sensor(connection, sensor_id)
    if sensor.alarm_id is None:
        raise ConflictError(f"{sensor.name} has no open alarm")
    return sensor.alarm_id


def acknowledge(database: Database, alarm_id: int, by: str, note: str = "") -> None:
    """Say that someone is seeing to it. The alarm stays open."""
    with changing(database, sensor_of(database, schema.alarms, alarm_id)) as (connection, sensor):
        alarm = _open_alarm(connection, sensor, alarm_id)
        if alarm.acknowledged_at is None:
            alarm = alarms.change(connection, sensor, acknowledged_at=time.time(), acknowledged_by=by)
            record_event(connection, sensor, "acknowledged", f"by {by}", alarm)
            logbook.write(connection, sensor.id, "acknowledged", "acknowledged the alarm", alarm_id, note, by)
        elif note.strip():
            logbook.write(connection, sensor.id, "note", "noted", alarm_id, note, by)


def open_alarm(database: Database, alarm_id: int) -> tuple[Sensor, AnyRow]:
    """With its sensor, whose `situation` a confirmation hands back."""
    sensor_id = sensor_of(database, schema.alarms, alarm_id)
    with database.read() as connection:
        sensor = get_sensor(connection, sensor_id)  # First, so that a change in between makes it stale.
        return sensor, _open_alarm(connection, sensor, alarm_id)


def mark_normal(
    database: Database, alarm_id: int, by: str, situation: int | None = None, note: str = ""
) -> Mark:
    """End the alarm, and take its `markable` sound as healthy. Another change within it raises a new one."""
    with _acting(database, sensor_of(database, schema.alarms, alarm_id)) as (connection, sensor, monitor):
        row = _open_alarm(connection, sensor, alarm_id)
        sensor.require_situation(situation)
        try:
            mark = monitor.mark_normal()
        except ModelError as error:
            raise ConflictError(str(error)) from None
        alarms.change(connection, sensor, explanation=mark.text if monitor.alarm else row.explanation)
        alarms.end(connection, sensor, "normal", by)
        logbook.write(connection, sensor.id, "normal", f"marked as normal: {mark.text}", alarm_id, note, by)
        _use_revised(connection, sensor, monitor)
        if left := monitor.alarm:
            alarms.raise_alarm(connection, sensor, left, row.clip_id, sensor.model_id)
    return mark


def marks_of(cache: ModelCache, sensor_id: int) -> tuple[Mark, ...]:
    """The kinds of sound that were marked as normal, oldest first."""
    with cache.database.read() as connection:
        model_id = get_sensor(connection, sensor_id).model_id
    return () if model_id is None else cache.detector(model_id).marks


def unmark(database: Database, sensor_id: int, mark_id: int) -> None:
    """Undo a marking. The alarm comes back when the sound does."""
    with _acting(database, sensor_id) as (connection, sensor, monitor):
        if not monitor.model or mark_id not in [mark.id for mark in monitor.model.marks]:
            raise NotFoundError(f"{sensor.name} has no mark {mark_id}")
        text = next(mark.text for mark in monitor.model.marks if mark.id == mark_id)
        logbook.write(connection, sensor_id, "unmarked", f"no longer takes as normal: {text}")
        monitor.unmark(mark_id)
        _use_revised(connection, sensor, monitor)


def learn_again(
    database: Database, sensor_id: int, by: str, situation: int | None = None, note: str = ""
) -> None:
    """Drop the model, end any alarm, and learn a baseline from the clips that come next."""
    with changing(database, sensor_id) as (connection, sensor):
        sensor.require_situation(situation)
        logbook.write(connection, sensor_id, "relearned", "had it learn again", sensor.alarm_id, note, by)
        if sensor.alarm_id is not None:
            alarms.end(connection, sensor, "relearned", by)
        drop_monitor(connection, sensor)
        delays = [clip.received_at - clip.time for clip in find_clips(connection, sensor_id, 1)]
        sensor.learn_again(time.time(), is_live=any(delay < _LIVE_SECONDS for delay in delays))


def attach(database: Database, archive: Archive, name: str, sensor_id: int | None = None) -> int:
    """Give a sensor a detector or a classifier; or give all sensors a classifier or a codec's weights.

    Stored clips that lack a score or a label then get one. Gives the id of the model.
    """
    weights = check_model(archive)
    if archive.kind == "detector" and sensor_id is None:
        raise SettingError("a detector belongs to one machine: name its sensor")
    is_weights = archive.kind not in ("detector", "classifier")
    is_common = archive.kind == "classifier" and sensor_id is None
    with database.write() as connection:
        if sensor_id is not None:
            sensor = get_sensor(connection, sensor_id)
            require_task(sensor.name, sensor.task, archive.kind)
        weights = archive if is_weights else weights
        new_weights = weights is not None and find_model(connection, weights) is None
        if weights is not None and not is_weights:
            store_model(connection, weights, f"weights of {name}")
        model_id = store_model(connection, archive, name, sensor_id)
        if new_classifier := is_common and common_classifier(connection) != model_id:
            choice = upsert(connection, facts).values(name="classifier", value=str(model_id))
            connection.execute(
                choice.on_conflict_do_update(index_elements=["name"], set_={"value": str(model_id)})
            )
    if sensor_id is not None and archive.kind == "detector":
        model = Model.from_archive(archive)
        with _acting(database, sensor_id) as (connection, sensor, monitor):
            monitor.attach(model)
            logbook.write(connection, sensor_id, "attached", "gave it a detector")
            sensor.use_model(model_id)
            _score_the_unscored(connection, sensor)
    elif sensor_id is not None and not is_weights:
        with changing(database, sensor_id) as (connection, sensor):
            sensor.classifier_id = model_id
            logbook.write(connection, sensor_id, "attached", "gave it a classifier")
            _score_the_unscored(connection, sensor)
    if is_common or weights is not None:
        _catch_up(database, new_weights, new_classifier)
    return model_id


def detach_classifier(database: Database, sensor_id: int | None = None) -> None:
    """A sensor's own, or the one that all sensors share."""
    if sensor_id is None:
        with database.write() as connection:
            connection.execute(delete(facts).where(facts.c.name == "classifier"))
    else:
        with changing(database, sensor_id) as (connection, sensor):
            if sensor.classifier_id is not None:
                logbook.write(connection, sensor_id, "detached", "took its classifier away")
            sensor.classifier_id = None


def score_again(database: Database, sensor_id: int) -> None:
    """Have all its clips scored with its present models, in the background. It raises no alarm."""
    with changing(database, sensor_id) as (connection, sensor):
        if not (sensor.model_id or sensor.classifier_id or common_classifier(connection) or sensor.label):
            raise ConflictError(f"{sensor.name} has no model yet")
        rescoring.begin(connection, sensor, everything=True)
        logbook.write(connection, sensor_id, "rescored", "had its history scored again")


def request_replay(database: Database, clip_id: int) -> None:
    with database.read() as connection:
        sensor_id = require_clip(connection, clip_id).sensor_id
    with changing(database, sensor_id) as (connection, sensor):
        if not alarms.ask_for_replays(connection, sensor.id, {clip_id}):
            raise ConflictError(f"the owner of {sensor.name} allows no replays")
        logbook.write(connection, sensor.id, "replay", f"asked for clip {clip_id} as sound")


def require_task(name: str, task: str, kind: str) -> None:
    if (kind, task) in (("detector", "classify"), ("classifier", "detect")):
        raise ConflictError(f"{name} has the task {task}, so it would not use a {kind}")


@contextmanager
def _acting(database: Database, sensor_id: int) -> Iterator[tuple[Connection, Sensor, Monitor]]:
    """`changing`, with the sensor's monitor. Its model is opened first, while nobody has to wait."""
    cache = ModelCache(database)
    marks_of(cache, sensor_id)
    with database.write() as connection:
        sensor = get_sensor(connection, sensor_id, lock=True)
        monitors = MonitorCache(cache)
        opened = monitors.take(connection, sensor, monitors.unknown_states(connection, [sensor]))
        yield connection, sensor, opened.monitor
        save_monitors(connection, [(sensor, opened)])
        save(connection, sensor)
        delete_revisions(connection, sensor_id, sensor.model_id)


def _use_revised(connection: Connection, sensor: Sensor, monitor: Monitor) -> None:
    assert monitor.model and sensor.model_id
    sensor.use_model(store_revised(connection, monitor.model, sensor.id, sensor.model_id))


def _score_the_unscored(connection: Connection, sensor: Sensor) -> None:
    rescoring.wake_waiting(connection, sensor.id)
    rescoring.begin(connection, sensor, everything=False)


def _catch_up(database: Database, new_weights: bool, new_classifier: bool) -> None:
    """What is new concerns every sensor, since a scorer may just be deciding that its clips must wait."""
    with database.read() as connection:
        everyone = select(sensors.c.id)
        concerned = connection.scalars(
            everyone if new_weights or new_classifier else rescoring.WITH_WAITING
        ).all()
    for sensor_id in concerned:
        with suppress(NotFoundError), changing(database, sensor_id) as (connection, sensor):
            rescoring.wake_waiting(connection, sensor_id)
            if new_classifier and sensor.task != "detect" and sensor.classifier_id is None:
                rescoring.begin(connection, sensor, everything=False)


def sensor_of(database: Database, table: Any, row_id: int) -> int:
    with database.read() as connection:
        owner = select(table.c.sensor_id).where(table.c.id == row_id)
        if not 0 < row_id < 1 << 63 or (sensor_id := connection.scalar(owner)) is None:
            raise NotFoundError(f"there is no {table.name[:-1]} {row_id}")
    return int(sensor_id)


def _open_alarm(connection: Connection, sensor: Sensor, alarm_id: int) -> AnyRow:
    if sensor.alarm_id != alarm_id:
        raise ConflictError(f"alarm {alarm_id} has already ended")
    return connection.execute(select(schema.alarms).where(schema.alarms.c.id == alarm_id)).one()
