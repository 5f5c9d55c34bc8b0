"""The fleet, and each sensor's settings and models."""

from collections import Counter

from fastapi import APIRouter, Request
from sqlalchemy import func, select, text
from starlette.concurrency import run_in_threadpool

from stapes.archive import Archive
from stapes.server.admin import actions, manage
from stapes.server.db.schema import clips, deliveries, sensors
from stapes.server.errors import NotFoundError
from stapes.server.fleet import coverage
from stapes.server.fleet.listing import LISTING
from stapes.server.web.api import schemas
from stapes.server.web.api.ingest_routes import raw_body
from stapes.server.web.api.parameters import Assets, Id, Note, OptionalId, Situation
from stapes.server.web.dependencies import Admin, Db, Reader, troubles_of

router = APIRouter(prefix="/api/v1", tags=["fleet"])


@router.get("/status")
def status(request: Request, db: Db, _: Reader) -> schemas.Status:
    """How many sensors are in each state, how much work waits, and what ails the server."""
    with db.read() as connection:
        states = Counter(connection.scalars(select(coverage.STATE)))
        count = select(func.count())
        return schemas.Status(
            sensors=states,
            troubles={trouble.kind: trouble.text for trouble in troubles_of(request)},
            pending_clips=connection.execute(count.select_from(clips).where(text("pending"))).scalar_one(),
            queued_notifications=connection.execute(count.select_from(deliveries)).scalar_one(),
        )


@router.get("/sensors")
def list_sensors(db: Db, _: Reader, assets: Assets) -> list[schemas.Sensor]:
    """Worst first."""
    with db.read() as connection:
        rows = connection.execute(LISTING.where(*assets.conditions(connection)))
        return [schemas.shaped_sensor(row) for row in rows]


@router.post("/sensors", status_code=201)
def add_sensor(db: Db, _: Admin, settings: schemas.SensorSettings) -> schemas.NewToken:
    sensor_id, token = manage.add_sensor(db, **settings.model_dump())
    return schemas.NewToken(sensor_id=sensor_id, token=token)


@router.get("/sensors/{sensor_id}")
def get_sensor(db: Db, _: Reader, sensor_id: Id) -> schemas.Sensor:
    with db.read() as connection:
        row = connection.execute(LISTING.where(sensors.c.id == sensor_id)).first()
    if row is None:
        raise NotFoundError(f"there is no sensor {sensor_id}")
    return schemas.shaped_sensor(row)


@router.patch("/sensors/{sensor_id}")
def configure_sensor(
    db: Db, caller: Admin, sensor_id: Id, settings: schemas.SensorSettings
) -> schemas.Sensor:
    manage.configure(db, sensor_id, **settings.model_dump(exclude_unset=True))
    return get_sensor(db, caller, sensor_id)


@router.delete("/sensors/{sensor_id}", status_code=204)
def remove_sensor(db: Db, _: Admin, sensor_id: Id) -> None:
    """With its clips, alarms and tokens, for good."""
    manage.remove_sensor(db, sensor_id)


@router.post("/sensors/{sensor_id}/token")
def replace_token(db: Db, _: Admin, sensor_id: Id) -> schemas.NewToken:
    """Revokes the sensor's other tokens."""
    return schemas.NewToken(sensor_id=sensor_id, token=manage.new_token(db, sensor_id))


@router.post("/sensors/{sensor_id}/relearn", status_code=204)
def learn_again(db: Db, caller: Admin, sensor_id: Id, note: Note, situation: Situation = None) -> None:
    """Drop the model, end any alarm, and learn a baseline from the clips that come next."""
    actions.learn_again(db, sensor_id, caller.name, situation, note)


@router.get("/sensors/{sensor_id}/marks")
def list_marks(request: Request, _: Reader, sensor_id: Id) -> list[schemas.Mark]:
    """The kinds of sound that were marked as normal, newest first."""
    marks = actions.marks_of(request.app.state.models, sensor_id)
    return [schemas.Mark(id=mark.id, text=mark.text) for mark in reversed(marks)]


@router.delete("/sensors/{sensor_id}/marks/{mark_id}", status_code=204)
def unmark(db: Db, _: Admin, sensor_id: Id, mark_id: Id) -> None:
    """Undo a marking. The alarm comes back when the sound does."""
    actions.unmark(db, sensor_id, mark_id)


@router.post("/sensors/{sensor_id}/rescore", status_code=204)
def score_again(db: Db, _: Admin, sensor_id: Id) -> None:
    """Score all its clips with its present models, in the background. It raises no alarm."""
    actions.score_again(db, sensor_id)


@router.delete("/classifier", status_code=204)
def detach_classifier(db: Db, _: Admin, sensor_id: OptionalId = None) -> None:
    """A sensor's own classifier, or the one that all sensors share."""
    actions.detach_classifier(db, sensor_id)


@router.post("/models", openapi_extra=raw_body())
async def attach_model(
    request: Request, db: Db, caller: Admin, sensor_id: OptionalId = None
) -> schemas.Attached:
    """The body is a detector, a classifier or a codec's weights. Without a sensor, it is for all."""
    archive = await run_in_threadpool(Archive.from_bytes, await request.body())
    model_id = await run_in_threadpool(actions.attach, db, archive, f"from {caller.name}", sensor_id)
    return schemas.Attached(model_id=model_id, kind=archive.kind)
